// Square tiles in shared memory, and their products with a warp's strip of 16
// rows in registers. In 16 bits the products run on tensor cores, and round the
// strip. fp32 has the same interface on the ordinary cores.

#ifndef SHARDWRIGHT_KERNELS_CUDA_DELTA_TILES_H_
#define SHARDWRIGHT_KERNELS_CUDA_DELTA_TILES_H_

#include <cstdint>

#include "shardwright/kernels/cuda/delta/tiling.h"
#include "shardwright/kernels/cuda/flash/tiles.h"

namespace shardwright::cuda::delta {

// A tile's place in global memory, which may have fewer rows or columns.
template <typename Element>
struct Place {
  Element* data;
  int64_t stride;
  int rows;
  int columns;
  bool aligned;  // Whether its rows are made of whole, aligned 16 bytes.
};

// The first row of this warp's strip.
inline __device__ int WarpRow() { return Warp() * flash::kStripRows; }

// Calls `load`, which starts copies to shared memory, once no warp reads what
// they replace. It returns when all have arrived.
template <typename Load>
__device__ void LoadAndWait(const Load& load) {
  __syncthreads();
  load();
  WaitForCopies();
  __syncthreads();
}

template <DType Type>
class Tile {
 public:
  static constexpr int kSide = catalog::DeltaTileSide(Type);
  static_assert(ThreadsOf(Type) == flash::kThreads);
  using Element = uint16_t;
  using Strip = WarpMatrix<1, kSide>;

  // The tiles of shared memory are numbered. Store uses the first.
  __device__ explicit Tile(int index) : tile_(Rows().From(index * kSide)) {}

  // The block starts to fill the tile, with zeros where `from` ends.
  __device__ void Load(const Place<Element>& from) const {
    tile_.template Load<kSide>(
        {from.data, from.stride, from.rows, from.columns, from.aligned});
  }

  // This warp's strip of the tile, and of its transpose.
  __device__ Strip OwnRows() const {
    return tile_.From(WarpRow()).template Read</*Transposed=*/false>();
  }
  __device__ Strip OwnColumns() const {
    return tile_.From(0, WarpRow()).template Read</*Transposed=*/true>();
  }

  // sums += left x this tile, or left x its transpose.
  __device__ void AddProduct(const Strip& left, Strip& sums) const {
    tile_.Accumulate(left, sums);
  }
  __device__ void AddDots(const Strip& left, Strip& sums) const {
    tile_.template Accumulate</*Transposed=*/true>(left, sums);
  }

  // Writes this warp's rows of `to`.
  static __device__ void Store(Strip& strip, const Place<Element>& to) {
    Rows().From(WarpRow()).Store(strip,
                                 {to.data + (WarpRow() * to.stride), to.stride,
                                  to.rows - WarpRow(), to.columns, to.aligned},
                                 [](int /*row*/) { return true; });
    __syncwarp();
  }

 private:
  using Rows = flash::Tile<Type, kSide>;

  Rows tile_;
};

template <>
class Tile<DType::kF32> {
 public:
  static constexpr int kSide = catalog::DeltaTileSide(DType::kF32);
  using Element = float;
  using Strip = WarpMatrix<1, kSide>;

  __device__ explicit Tile(int index) : first_(index * kSide * kPitch) {}

  __device__ void Load(const Place<Element>& from) const {
    const int column = ThreadIndex() % kSide;
#pragma unroll 1
    for (int row = ThreadIndex() / kSide; row < kSide;
         row += ThreadsOf(DType::kF32) / kSide) {
      At(row, column) = row < from.rows && column < from.columns
                            ? from.data[(row * from.stride) + column]
                            : 0;
    }
  }

  __device__ Strip OwnRows() const {
    Strip strip;
    strip.ForEach([&](float& value, int r, int c) {
      value = At(WarpRow() + Strip::Row(r), Strip::Column(c));
    });
    return strip;
  }
  __device__ Strip OwnColumns() const {
    Strip strip;
    strip.ForEach([&](float& value, int r, int c) {
      value = At(Strip::Column(c), WarpRow() + Strip::Row(r));
    });
    return strip;
  }

  __device__ void AddProduct(const Strip& left, Strip& sums) const {
    Multiply(left, kPitch, 1, sums);
  }
  __device__ void AddDots(const Strip& left, Strip& sums) const {
    Multiply(left, 1, kPitch, sums);
  }

  static __device__ void Store(Strip& strip, const Place<Element>& to) {
    strip.ForEach([&](float value, int r, int c) {
      const int row = WarpRow() + Strip::Row(r);
      if (row < to.rows && Strip::Column(c) < to.columns)
        to.data[(row * to.stride) + Strip::Column(c)] = value;
    });
  }

 private:
  static constexpr int kPitch = kSide + 1;

  __device__ float& At(int row, int column) const {
    return SharedFloats()[first_ + (row * kPitch) + column];
  }

  // Each lane needs whole rows of `left`, so those pass through the first tile.
  __device__ void Multiply(Strip left, int term_step, int column_step,
                           Strip& sums) const {
    const Tile rows(0);
    __syncwarp();
    left.ForEach([&](float value, int r, int c) {
      rows.At(WarpRow() + Strip::Row(r), Strip::Column(c)) = value;
    });
    __syncwarp();
#pragma unroll 1
    for (int k = 0; k < kSide; ++k) {
      sums.ForEach([&](float& sum, int r, int c) {
        sum += rows.At(WarpRow() + Strip::Row(r), k) *
               At(0, (k * term_step) + (Strip::Column(c) * column_step));
      });
    }
  }

  int first_;  // In floats.
};

}  // namespace shardwright::cuda::delta

#endif  // SHARDWRIGHT_KERNELS_CUDA_DELTA_TILES_H_
