// The CPU kernels as a Python module. cpu/kernels.py describes each function.
#include "interpreter.h"
#include "masks.h"
#include "sieve.h"

namespace {

template <class T>
T unpack(nb::handle packed) {
  const nb::bytes bytes = nb::borrow<nb::bytes>(packed);
  if (bytes.size() < sizeof(T))
    throw nb::value_error("the kernels are older than their plan; reinstall boxsieve");
  return read<T>(bytes.c_str());
}

// A program is a job without its addresses, and then a binding for each.
Job bind_job(const nb::bytes& program, const nb::tuple& inputs) {
  struct Binding {
    i64 input, word, offset;
  };
  Job job = unpack<Job>(program);
  i64 input = -1;
  const char* address = nullptr;
  for (std::size_t at = sizeof(Job); at < program.size(); at += sizeof(Binding)) {
    const Binding binding = read<Binding>(program.c_str() + at);
    if (binding.input != input) address = address_of(inputs[input = binding.input]);
    const char* bound = address + binding.offset;
    std::memcpy(reinterpret_cast<char*>(&job) + 8 * binding.word, &bound, 8);
  }
  return job;
}

void bind_results(Job& job, nb::handle offsets, nb::handle memory) {
  job.results = unpack<Results>(offsets);
  job.results.address = address_of(memory);
}

void sieve_into(const nb::bytes& program, const nb::tuple& inputs, const nb::bytes& offsets,
                nb::handle memory, int thread_count, nb::handle flag) {
  Job job = bind_job(program, inputs);
  bind_results(job, offsets, memory);
  Call(flag).for_each(job.image_count, thread_count, [&](int image, Watch& watch) {
    Buffer<u64> keys(job.capacity);
    gather_image(job, image, keys.data(), sieve_image(job, image, keys.data(), watch), watch);
  });
}

void sieve_then_allocate(const nb::bytes& program, const nb::tuple& inputs, const nb::callable& allocate,
                         int thread_count, nb::handle flag) {
  Job job = bind_job(program, inputs);
  std::vector<Outcome> outcomes(job.image_count);
  std::vector<std::vector<u64>> kept(job.image_count);
  Call call(flag);
  call.for_each(job.image_count, thread_count, [&](int image, Watch& watch) {
    Buffer<u64> keys(job.capacity);
    outcomes[image] = sieve_image(job, image, keys.data(), watch);
    kept[image].assign(keys.data(), keys.data() + outcomes[image].kept.count);
  });
  int width = 0;
  for (const Outcome& outcome : outcomes) width = std::max(width, outcome.kept.count);
  const nb::object results = allocate(width);
  bind_results(job, results[0], results[1]);
  call.for_each(job.image_count, 1, [&](int image, Watch& watch) {
    gather_image(job, image, kept[image].data(), outcomes[image], watch);
  });
}

int pick_rows(const nb::bytes& program, const nb::tuple& inputs, int row_count, nb::handle picks) {
  Job job = bind_job(program, inputs);
  job.row_count = job.capacity = row_count;
  u64* const keys = reinterpret_cast<u64*>(address_of(picks));
  int count = 0;
  Call(nb::none()).for_each(1, 1, [&](int, Watch& watch) {
    count = sieve_image(job, 0, keys, watch).kept.count;
    for (int i = 0; i < count; ++i) keys[i] = u32(keys[i]);
  });
  return count;
}

void mark_rows(const nb::bytes& program, const nb::tuple& inputs, nb::handle marks) {
  const Job job = bind_job(program, inputs);
  u8* const matters = reinterpret_cast<u8*>(address_of(marks));
  Call(nb::none()).for_each(job.image_count, 1, [&](int image, Watch& watch) {
    Buffer<u64> keys(job.capacity);
    Selection(job, image, keys.data(), matters, watch).run();
  });
}

void copy_rows(const nb::bytes& program, const nb::tuple& inputs, nb::handle rows, int row_count,
               nb::handle table) {
  const Job job = bind_job(program, inputs);
  const int* const numbers = reinterpret_cast<int*>(address_of(rows));
  float* next = reinterpret_cast<float*>(address_of(table));
  const int box_count = job.boxes.column_count + (job.objectness.address != nullptr);
  Call(nb::none()).for_each(job.image_count, 1, [&](int image, Watch&) {
    for (int i = 0; i < row_count; ++i) {
      const Columns box = box_columns_of(job, image, numbers[i]), scores = scores_of(job, image, numbers[i]);
      for (int column = 0; column < box_count; ++column) *next++ = box[column];
      for (int column = 0; column < job.scores.column_count + job.extras.column_count; ++column)
        *next++ = scores[column];
    }
  });
}

void draw_masks(const nb::bytes& packed, int thread_count, nb::handle flag) {
  const MaskJob job = unpack<MaskJob>(packed);
  Call(flag).for_each(int(job.window_count), thread_count,
                      [&](int window, Watch& watch) { MaskPainter(job, job.windows[window]).paint(watch); });
}

nb::list usable_variants() {
  nb::list names;
#ifdef __x86_64__
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
  if (has_avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl"))
    names.append("avx512");
  if (has_avx2) names.append("avx2");
#endif
  names.append("baseline");
  return names;
}

}  // namespace

#define BOXSIEVE_MODULE(name) NB_MODULE(name, module)  // Expands the name first.

BOXSIEVE_MODULE(BOXSIEVE_MODULE_NAME) {
  using namespace nb::literals;
  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    try {
      std::rethrow_exception(error);
    } catch (const Stopped&) {
      PyErr_SetString(nb::module_::import_("boxsieve.basics.errors").attr("Cancelled").ptr(),
                      "the call was cancelled");
    }
  });
  module.attr("JOB_BYTES") = sizeof(Job);
  module.def("sieve_into", sieve_into, "program"_a, "inputs"_a, "offsets"_a, "memory"_a, "thread_count"_a,
             "flag"_a.none());
  module.def("sieve_then_allocate", sieve_then_allocate, "program"_a, "inputs"_a, "allocate"_a,
             "thread_count"_a, "flag"_a.none());
  module.def("pick_rows", pick_rows);
  module.def("mark_rows", mark_rows);
  module.def("copy_rows", copy_rows);
  module.def("draw_masks", draw_masks, "job"_a, "thread_count"_a, "flag"_a.none());
  module.def("usable_variants", usable_variants);
}
