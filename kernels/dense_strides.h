#ifndef SHARDWRIGHT_KERNELS_DENSE_STRIDES_H_
#define SHARDWRIGHT_KERNELS_DENSE_STRIDES_H_

#include <cstdint>

#include "shardwright/ir/type.h"

namespace shardwright {

// For each axis of a dense tensor, the elements between neighbours along it.
inline Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (int64_t axis = std::ssize(shape) - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

// The strides that read a dense tensor of shape `from` as one of shape `to`.
inline Shape BroadcastStrides(const Shape& from, const Shape& to) {
  Shape strides = DenseStrides(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return strides;
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_KERNELS_DENSE_STRIDES_H_
