// libboxsieve's kernels as a Python module. running/cpu/kernels.py describes each function.
#include <dlfcn.h>

#include "kernels.h"
#include "replies.h"
#include "requests.h"
#include "subsets.h"

namespace {

template <class T>
T unpack(nb::handle packed) {
  const nb::bytes bytes = nb::borrow<nb::bytes>(packed);
  if (bytes.size() < sizeof(T))
    throw nb::value_error("the kernels are older than their plan; reinstall boxsieve");
  return read<T>(bytes.c_str());
}

// A program is a job without its addresses and then a binding for each, with each input's key or a fixed
// array.
Job bind_job(const nb::tuple& program, nb::handle inputs) {
  struct Binding {
    i64 input, word, offset;
  };
  const auto packed = nb::borrow<nb::bytes>(program[0]);
  Job job = unpack<Job>(packed);
  i64 input = -1;
  const char* address = nullptr;
  for (std::size_t at = sizeof(Job); at < packed.size(); at += sizeof(Binding)) {
    const Binding binding = read<Binding>(packed.c_str() + at);
    if (binding.input != input) {
      const nb::object source = program[1 + (input = binding.input)];
      address = address_of(nb::isinstance<nb::str>(source) ? nb::object(inputs[source]) : source);
    }
    const char* bound = address + binding.offset;
    std::memcpy(reinterpret_cast<char*>(&job) + 8 * binding.word, &bound, 8);
  }
  return job;
}

void bind_results(Job& job, nb::handle offsets, nb::handle memory) {
  job.results = unpack<Results>(offsets);
  job.results.address = address_of(memory);
}

void sieve_into(const Kernels& kernels, const nb::tuple& program, nb::handle inputs, const nb::bytes& offsets,
                nb::handle memory, int thread_count, nb::handle flag) {
  Job job = bind_job(program, inputs);
  bind_results(job, offsets, memory);
  Call(flag).for_each(job.image_count, thread_count,
                      [&](int image, Watch& watch) { kernels.sieve_into(job, image, watch); });
}

void sieve_then_allocate(const Kernels& kernels, const nb::tuple& program, nb::handle inputs,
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

int pick_rows(const Kernels& kernels, const nb::tuple& program, nb::handle inputs, int row_count,
              nb::handle picks) {
  Job job = bind_job(program, inputs);
  job.row_count = job.capacity = row_count;
  u64* const keys = reinterpret_cast<u64*>(address_of(picks));
  int count = 0;
  Call(nb::none()).for_each(1, 1, [&](int, Watch& watch) { count = kernels.pick_rows(job, keys, watch); });
  return count;
}

nb::tuple cut_rows(const Kernels& kernels, const nb::tuple& program, nb::handle inputs,
                   const nb::dict& row_axes) {
  const Job job = bind_job(program, inputs);
  Call call{nb::none()};
  std::vector<u64> marks(job.row_count / 64 + 1);
  call.for_each(job.image_count, 1,
                [&](int image, Watch& watch) { kernels.mark_rows(job, image, marks.data(), watch); });
  const std::vector<int> rows = list_rows(marks, job.row_count);
  const nb::object numbers = NumPy::make({{std::ssize(rows)}}, NumPy::int32);
  std::ranges::copy(rows, reinterpret_cast<int*>(address_of(numbers)));

  nb::dict smaller;
  for (const auto [name, axis] : row_axes) {
    const nb::object whole = inputs[name];
    const NumPyArray& array = NumPy::open(whole);
    const int row_axis = nb::cast<int>(axis);
    std::vector<Py_ssize_t> shape(array.shape, array.shape + array.rank);
    shape.at(row_axis) = rows.size();
    const nb::object copy = NumPy::make(shape, &array.type->header);
    smaller[name] = copy;
    if (!array.byte_count() || rows.empty()) continue;
    RowCopier copier(array, row_axis, rows, address_of(copy));
    call.for_each(1, 1, [&](int, Watch& watch) { copier.copy(array.data, 0, watch); });
  }
  if (!job.has_maps) return nb::make_tuple(numbers, smaller, nb::none());

  const int width = job.boxes.column_count + job.objectness.column_count + job.scores.column_count +
                    job.extras.column_count;
  const nb::object table = NumPy::make({{job.image_count, std::ssize(rows), width}}, NumPy::float32);
  float* const values = reinterpret_cast<float*>(address_of(table));
  call.for_each(job.image_count, 1, [&](int image, Watch&) {
    kernels.copy_rows(job, image, rows, values + image * rows.size() * width);
  });
  return nb::make_tuple(numbers, smaller, table);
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
  NumPy::load();
  nb::dict usable;
  for (const Kernels* kernels : usable_kernels()) {
    usable[kernels->variant] =
        module.def_submodule(kernels->variant)
            .def("sieve_into", with(kernels, sieve_into), "program"_a, "inputs"_a, "offsets"_a, "memory"_a,
                 "thread_count"_a, "flag"_a.none())
            .def("sieve_then_allocate", with(kernels, sieve_then_allocate), "program"_a, "inputs"_a,
                 "allocate"_a, "thread_count"_a, "flag"_a.none())
            .def("pick_rows", with(kernels, pick_rows))
            .def("cut_rows", with(kernels, cut_rows))
            .def("draw_masks", with(kernels, draw_masks), "job"_a, "thread_count"_a, "flag"_a.none());
  }
  module.def("views", NumPy::views);
  module.def("unpack_arrays", unpack_arrays);
  module.def("rows_ascend", rows_ascend);
  module.def("split_request",
             [](const nb::bytes& body, int tensors, int data, int subset, int rows, u64 varying) {
               return RequestSplitter(body).split(tensors, data, subset, rows, varying);
             });
  module.def("pack_arrays", pack_arrays, "arrays"_a, "limit"_a.none(), "image_sizes"_a.none());
  module.attr("USABLE") = usable;
  module.attr("LIBRARY_PATH") = library_path();
}
