// libboxsieve's kernels as a Python module. running/cpu/kernels.py describes each function.
#include <dlfcn.h>

#include "interpreter.h"
#include "kernels.h"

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

void sieve_into(const Kernels& kernels, const nb::bytes& program, const nb::tuple& inputs,
                const nb::bytes& offsets, nb::handle memory, int thread_count, nb::handle flag) {
  Job job = bind_job(program, inputs);
  bind_results(job, offsets, memory);
  Call(flag).for_each(job.image_count, thread_count,
                      [&](int image, Watch& watch) { kernels.sieve_into(job, image, watch); });
}

void sieve_then_allocate(const Kernels& kernels, const nb::bytes& program, const nb::tuple& inputs,
                         const nb::callable& allocate, int thread_count, nb::handle flag) {
  Job job = bind_job(program, inputs);
  std::vector<Kept> kept(job.image_count);
  Call call(flag);
  call.for_each(job.image_count, thread_count,
                [&](int image, Watch& watch) { kept[image] = kernels.sieve(job, image, watch); });
  int width = 0;
  for (const Kept& each : kept) width = std::max(width, each.count);
  const nb::object results = allocate(width);
  bind_results(job, results[0], results[1]);
  call.for_each(job.image_count, 1, [&](int image, Watch& watch) { kept[image].gather(job, watch); });
}

int pick_rows(const Kernels& kernels, const nb::bytes& program, const nb::tuple& inputs, int row_count,
              nb::handle picks) {
  Job job = bind_job(program, inputs);
  job.row_count = job.capacity = row_count;
  u64* const keys = reinterpret_cast<u64*>(address_of(picks));
  int count = 0;
  Call(nb::none()).for_each(1, 1, [&](int, Watch& watch) { count = kernels.pick_rows(job, keys, watch); });
  return count;
}

void mark_rows(const Kernels& kernels, const nb::bytes& program, const nb::tuple& inputs, nb::handle marks) {
  const Job job = bind_job(program, inputs);
  u8* const matters = reinterpret_cast<u8*>(address_of(marks));
  Call(nb::none()).for_each(job.image_count, 1, [&](int image, Watch& watch) {
    kernels.mark_rows(job, image, matters, watch);
  });
}

void copy_rows(const Kernels& kernels, const nb::bytes& program, const nb::tuple& inputs, nb::handle rows,
               int row_count, nb::handle table) {
  const Job job = bind_job(program, inputs);
  const std::span<const int> numbers(reinterpret_cast<int*>(address_of(rows)), row_count);
  float* const values = reinterpret_cast<float*>(address_of(table));
  Call(nb::none()).for_each(job.image_count, 1, [&](int image, Watch&) {
    kernels.copy_rows(job, image, numbers, values);
  });
}

void draw_masks(const Kernels& kernels, const nb::bytes& packed, int thread_count, nb::handle flag) {
  const MaskJob job = unpack<MaskJob>(packed);
  Call(flag).for_each(int(job.window_count), thread_count,
                      [&](int window, Watch& watch) { kernels.draw_mask(job, window, watch); });
}

// Not a method of a class: torch.compile calls nanobind's methods without their object.
template <class Result, class... Arguments>
auto with(const Kernels* kernels, Result (*function)(const Kernels&, Arguments...)) {
  return [=](Arguments... arguments) { return function(*kernels, arguments...); };
}

nb::bytes library_path() {
  Dl_info library;
  dladdr(usable_kernels()[0], &library);
  return nb::bytes(library.dli_fname);
}

}  // namespace

NB_MODULE(_kernels, module) {
  using namespace nb::literals;
  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    try {
      std::rethrow_exception(error);
    } catch (const Stopped&) {
      PyErr_SetString(nb::module_::import_("boxsieve.basics.errors").attr("Cancelled").ptr(),
                      "the call was cancelled");
    }
  });
  nb::dict usable;
  for (const Kernels* kernels : usable_kernels()) {
    usable[kernels->variant] =
        module.def_submodule(kernels->variant)
            .def("sieve_into", with(kernels, sieve_into), "program"_a, "inputs"_a, "offsets"_a, "memory"_a,
                 "thread_count"_a, "flag"_a.none())
            .def("sieve_then_allocate", with(kernels, sieve_then_allocate), "program"_a, "inputs"_a,
                 "allocate"_a, "thread_count"_a, "flag"_a.none())
            .def("pick_rows", with(kernels, pick_rows))
            .def("mark_rows", with(kernels, mark_rows))
            .def("copy_rows", with(kernels, copy_rows))
            .def("draw_masks", with(kernels, draw_masks), "job"_a, "thread_count"_a, "flag"_a.none());
  }
  module.attr("USABLE") = usable;
  module.attr("LIBRARY_PATH") = library_path();
}
