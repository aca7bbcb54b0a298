// The ONNX Runtime operator boxsieve.Postprocess, which runs the saved program in its attribute `program`.
#include <memory>
#include <mutex>

#include "../capi/run.h"
#include "interface.h"

namespace {

constexpr std::pair<int, ElementType> kTypes[] = {{ort::kFloat, kFloat32},
                                                  {ort::kFloat16, kStoredTypes[int(Storage::FLOAT16)]},
                                                  {ort::kBfloat16, kStoredTypes[int(Storage::BFLOAT16)]},
                                                  {ort::kDouble, kStoredTypes[int(Storage::FLOAT64)]},
                                                  {ort::kInt8, kStoredTypes[int(Storage::INT8)]},
                                                  {ort::kUint8, kStoredTypes[int(Storage::UINT8)]},
                                                  {ort::kInt32, kInt32},
                                                  {ort::kInt64, kStoredTypes[int(Storage::INT64)]},
                                                  {ort::kBool, kBool}};

// One of ONNX Runtime's own, on its way back to it.
struct Failure {
  OrtStatus* status;
};

void check(OrtStatus* status) {
  if (status) throw Failure{status};
}

template <class Body>
OrtStatus* guarded(const ort::Api& api, Body body) {
  try {
    body();
    return nullptr;
  } catch (const Failure& failure) {
    return failure.status;
  } catch (const std::exception& error) {
    return api.CreateStatus(ort::kInvalidArgument, message_of(error));
  }
}

class Kernel {
 public:
  Kernel(const ort::Api& api, const OrtKernelInfo* info) : api(api), program_(program_text(api, info)) {}

  void compute(OrtKernelContext* context) const {
    size_t input_count = 0, output_count = 0;
    check(api.KernelContext_GetInputCount(context, &input_count));
    check(api.KernelContext_GetOutputCount(context, &output_count));
    std::vector<Shape> shapes(input_count);
    std::vector<boxsieve_tensor> inputs;
    for (size_t at = 0; at < input_count; ++at) inputs.push_back(input(context, at, shapes[at]));

    Run run(program_, inputs);
    sieve_in_parallel(context, run);
    const i64 width = run.padded_width();
    Run::Addresses addresses = {};
    for (size_t field = 0; field < std::min(output_count, kFieldCount); ++field) {
      const Shape shape = kFields[field].shape(run.job(), width);
      OrtValue* value = nullptr;
      check(api.KernelContext_GetOutput(context, field, shape.data(), shape.size(), &value));
      if (value) check(api.GetTensorMutableData(value, &addresses[field]));
    }
    run.gather(addresses, width);
  }

  const ort::Api& api;

 private:
  static std::string program_text(const ort::Api& api, const OrtKernelInfo* info) {
    size_t size = 0;  // With the zero that ends it.
    check(api.KernelInfoGetAttribute_string(info, "program", nullptr, &size));
    std::string text(size, '\0');
    check(api.KernelInfoGetAttribute_string(info, "program", text.data(), &size));
    return text.substr(0, size - 1);
  }

  boxsieve_tensor input(const OrtKernelContext* context, size_t at, Shape& shape) const {
    const OrtValue* value = nullptr;
    check(api.KernelContext_GetInput(context, at, &value));
    if (!value) refuse("input " + std::to_string(at) + " of the operator is missing");
    OrtTensorTypeAndShapeInfo* info = nullptr;
    check(api.GetTensorTypeAndShape(value, &info));
    const std::unique_ptr<OrtTensorTypeAndShapeInfo, decltype(api.ReleaseTensorTypeAndShapeInfo)> owner(
        info, api.ReleaseTensorTypeAndShapeInfo);
    int type = ort::kUndefined;
    size_t rank = 0;
    check(api.GetTensorElementType(info, &type));
    check(api.GetDimensionsCount(info, &rank));
    shape.resize(rank);
    check(api.GetDimensions(info, shape.data(), rank));

    boxsieve_tensor tensor = {nullptr, {BOXSIEVE_CPU, 0}, int(rank), {}, shape.data(), nullptr, 0};
    check(api.GetTensorMutableData(const_cast<OrtValue*>(value), &tensor.data));
    for (const auto& [theirs, ours] : kTypes)
      if (type == theirs) tensor.dtype = {uint8_t(ours.code), uint8_t(ours.bits), 1};
    return tensor;
  }

