// One tile of a matrix product on tensor cores.

#ifndef SHARDWRIGHT_KERNELS_CUDA_GROUPED_TILE_H_
#define SHARDWRIGHT_KERNELS_CUDA_GROUPED_TILE_H_

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "shardwright/kernels/cuda/grouped/factors.h"

namespace shardwright::cuda::grouped {

// Where a tile goes.
struct Destination {
  Matrix to;           // Its height ends with the tile's group.
  const void* addend;  // Null, or laid out like `to`, which it may be.
  int row;
  int column;
  bool aligned;
};

// Every thread of the block must make each call. Each sum takes its slices in
// order, so its bits do not depend on what else a launch does.
template <DType Type>
class Tile {
 public:
  // Adds the dot products of lines of `depth` elements.
  template <typename Left, typename Right>
  __device__ void Multiply(const Left& left, const Right& right, int depth,
                           bool aligned) {
    // Each case gets a loop of its own, which then has no branch inside.
    if (aligned) {
      RunPipeline<true>(left, right, depth);
    } else {
      RunPipeline<false>(left, right, depth);
    }
    WaitForCopies();
    __syncthreads();  // Shared memory is free for Store.
  }

  // The sums pass through shared memory, so that neighbouring lanes can write
  // neighbouring chunks of a row.
  template <DType Result>
  __device__ void Store(const Destination& destination) {
    float* staged = SharedFloats() + (ptrdiff_t{Warp()} * kStagedFloats);
    constexpr int kLaneRows = kStagedRows / 8;
#pragma unroll
    for (int part = 0; part < kWarpSide / kStagedRows; ++part) {
      __syncwarp();  // The last part has been read.
      sums_.ForEach([&](float sum, int r, int c) {
        if (r / kLaneRows != part || c % 2 != 0) return;
        const int place =
            (WarpSums::Row(r % kLaneRows) * kPitch) + WarpSums::Column(c);
        *reinterpret_cast<float2*>(staged + place) = {sum, sums_(r, c + 1)};
      });
      __syncwarp();
      Destination own = destination;
      own.row += FirstRow() + (part * kStagedRows);
      own.column += FirstColumn();
      if (own.aligned) {
        WriteChunks<Result>(staged, own);
      } else {
        WriteElements<Result>(staged, own);
      }
    }
  }

 private:
  static constexpr int kStrips = kWarpSide / 16;
  using WarpSums = WarpMatrix<kStrips, kWarpSide>;

  // What a warp stages at once. The padding spreads four rows over the banks.
  static constexpr int kStagedRows = 32;
  static constexpr int kPitch = kWarpSide + 8;
  static constexpr int kStagedFloats = kStagedRows * kPitch;
  static_assert(sizeof(float) * kStagedFloats * kThreads / kWarpSize <=
                kSharedBytes);

  template <DType Result>
  using Element = std::conditional_t<
      Result == DType::kF32, float,
      std::conditional_t<Result == DType::kF16, __half, __nv_bfloat16>>;

  // A warp's lines, in half of a slice's depth.
  struct Fragments {
    Fragment left[kStrips];
    Fragment right[kStrips];
  };

  // Where this warp's quarter begins in the tile.
  static __device__ int FirstRow() { return Warp() / 2 * kWarpSide; }
  static __device__ int FirstColumn() { return Warp() % 2 * kWarpSide; }

  // The copies run two slices ahead of the products, and the loads of fragments
  // half a slice. Past the end, both bring zeros that are never multiplied.
  template <bool Aligned, typename Left, typename Right>
  __device__ void RunPipeline(Left left, Right right, int depth) {
    auto* shared = reinterpret_cast<std::byte*>(shared_memory);
    // A stage is named by its offset.
    const auto refill = [&](int stage) {
      left.template CopyNext<Aligned>(shared + stage);
      right.template CopyNext<Aligned>(shared + stage + kSliceBytes);
      CommitCopies();
    };
    const auto load = [&](int stage, int half) {
      Fragments f;
#pragma unroll
      for (int s = 0; s < kStrips; ++s) {
        f.left[s] = Left::Load(shared + stage, FirstRow() + (16 * s), half,
                               Quarter::OfLeft());
        f.right[s] =
            Right::Load(shared + stage + kSliceBytes, FirstColumn() + (16 * s),
                        half, Quarter::OfRight());
      }
      return f;
    };

#pragma unroll 1
    for (int stage = 0; stage < kSharedBytes; stage += kStageBytes) {
      refill(stage);
    }
    WaitForBatches<kStages - 1>();
    __syncthreads();
    Fragments first_half = load(0, 0);
#pragma unroll 1
    for (int stage = 0; depth > 0; depth -= kSliceDepth) {
      const Fragments second_half = load(stage, 1);
      AddProducts(first_half);
      WaitForBatches<kStages - 2>();
      // The next slice has arrived, and every warp has read this one.
      __syncthreads();
      const int next =
          stage == kSharedBytes - kStageBytes ? 0 : stage + kStageBytes;
      refill(stage);
      first_half = load(next, 0);
      AddProducts(second_half);
      stage = next;
    }
  }

