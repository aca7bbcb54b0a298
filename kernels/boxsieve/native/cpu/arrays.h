// Makes NumPy arrays through its C interface, in a fifth of the time that calling NumPy takes.
#pragma once
#include <span>

#include "interpreter.h"

class NumPy {
 public:
  static inline nb::handle int32, float32;

  static void load() {
    const nb::object dtype = nb::module_::import_("numpy").attr("dtype");
    int32 = dtype("int32").release(), float32 = dtype("float32").release();
    const nb::object capsule = nb::module_::import_("numpy._core._multiarray_umath").attr("_ARRAY_API");
    table_ = static_cast<void**>(nb::cast<nb::capsule>(capsule).data());
  }

  // In C order. Without `data` it has new memory, which is not cleared.
  static nb::object array(std::span<const Py_ssize_t> shape, nb::handle dtype, char* data = nullptr) {
    using Make = PyObject* (*)(void*, PyObject*, int, const Py_ssize_t*, void*, void*, int, PyObject*);
    PyObject* made = reinterpret_cast<Make>(table_[kNewFromDescr])(
        table_[kArrayType], dtype.inc_ref().ptr(), int(shape.size()), shape.data(), nullptr, data,
        data ? kWriteable : 0, nullptr);
    if (!made) throw nb::python_error();
    return nb::steal(made);
  }

  // `placements` are those of a `ResultLayout` that fits in `memory`.
  static nb::dict views(nb::handle memory, const nb::tuple& placements) {
    using SetBase = int (*)(PyObject*, PyObject*);
    char* const address = address_of(memory);
    nb::dict views;
    std::vector<Py_ssize_t> shape;
    for (const nb::handle each : placements) {
      const auto placement = nb::borrow<nb::tuple>(each);
      shape.clear();
      for (const nb::handle size : nb::borrow<nb::tuple>(placement[1])) shape.push_back(nb::cast<i64>(size));
      const nb::object view = array(shape, placement[2], address + nb::cast<i64>(placement[3]));
      if (reinterpret_cast<SetBase>(table_[kSetBaseObject])(view.ptr(), memory.inc_ref().ptr()))
        throw nb::python_error();
      views[placement[0]] = view;
    }
    return views;
  }

 private:
  // Places in the table are part of NumPy's binary interface, so the build needs none of its headers.
  static constexpr int kArrayType = 2, kNewFromDescr = 94, kSetBaseObject = 282, kWriteable = 0x400;
  static inline void** table_ = nullptr;
};