  // On the session's own threads, which no exception may reach.
  void sieve_in_parallel(const OrtKernelContext* context, Run& run) const {
    struct State {
      Run& run;
      std::mutex mutex = {};
      std::exception_ptr failure = {};
    } state = {run};
    const auto work = [](void* shared, size_t image) {
      State& state = *static_cast<State*>(shared);
      try {
        state.run.sieve(int(image));
      } catch (...) {
        const std::lock_guard lock(state.mutex);
        state.failure = std::current_exception();
      }
    };
    check(api.KernelContext_ParallelFor(context, work, run.job().image_count, 0, &state));
    if (state.failure) std::rethrow_exception(state.failure);
  }

  const Program program_;
};

int output_type(const ort::CustomOp*, size_t field) {
  for (const auto& [theirs, ours] : kTypes)
    if (ours.name == std::string_view(kFields[field].type.name)) return theirs;
  return ort::kUndefined;
}

OrtStatus* create_kernel(const ort::CustomOp*, const ort::Api* api, const OrtKernelInfo* info,
                         void** kernel) {
  return guarded(*api, [&] { *kernel = new Kernel(*api, info); });
}

OrtStatus* compute(void* opaque, OrtKernelContext* context) {
  const Kernel& kernel = *static_cast<Kernel*>(opaque);
  return guarded(kernel.api, [&] { kernel.compute(context); });
}

// Any number of inputs, of any types: the program checks them.
constexpr ort::CustomOp kOperator = {
    .version = ort::kVersion,
    .CreateKernel = nullptr,
    .GetName = [](auto) { return "Postprocess"; },
    .GetExecutionProviderType = [](auto) { return "CPUExecutionProvider"; },
    .GetInputType = [](auto, size_t) { return ort::kUndefined; },
    .GetInputTypeCount = [](auto) { return size_t(1); },
    .GetOutputType = output_type,
    .GetOutputTypeCount = [](auto) { return kFieldCount; },
    .KernelCompute = nullptr,
    .KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); },
    .GetInputCharacteristic = [](auto, size_t) { return ort::kVariadic; },
    .GetOutputCharacteristic = [](auto, size_t) { return ort::kOptional; },
    .GetInputMemoryType = [](auto, size_t) { return ort::kDefaultMemory; },
    .GetVariadicInputMinArity = [](auto) { return 1; },
    .GetVariadicInputHomogeneity = [](auto) { return 0; },
    .GetVariadicOutputMinArity = [](auto) { return 1; },
    .GetVariadicOutputHomogeneity = [](auto) { return 0; },
    .CreateKernelV2 = create_kernel,
    .KernelComputeV2 = compute,
    .InferOutputShapeFn = nullptr,
    .GetStartVersion = [](auto) { return 1; },
    .GetEndVersion = [](auto) { return kNoLimit; },
};

OrtCustomOpDomain* new_domain(const ort::Api& api) {
  OrtCustomOpDomain* domain = nullptr;
  check(api.CreateCustomOpDomain("boxsieve", &domain));
  check(api.CustomOpDomain_Add(domain, &kOperator));
  return domain;
}

}  // namespace

// ONNX Runtime calls this when the library is registered with a session's options.
extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const ort::ApiBase* base) {
  const ort::Api* api = base->GetApi(ort::kVersion);
  if (!api) return base->GetApi(1)->CreateStatus(ort::kFail, "boxsieve needs ONNX Runtime 1.17 or newer");
  return guarded(*api, [&] {
    static OrtCustomOpDomain* const domain = new_domain(*api);  // Any session may need it, to the end.
    check(api->AddCustomOpDomain(options, domain));
  });
}
