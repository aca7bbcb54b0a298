// Runs a model that `boxsieve export` wrote in ONNX Runtime, and prints the detections.
//
//   run_model MODEL.onnx LIBBOXSIEVE.so INPUT.bin
//
// INPUT.bin holds the float32 values of the model's one input, for one image.
#include <onnxruntime_cxx_api.h>

#include <cstdio>
#include <fstream>

static void detect(const char* model_path, const char* library_path, const char* input_path) {
  Ort::Env environment;
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(library_path);  // This is all that boxsieve adds.
  Ort::Session session(environment, model_path, options);

  Ort::AllocatorWithDefaultOptions allocator;
  std::vector<int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  shape[0] = 1;
  Ort::Value input = Ort::Value::CreateTensor<float>(allocator, shape.data(), shape.size());
  const size_t byte_count = input.GetTensorTypeAndShapeInfo().GetElementCount() * sizeof(float);
  if (!std::ifstream(input_path, std::ios::binary).read(input.GetTensorMutableData<char>(), byte_count))
    throw std::runtime_error("the input file is missing or too short");

  const Ort::AllocatedStringPtr input_name = session.GetInputNameAllocated(0, allocator);
  const char* const input_names[] = {input_name.get()};
  const char* const output_names[] = {"counts", "classes", "scores", "boxes"};
  const std::vector<Ort::Value> outputs = session.Run({}, input_names, &input, 1, output_names, 4);

  const int32_t* classes = outputs[1].GetTensorData<int32_t>();
  const float *scores = outputs[2].GetTensorData<float>(), *box = outputs[3].GetTensorData<float>();
  for (int i = 0; i < *outputs[0].GetTensorData<int32_t>(); ++i, box += 4)
    std::printf("class %d score %.9g box %.9g %.9g %.9g %.9g\n", classes[i], scores[i], box[0], box[1],
                box[2], box[3]);
}

int main(int argc, char** argv) {
  if (argc != 4) return std::fprintf(stderr, "usage: run_model MODEL.onnx LIBBOXSIEVE.so INPUT.bin\n"), 2;
  try {
    detect(argv[1], argv[2], argv[3]);
  } catch (const std::exception& error) {
    return std::fprintf(stderr, "%s\n", error.what()), 1;
  }
}
