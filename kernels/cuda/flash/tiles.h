// Tiles of 16-bit rows in shared memory, and their products on tensor cores.

#ifndef SHARDWRIGHT_KERNELS_CUDA_FLASH_TILES_H_
#define SHARDWRIGHT_KERNELS_CUDA_FLASH_TILES_H_

#include <cstddef>
#include <cstdint>

#include "shardwright/kernels/cuda/flash/tiling.h"
#include "shardwright/kernels/cuda/launch.h"
#include "shardwright/kernels/cuda/tensor_cores.h"
#include "shardwright/kernels/cuda/warp_matrix.h"

namespace shardwright::cuda::flash {

// Consecutive positions of one head, in global memory.
struct HeadRows {
  uint16_t* data;
  int64_t stride;  // Elements from one row to the next.
  int count;       // Rows to the end of the tensor.
  int size;        // Elements in a row.
  bool aligned;    // Whether the rows are made of whole, aligned chunks.
};

// Rows of `Width` elements of type `Type` in shared memory.
template <DType Type, int Width>
class Tile {
 public:
  static constexpr int kPitch = PitchOf(Width);

  // Begins with the block's shared memory.
  __device__ Tile() : data_(reinterpret_cast<std::byte*>(shared_memory)) {}

  // The tile that begins at this one's row and column.
  __device__ Tile From(int row, int column = 0) const {
    return Tile(At(row, column));
  }

  // The 16 spare bytes at the end of a row.
  __device__ void* Spare(int row) const { return At(row, Width); }

  // The block starts to fill `Rows` rows, with zeros where `from` has none.
  template <int Rows>
  __device__ void Load(const HeadRows& from) const {
    if (!from.aligned) {
      LoadElements(from, Rows);
      return;
    }
    constexpr int kStep = kThreads / (Width / kChunk);
    const int row = ThreadIndex() / (Width / kChunk);
    const int column = ThreadIndex() % (Width / kChunk) * kChunk;
    const int count = column < from.size ? from.count - row : 0;
    const uint16_t* source = from.data + (row * from.stride) + column;
#pragma unroll
    for (int i = 0; i < Rows; i += kStep, source += kStep * from.stride) {
      CopyAsync(At(row + i, column), source, i < count);
    }
  }

  // The dot products of this tile's first `Strips` strips with the first `Rows`
  // rows of `other`, over the first `Depth` columns.
  template <int Strips, int Rows, int Depth = Width>
  __device__ WarpMatrix<Strips, Rows> Dot(const Tile& other) const {
    const Tile a = DownThenAcross();
    const Tile b = other.AcrossThenDown();
    WarpMatrix<Strips, Rows> products;
#pragma unroll
    for (int k = 0; k < Depth; k += 16) {
      Fragment left[Strips];
#pragma unroll
      for (int s = 0; s < Strips; ++s) {
        left[s] = LoadMatrices(a.At(s * kStripRows, k));
      }
#pragma unroll
      for (int n = 0; n < Rows; n += 16) {
        AddProducts(products, n, left, LoadMatrices(b.At(n, k)));
      }
    }
    return products;
  }

  // The first strip of this tile, or of its transpose.
  template <bool Transposed>
  __device__ WarpMatrix<1, Width> Read() const {
    const Tile a = Transposed ? AcrossThenDown() : DownThenAcross();
    WarpMatrix<1, Width> strip;
#pragma unroll
    for (int k = 0; k < Width; k += 16) {
      const Fragment part =
          Transposed ? LoadTransposed(a.At(k, 0)) : LoadMatrices(a.At(0, k));
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float2 pair = WidenPair(Type, part.pair[i]);
        const int column = (k / 4) + (i / 2 * 2);
        strip(i % 2, column) = pair.x;
        strip(i % 2, column + 1) = pair.y;
      }
    }
    return strip;
  }

