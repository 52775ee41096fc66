// Work that the threads of a block share. Every thread must make each call, and
// the order of the arithmetic depends on the shapes alone.

#ifndef SHARDWRIGHT_KERNELS_CUDA_BLOCK_H_
#define SHARDWRIGHT_KERNELS_CUDA_BLOCK_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "shardwright/kernels/cuda/floats.h"

namespace shardwright::cuda {

struct Add {
  static constexpr float kIdentity = 0;
  __device__ float operator()(float a, float b) const { return a + b; }
};

// NaN if either is.
struct Max {
  static constexpr float kIdentity = -INFINITY;
  __device__ float operator()(float a, float b) const {
    return a > b || std::isnan(a) ? a : b;
  }
};

// Combines the lanes whose numbers differ only in the bits from `low` up to but
// not including `high`, both powers of two. All of them get the result.
template <typename Op>
__device__ float WarpReduce(float value, int low = 1, int high = kWarpSize) {
  for (int bit = high / 2; bit >= low; bit /= 2) {
    value = Op()(value, __shfl_xor_sync(kAllLanes, value, bit));
  }
  return value;
}

// The shared memory that BlockReduce needs.
inline constexpr int kReduceBytes = kMaxBlockThreads * sizeof(float);

// Combines the threads whose numbers are equal modulo `columns`, a power of two
// up to 32. All of them get the result.
template <typename Op>
__device__ float BlockReduce(float value, int columns = 1) {
  value = WarpReduce<Op>(value, columns);
  if (BlockThreads() == kWarpSize) return value;
  float* values = SharedFloats();
  __syncthreads();  // The last call's readers have finished.
  values[ThreadIndex()] = value;
  __syncthreads();
  value = Op::kIdentity;
  for (int i = ThreadIndex() % columns; i < BlockThreads(); i += kWarpSize) {
    value = Op()(value, values[i]);
  }
  return value;
}

// Enough whole warps for `tasks` threads, up to a full block.
inline int ThreadsFor(int64_t tasks) {
  return static_cast<int>(
      std::min<int64_t>(RoundUp(tasks, kWarpSize), kMaxBlockThreads));
}

// The run along a tensor's last axis that a block works on.
struct Row {
  int64_t index;
  int64_t width;

  int64_t stride;  // From one row to the next.

  __device__ int64_t begin() const { return index * stride; }

  // Calls visit(i, column, count) on this thread's packs, where i is the place
  // in the whole tensor. A thread gets the same packs every time.
  template <typename Visit>
  __device__ void ForEachPack(const Visit& visit) const {
    for (int64_t column = int64_t{kPack} * ThreadIndex(); column < width;
         column += int64_t{kPack} * BlockThreads()) {
      visit(begin() + column, column, Remaining(column, width, kPack));
    }
  }

  // The mean over the row of term(i, column, count), which pads with zeros.
  template <typename Term>
  __device__ float Mean(const Term& term) const {
    float sum = 0;
    ForEachPack([&](int64_t i, int64_t column, int count) {
      sum += Total(term(i, column, count));
    });
    return BlockReduce<Add>(sum) / static_cast<float>(width);
  }
};

// A kernel that calls body(row) in one block for each row of `type`.
template <typename Body>
Bound BindRows(Stream& stream, const TensorType& type, Body body) {
  const int64_t width = type.dim(-1);
  return BindGrid(stream,
                  {.blocks = type.elements() / width,
                   .threads = ThreadsFor(CeilDiv(width, kPack)),
                   .shared_bytes = kReduceBytes},
                  [=] __device__() { body(Row{BlockIndex(), width, width}); });
}

// What to subtract before exp, given the largest value so far. While all are
// -inf, subtracting that would make NaN.
inline __device__ float Shift(float max) { return max == -INFINITY ? 0 : max; }

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_BLOCK_H_
