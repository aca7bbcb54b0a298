// Reads and makes NumPy arrays through its binary interface, in a fifth of the time that calling NumPy takes.
// That interface is fixed for all of NumPy 2, so the build needs none of its headers.
#pragma once
#include <nanobind/nanobind.h>

#include <span>
#include <vector>

#include "../common/portable.h"

namespace nb = nanobind;

struct NumPyType {
  PyObject header;
  PyTypeObject* scalar_type;
  char codes[4];
  int number;
  u64 flags;
  Py_ssize_t item_size;
};

struct NumPyArray {
  PyObject header;
  char* data;
  int rank;
  const Py_ssize_t *shape, *strides;
  PyObject* base;
  NumPyType* type;
  int flags;

  i64 byte_count() const {
    i64 count = type->item_size;
    for (int axis = 0; axis < rank; ++axis) count *= shape[axis];
    return count;
  }
};

class NumPy {
 public:
  static inline nb::handle int32, float32;

  static void load() {
    const nb::object capsule = nb::module_::import_("numpy._core._multiarray_umath").attr("_ARRAY_API");
    table_ = static_cast<void**>(nb::cast<nb::capsule>(capsule).data());
    if (reinterpret_cast<unsigned (*)()>(table_[kAbiVersion])() >> 24 != 2)
      throw nb::import_error("this release of boxsieve needs NumPy 2; install 'numpy>=2,<3'");
    const nb::object dtype = nb::module_::import_("numpy").attr("dtype");
    int32 = dtype("int32").release(), float32 = dtype("float32").release();
  }

  // The caller keeps the array alive.
  static const NumPyArray& open(nb::handle array) {
    if (!PyObject_TypeCheck(array.ptr(), static_cast<PyTypeObject*>(table_[kArrayType])))
      throw nb::type_error("the CPU kernels take only NumPy arrays");
    return *reinterpret_cast<const NumPyArray*>(array.ptr());
  }

  static const NumPyArray& open_dense(nb::handle array) {
    if (!(open(array).flags & kCOrdered)) throw nb::value_error("the array must be dense and in C order");
    return open(array);
  }

  // In C order. Without `data` it has new memory, which is not cleared.
  static nb::object make(std::span<const Py_ssize_t> shape, nb::handle dtype, char* data = nullptr) {
    using Make = PyObject* (*)(void*, PyObject*, int, const Py_ssize_t*, void*, void*, int, PyObject*);
    PyObject* made = reinterpret_cast<Make>(table_[kNewFromDescr])(table_[kArrayType], dtype.inc_ref().ptr(),
                                                                   int(shape.size()), shape.data(), nullptr,
                                                                   data, data ? kWriteable : 0, nullptr);
    if (!made) throw nb::python_error();
    return nb::steal(made);
  }

  // `placements` are those of a `ResultLayout` that fits in `memory`.
  static nb::dict views(nb::handle memory, const nb::tuple& placements) {
    using SetBase = int (*)(PyObject*, PyObject*);
    char* const address = open(memory).data;
    nb::dict views;
    std::vector<Py_ssize_t> shape;
    shape.reserve(4);
    for (const nb::handle each : placements) {
      const auto placement = nb::borrow<nb::tuple>(each);
      shape.clear();
      for (const nb::handle size : nb::borrow<nb::tuple>(placement[1])) shape.push_back(nb::cast<i64>(size));
      const nb::object view = make(shape, placement[2], address + nb::cast<i64>(placement[3]));
      if (reinterpret_cast<SetBase>(table_[kSetBaseObject])(view.ptr(), memory.inc_ref().ptr()))
        throw nb::python_error();
      views[placement[0]] = view;
    }
    return views;
  }

 private:
  static constexpr int kAbiVersion = 0, kArrayType = 2, kNewFromDescr = 94, kSetBaseObject = 282;
  static constexpr int kCOrdered = 1, kWriteable = 0x400;
  static inline void** table_ = nullptr;
};

inline char* address_of(nb::handle array) { return NumPy::open(array).data; }
