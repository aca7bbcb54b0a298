// Chooses among the builds of variant.cpp.
#include "kernels.h"

extern "C" const Kernels kernels_baseline, kernels_avx2, kernels_avx512;

std::span<const Kernels* const> usable_kernels() {
#ifdef __x86_64__
  static constexpr const Kernels* kBuilt[] = {&kernels_avx512, &kernels_avx2, &kernels_baseline};
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("f16c") && __builtin_cpu_supports("bmi2");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return std::span(kBuilt).last(1 + has_avx2 + has_avx512);
#else
  static constexpr const Kernels* kBuilt[] = {&kernels_baseline};
  return kBuilt;
#endif
}
