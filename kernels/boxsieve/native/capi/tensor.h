// A caller's tensor, once its description is known to make sense.
#pragma once
#include "fields.h"
#include "refusal.h"

constexpr int kMostAxes = 8;
constexpr i64 kMostElements = (1ll << 31) - (1 << 16);  // Along an axis. As in planning/plan.py.

struct Tensor {
  char* address;
  Shape shape, strides;  // In elements.
  i64 element_count = 1;

  Tensor(const boxsieve_tensor& given, const std::string& name) {
    if (given.device.device_type != BOXSIEVE_CPU) refuse(name + " must be on the CPU; copy it there");
    if (given.ndim < 1 || given.ndim > kMostAxes || !given.shape) refuse(name + " must have 1 to 8 axes");
    shape.assign(given.shape, given.shape + given.ndim);
    strides.resize(given.ndim);
    i64 span = 1;  // Empty axes count as one, since an empty tensor's other axes can be of any size.
    for (int axis = given.ndim - 1; axis >= 0; --axis) {
      const i64 size = shape[axis];
      if (size < 0 || size > kMostElements || size > (1ll << 48) / span)
        refuse(name + " has the impossible shape " + shown(shape));
      strides[axis] = given.strides && size > 1 ? given.strides[axis] : span;
      span *= size ? size : 1, element_count *= size;
    }
    alignas(
        8) static char nothing[8];  // An empty tensor may have no address, but to a job that means absent.
    if (element_count && !given.data) refuse(name + " has no data");
    address = element_count ? static_cast<char*>(given.data) + given.byte_offset : nothing;
  }

  bool is_compact() const {
    i64 span = 1;
    for (int axis = int(shape.size()) - 1; element_count && axis >= 0; span *= shape[axis--])
      if (strides[axis] != span) return false;
    return true;
  }
};
