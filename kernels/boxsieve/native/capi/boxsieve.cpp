// The C interface: checks what the caller passed, and lets no exception out.
#include <algorithm>
#include <cstdio>

#include "refusal.h"
#include "run.h"

struct boxsieve_program : Program {
  using Program::Program;
};

namespace {

thread_local char last_error[2048];  // Not a string, since reporting must not allocate.

template <class Result, class Body>
Result guarded(Result failure, Body body) {
  try {
    return body();
  } catch (const std::exception& error) {
    std::snprintf(last_error, sizeof last_error, "%s", message_of(error));
    return failure;
  }
}

void require(const void* pointer, const char* name) {
  if (!pointer) refuse(name + std::string(" must not be NULL"));
}

std::size_t field_named(std::string_view name) {
  std::string listed;
  for (std::size_t field = 0; field < kFieldCount; ++field) {
    if (name == kFields[field].name) return field;
    listed += (field ? ", " : "") + std::string(kFields[field].name);
  }
  refuse("an output must be named one of " + listed + ", got " + std::string(name));
}

void* address_of_output(const boxsieve_tensor& output, const Field& field, const Shape& wanted) {
  const std::string name = field.name;
  const Tensor tensor(output, name);
  if (!field.type.is_of(output)) refuse(name + " must be " + field.type.name);
  if (tensor.shape != wanted)
    refuse(name + " must have the shape " + shown(wanted) + ", got " + shown(tensor.shape));
  if (!tensor.is_compact() || uintptr_t(tensor.address) % (field.type.bits / 8))
    refuse(name + " must be compact, and aligned for its type");
  return tensor.address;
}

}  // namespace

boxsieve_program* boxsieve_load(const char* text, size_t byte_count) {
  return guarded<boxsieve_program*>(nullptr, [&] {
    require(text, "text");
    return new boxsieve_program({text, byte_count});
  });
}

void boxsieve_free(boxsieve_program* program) { delete program; }

int64_t boxsieve_size(const boxsieve_program* program, const char* name) {
  return guarded<int64_t>(-1, [&] {
    require(program, "program"), require(name, "name");
    const Job& job = program->rules;
    const std::string_view wanted = name;
    if (wanted == "box_size") return box_size(job);
    if (wanted == "extra_count") return job.extras.column_count;
    if (wanted == "keypoint_count") return job.keypoint_count;
    if (wanted == "max_detections") return job.max_detections;
    refuse("a size must be box_size, extra_count, keypoint_count or max_detections, got " +
           std::string(name));
  });
}

int boxsieve_run(const boxsieve_program* program, const boxsieve_tensor* inputs, size_t input_count,
                 const char* const* output_names, const boxsieve_tensor* outputs, size_t output_count) {
  return guarded(-1, [&] {
    require(program, "program"), require(inputs, "inputs");
    require(output_names, "output_names"), require(outputs, "outputs");
    Run run(*program, {inputs, input_count});

    const auto wide = std::find_if(outputs, outputs + output_count,
                                   [](const boxsieve_tensor& each) { return each.ndim > 1 && each.shape; });
    const bool has_detections = wide != outputs + output_count;
    const int64_t width = has_detections ? wide->shape[1] : 0;
    Run::Addresses addresses = {};
    for (size_t at = 0; at < output_count; ++at) {
      require(output_names[at], "an output's name");
      const std::size_t field = field_named(output_names[at]);
      if (addresses[field]) refuse(std::string("the output ") + output_names[at] + " is named twice");
      addresses[field] =
          address_of_output(outputs[at], kFields[field], kFields[field].shape(run.job(), width));
    }

    for (int image = 0; image < run.job().image_count; ++image) run.sieve(image);
    if (has_detections && run.most_kept() > width)
      refuse("an image keeps " + std::to_string(run.most_kept()) +
             " detections, but the outputs have room for " + std::to_string(width) +
             "; widen them, or save the program with a lower max_detections");
    run.gather(addresses, has_detections ? width : run.most_kept());
    return 0;
  });
}

const char* boxsieve_error(void) { return last_error; }
