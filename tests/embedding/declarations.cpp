// Compiles only if what we declare of ONNX Runtime and DLPack agrees with their own headers.
#include <dlpack/dlpack.h>
#include <onnxruntime_c_api.h>

#include <type_traits>

#include "capi/boxsieve.h"
#include "onnxruntime/interface.h"

// One of their types, as we spell it.
template <class T>
struct Ours {
  static_assert(!std::is_enum_v<T> || sizeof(std::conditional_t<std::is_enum_v<T>, T, int>) == sizeof(int));
  using Type = std::conditional_t<std::is_enum_v<T>, int, T>;
};
template <class T>
struct Ours<T*> {
  using Type = typename Ours<T>::Type*;
};
template <>
struct Ours<const OrtApi> {
  using Type = const ort::Api;
};
template <>
struct Ours<const OrtCustomOp> {
  using Type = const ort::CustomOp;
};
template <class Result, class... Arguments, bool kNoexcept>
struct Ours<Result(Arguments...) noexcept(kNoexcept)> {
  using Type = typename Ours<Result>::Type(typename Ours<Arguments>::Type...);
};

#define SAME(ours, theirs, member)                                   \
  static_assert(offsetof(ours, member) == offsetof(theirs, member)); \
  static_assert(std::is_same_v<decltype(ours::member), Ours<decltype(theirs::member)>::Type>);

// The test lists every member that interface.h declares.
#include "members.h"

static_assert(ort::kFail == ORT_FAIL && ort::kInvalidArgument == ORT_INVALID_ARGUMENT);
static_assert(ort::kOptional == INPUT_OUTPUT_OPTIONAL && ort::kVariadic == INPUT_OUTPUT_VARIADIC);
static_assert(ort::kDefaultMemory == OrtMemTypeDefault);
#define TYPE(ours, theirs) static_assert(ort::ours == ONNX_TENSOR_ELEMENT_DATA_TYPE_##theirs)
TYPE(kUndefined, UNDEFINED);
TYPE(kFloat, FLOAT);
TYPE(kUint8, UINT8);
TYPE(kInt8, INT8);
TYPE(kInt32, INT32);
TYPE(kInt64, INT64);
TYPE(kBool, BOOL);
TYPE(kFloat16, FLOAT16);
TYPE(kDouble, DOUBLE);
TYPE(kBfloat16, BFLOAT16);

#define FIELD(member)                                                              \
  static_assert(offsetof(boxsieve_tensor, member) == offsetof(DLTensor, member) && \
                sizeof(boxsieve_tensor{}.member) == sizeof(DLTensor{}.member))
FIELD(data);
FIELD(device.device_type);
FIELD(device.device_id);
FIELD(ndim);
FIELD(dtype.code);
FIELD(dtype.bits);
FIELD(dtype.lanes);
FIELD(shape);
FIELD(strides);
FIELD(byte_offset);
static_assert(sizeof(boxsieve_tensor) == sizeof(DLTensor) && +BOXSIEVE_CPU == kDLCPU);
static_assert(+BOXSIEVE_INT == kDLInt && +BOXSIEVE_UINT == kDLUInt && +BOXSIEVE_FLOAT == kDLFloat);
static_assert(+BOXSIEVE_BFLOAT == kDLBfloat && +BOXSIEVE_BOOL == kDLBool);
