// Answers -fsanitize=undefined: operations that fault on a GPU, or that it and the host would
// answer differently.
#include "runtime.h"

#define REFUSE(check, status, text) \
  EXPORT void __ubsan_handle_##check() { emulator::fault(emulator::status, text " at @%x", CALLER); }

REFUSE(type_mismatch_v1_abort, kMisalignedAddress, "misaligned access")
REFUSE(out_of_bounds_abort, kIllegalAddress, "out-of-bounds array index")
REFUSE(shift_out_of_bounds_abort, kLaunchFailure, "shift by a negative count or by the type's width or more")
REFUSE(divrem_overflow_abort, kLaunchFailure, "integer division by zero or overflow")
REFUSE(add_overflow_abort, kLaunchFailure, "signed overflow in an addition")
REFUSE(sub_overflow_abort, kLaunchFailure, "signed overflow in a subtraction")
REFUSE(mul_overflow_abort, kLaunchFailure, "signed overflow in a multiplication")
REFUSE(negate_overflow_abort, kLaunchFailure, "signed overflow in a negation")
REFUSE(float_cast_overflow_abort, kLaunchFailure,
       "a float does not fit the integer it is cast to (clamp it first, or use __float2int_rz)")
REFUSE(missing_return, kLaunchFailure, "a function ends without returning its value")