  __device__ void AddProducts(const Fragments& f) {
#pragma unroll
    for (int s = 0; s < kStrips; ++s) {
#pragma unroll
      for (int n = 0; n < 2 * kStrips; ++n) {
        const uint32_t* right = f.right[n / 2].pair + (n % 2 == 0 ? 0 : 2);
        MultiplyAdd(Type, sums_.sums[s][n], f.left[s], right[0], right[1]);
      }
    }
  }

  // Adds 16 bytes of an addend to as many sums, and rounds them.
  template <DType Result>
  static __device__ uint4 Finish(const float* staged, const uint4& addend) {
    constexpr int kElements = 16 / sizeof(Element<Result>);
    Element<Result> addends[kElements];
    memcpy(static_cast<void*>(addends), &addend, sizeof(addend));
    float sums[kElements];
#pragma unroll
    for (int i = 0; i < kElements; i += 4) {
      const float4 quad = *reinterpret_cast<const float4*>(staged + i);
      memcpy(sums + i, &quad, sizeof(quad));
    }
#pragma unroll
    for (int i = 0; i < kElements; ++i) {
      sums[i] += static_cast<float>(addends[i]);
    }
    if constexpr (Result == DType::kF32) {
      uint4 bits;
      memcpy(&bits, sums, sizeof(bits));
      return bits;
    } else {
      return {RoundPair(Result, sums[0], sums[1]),
              RoundPair(Result, sums[2], sums[3]),
              RoundPair(Result, sums[4], sums[5]),
              RoundPair(Result, sums[6], sums[7])};
    }
  }

  // All of a lane's loads of the addend are in flight before its first store.
  template <DType Result>
  static __device__ void WriteChunks(const float* staged,
                                     const Destination& d) {
    constexpr int kElements = 16 / sizeof(Element<Result>);
    constexpr int kAcross = kWarpSide / kElements;
    constexpr int kRowStep = kWarpSize / kAcross;
    constexpr int kChunks = kStagedRows / kRowStep;
    const int row = Lane() / kAcross;
    const int column = Lane() % kAcross * kElements;
    const int rows =
        d.column + column < d.to.width ? d.to.height - d.row - row : 0;
    const auto chunk = [&](int i) {
      return (int64_t{d.row + row + (i * kRowStep)} *
              (d.to.width / kElements)) +
             ((d.column + column) / kElements);
    };
    uint4 addends[kChunks] = {};
    if (d.addend != nullptr) {
#pragma unroll
      for (int i = 0; i < kChunks; ++i) {
        if (i * kRowStep < rows) {
          addends[i] = static_cast<const uint4*>(d.addend)[chunk(i)];
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kChunks; ++i) {
      const int place = ((row + (i * kRowStep)) * kPitch) + column;
      const uint4 bits = Finish<Result>(staged + place, addends[i]);
      if (i * kRowStep < rows) static_cast<uint4*>(d.to.data)[chunk(i)] = bits;
    }
  }

  template <DType Result>
  static __device__ void WriteElements(const float* staged,
                                       const Destination& d) {
    using T = Element<Result>;
#pragma unroll 1
    for (int i = Lane(); i < kStagedRows * kWarpSide; i += kWarpSize) {
      const int row = d.row + (i / kWarpSide);
      const int column = d.column + (i % kWarpSide);
      if (row >= d.to.height || column >= d.to.width) continue;
      const int64_t place = (int64_t{row} * d.to.width) + column;
      float sum = staged[(i / kWarpSide * kPitch) + (i % kWarpSide)];
      if (d.addend != nullptr) {
        sum += static_cast<float>(static_cast<const T*>(d.addend)[place]);
      }
      static_cast<T*>(d.to.data)[place] = static_cast<T>(sum);
    }
  }

  WarpSums sums_;
};

}  // namespace shardwright::cuda::grouped

#endif  // SHARDWRIGHT_KERNELS_CUDA_GROUPED_TILE_H_
