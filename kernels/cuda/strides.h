#ifndef SHARDWRIGHT_KERNELS_CUDA_STRIDES_H_
#define SHARDWRIGHT_KERNELS_CUDA_STRIDES_H_

#include <cstdint>

#include "shardwright/kernels/cuda/launch.h"
#include "shardwright/kernels/dense_strides.h"

namespace shardwright::cuda {

// Maps the row-major positions of a shape to places in a tensor.
struct Strides {
  // One step along axis i of `shape` is steps[i] elements of the tensor. Axes
  // merge where they can, as each costs a division.
  static Strides Of(const Shape& shape, const Shape& steps) {
    Strides strides;
    for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
      if (shape[axis] == 1) continue;
      int& last = strides.last;
      if (strides.size[last] == 1) {
        strides.step[last] = steps[axis];
      } else if (strides.size[last] * strides.step[last] != steps[axis]) {
        ++last;
        strides.size[last] = 1;
        strides.step[last] = steps[axis];
      }
      strides.size[last] *= shape[axis];
    }
    return strides;
  }

  // For a dense tensor of shape `from` that is broadcast to `to`.
  static Strides Broadcasting(const Shape& from, const Shape& to) {
    return Of(to, BroadcastStrides(from, to));
  }

  __device__ int64_t operator()(int64_t position) const {
    int64_t place = 0;
#pragma unroll 1
    for (int axis = 0; axis < last; ++axis) {
      place += position % size[axis] * step[axis];
      position /= size[axis];
    }
    return place + (position * step[last]);
  }

  // Axes 0 to `last`, innermost first.
  int last = 0;
  int64_t size[kMaxRank] = {1};
  int64_t step[kMaxRank] = {1};
};

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_STRIDES_H_