  // results += weights x this tile, or x its transpose. The weights are rounded
  // to 16 bits, in the registers where a product left them.
  template <bool Transposed = false, int Strips, int Rows, int Columns>
  __device__ void Accumulate(const WarpMatrix<Strips, Rows>& weights,
                             WarpMatrix<Strips, Columns>& results) const {
    const Tile b = Transposed ? AcrossThenDown() : DownThenAcross();
#pragma unroll
    for (int k = 0; k < Rows; k += 16) {
      Fragment left[Strips];
#pragma unroll
      for (int s = 0; s < Strips; ++s) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const Sums& from = weights.sums[s][(k / 8) + (i / 2)];
          const int half = 2 * (i % 2);
          left[s].pair[i] = RoundPair(Type, from.at[half], from.at[half + 1]);
        }
      }
#pragma unroll
      for (int n = 0; n < Columns; n += 16) {
        AddProducts(
            results, n, left,
            Transposed ? LoadMatrices(b.At(n, k)) : LoadTransposed(b.At(k, n)));
      }
    }
  }

  // Rounds a warp's results, and writes the rows for which wanted(row) holds.
  // They pass through this tile, which no other warp may use, so that each
  // store has 16 bytes.
  template <int Strips, int Columns, typename Wanted>
  __device__ void Store(WarpMatrix<Strips, Columns>& results,
                        const HeadRows& to, const Wanted& wanted) const {
    using Results = WarpMatrix<Strips, Columns>;
    __syncwarp();
    results.ForEach([&](float value, int r, int c) {
      if (c % 2 != 0) return;
      *reinterpret_cast<uint32_t*>(At(Results::Row(r), Results::Column(c))) =
          RoundPair(Type, value, results(r, c + 1));
    });
    __syncwarp();
    const int column = Lane() % (Columns / kChunk) * kChunk;
    if (column >= to.size) return;
#pragma unroll 2
    for (int row = Lane() / (Columns / kChunk); row < Strips * kStripRows;
         row += kWarpSize / (Columns / kChunk)) {
      if (row >= to.count || !wanted(row)) continue;
      uint16_t* place = to.data + (row * to.stride) + column;
      if (to.aligned) {
        *reinterpret_cast<uint4*>(place) =
            *reinterpret_cast<const uint4*>(At(row, column));
        continue;
      }
#pragma unroll 1
      for (int i = 0; i < Remaining(column, to.size, kChunk); ++i) {
        place[i] = Element(row, column + i);
      }
    }
  }

 private:
  __device__ explicit Tile(std::byte* data) : data_(data) {}

  __device__ std::byte* At(int row, int column) const {
    const int offset = (row * kPitch) + (2 * column);
    return data_ + offset;
  }
  __device__ uint16_t& Element(int row, int column) const {
    return *reinterpret_cast<uint16_t*>(At(row, column));
  }

  // The row that this lane gives ldmatrix, for the quarters of a 16 x 16 square
  // in either order.
  __device__ Tile DownThenAcross() const {
    return From(Lane() % 16, Lane() / 16 * 8);
  }
  __device__ Tile AcrossThenDown() const {
    return From((Lane() % 8) + (Lane() / 16 * 8), Lane() & 8);
  }

  __device__ void LoadElements(const HeadRows& from, int rows) const {
#pragma unroll 1
    for (int i = ThreadIndex(); i < rows * Width; i += kThreads) {
      const int row = i / Width;
      const int column = i % Width;
      Element(row, column) = row < from.count && column < from.size
                                 ? from.data[(row * from.stride) + column]
                                 : 0;
    }
  }

  // Adds left x right to the 16 columns of `to` from `column` on.
  template <int Strips, int Columns>
  static __device__ void AddProducts(WarpMatrix<Strips, Columns>& to,
                                     int column, const Fragment (&left)[Strips],
                                     const Fragment& right) {
#pragma unroll
    for (int s = 0; s < Strips; ++s) {
      MultiplyAdd(Type, to.sums[s][column / 8], left[s], right.pair[0],
                  right.pair[1]);
      MultiplyAdd(Type, to.sums[s][(column / 8) + 1], left[s], right.pair[2],
                  right.pair[3]);
    }
  }

  std::byte* data_;
};

// Runs `steps` steps over two buffers of streamed tiles. load(buffer) starts
// the next step's copies, and work(buffer) does the next step, so that each
// step's copies overlap the work before it. It also completes the copies that
// were started before the call. `steps` is at least 1. With one buffer, the
// copies wait for the work.
template <int Buffers, typename Load, typename Work>
__device__ void Buffered(int steps, const Load& load, const Work& work) {
#pragma unroll 1
  for (int step = -1; step < steps; ++step) {
    if (step >= 0) {
      WaitForCopies();
      // Every warp has also finished with the buffer that is filled next.
      __syncthreads();
    }
    if constexpr (Buffers == 1) {
      if (step >= 0) work(0);
      __syncthreads();
      if (step + 1 < steps) load(0);
    } else {
      if (step + 1 < steps) load((step + 1) & 1);
      if (step >= 0) work(step & 1);
    }
  }
}

// This warp's part of a block's owned tiles, when `Splits` warps share each
// row.
template <int Width, int Strips, int Splits>
struct WarpPart {
  static constexpr int kRows = Strips * kStripRows;
  static constexpr int kColumns = Width / Splits;

  static __device__ int row() { return Warp() / Splits * kRows; }
  static __device__ int column() { return Warp() % Splits * kColumns; }

  // The products of its rows of `owned` with a streamed tile. In a split head
  // every warp of the block must call it, and the floats of shared memory from
  // `exchange` on must be free until the block next meets.
  template <int Rows, typename Tile>
  static __device__ WarpMatrix<Strips, Rows> Dot(
      const Tile& owned, const Tile& streamed, [[maybe_unused]] int exchange) {
    using Products = WarpMatrix<Strips, Rows>;
    Products products =
        owned.From(row(), column())
            .template Dot<Strips, Rows, kColumns>(streamed.From(0, column()));
    if constexpr (Splits > 1) {
      const auto slot = [&](int warp, int r, int c) -> float& {
        const int value = (r * Products::kLaneColumns) + c;
        return SharedFloats()[exchange + (value * kThreads) +
                              (warp * kWarpSize) + Lane()];
      };
      products.ForEach(
          [&](float value, int r, int c) { slot(Warp(), r, c) = value; });
      __syncthreads();
      products.ForEach([&](float& value, int r, int c) {
        value = 0;
#pragma unroll
        for (int i = 0; i < Splits; ++i)
          value += slot((Warp() / Splits * Splits) + i, r, c);
      });
    }
    return products;
  }
};

}  // namespace shardwright::cuda::flash

#endif  // SHARDWRIGHT_KERNELS_CUDA_FLASH_TILES_H_
