// Describes a kernel's signature, so that a launch can be checked against it and then made.
#pragma once

extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], __bss_start[], _end[];

namespace emulator {

template <class T>
constexpr int kKind = __is_class(T) || __is_union(T) ? 's' : 'i';
template <class T>
constexpr int kKind<T*> = 'p';
template <>
constexpr int kKind<float> = 'f';
template <>
constexpr int kKind<double> = 'f';
template <>
constexpr int kKind<bool> = 'b';

template <int... kIndex>
struct Indices {};

template <auto kKernel>
struct Entry;

template <class... Parameters, void (*kKernel)(Parameters...)>
struct Entry<kKernel> {
  static constexpr int kCount = sizeof...(Parameters);
  static constexpr Parameter kParameters[kCount + 1] = {{kKind<Parameters>, sizeof(Parameters)}...};

  // The arguments lie in host memory, which checked code may not read.
  template <int... kIndex>
  __attribute__((no_sanitize("thread", "undefined"))) static void unpack(void* const* arguments,
                                                                         Indices<kIndex...>) {
    kKernel(*static_cast<Parameters*>(arguments[kIndex])...);
  }

  static void invoke(void* const* arguments) { unpack(arguments, Indices<__integer_pack(kCount)...>{}); }

  static constexpr Kernel describe(int max_threads = kMaxThreads, int /*min_blocks*/ = 0) {
    return {invoke, kParameters, kCount, max_threads, __ehdr_start, __bss_start, _end};
  }
};

}  // namespace emulator
