// Tells libFuzzer which blocks of the C++ ran. GCC reports them by a call that libFuzzer no longer takes.
#include <stdint.h>

enum { COUNT = 1 << 16 };
static uint8_t counters[COUNT];

void __sanitizer_cov_8bit_counters_init(uint8_t* start, uint8_t* end);

void report_coverage_to_libfuzzer(void) { __sanitizer_cov_8bit_counters_init(counters, counters + COUNT); }

void __sanitizer_cov_trace_pc(void) {
  const uint64_t address = (uintptr_t)__builtin_return_address(0);
  counters[address * 0x9e3779b97f4a7c15u >> 48] |= 1;
}
