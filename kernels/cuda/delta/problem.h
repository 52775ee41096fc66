// What the kernels of the gated delta rule share. kernels/cpu/delta_chunks.h
// has the arithmetic of a chunk, and the names of its matrices.
//
// Only the states depend on earlier chunks. So one kernel walks the chunks for
// those, and the others work on all chunks side by side. They pass tiles to
// each other through a record for each chunk of each head, in the workspace.
// Each result has one writer, so every run gives the same bits.

#ifndef SHARDWRIGHT_KERNELS_CUDA_DELTA_PROBLEM_H_
#define SHARDWRIGHT_KERNELS_CUDA_DELTA_PROBLEM_H_

#include <cstddef>
#include <cstdint>

#include "shardwright/kernels/cuda/delta/tiles.h"
#include "shardwright/kernels/cuda/floats.h"
#include "shardwright/kernels/sequences.h"

namespace shardwright::cuda::delta {

// One chunk of one head of one row of the batch.
struct Chunk {
  int row;
  int head;
  int index;
};

// The factors of a chunk's tokens. Padding neither decays nor writes.
template <int Side>
struct alignas(16) Gates {
  // D, from token j to token i.
  __device__ float Decay(int i, int j) const {
    return j <= i ? Exp2((high[i] - high[j]) + (low[i] - low[j])) : 0;
  }
  __device__ float whole() const { return from_start[Side - 1]; }

  // The base-2 logarithm of from_start, as a sum of two floats. In one, the
  // difference of two large logarithms would have few digits left.
  float high[Side];
  float low[Side];
  float from_start[Side];
  float to_end[Side];
  float beta[Side];
};

// A tensor [batch, length, heads, size].
template <DType Type>
struct Heads {
  using Element = typename Tile<Type>::Element;
  static constexpr int kSide = Tile<Type>::kSide;

  explicit Heads(const Buffer& buffer)
      : data(buffer.As<Element>()),
        length(buffer.type.dim(1)),
        heads(static_cast<int>(buffer.type.dim(2))),
        size(static_cast<int>(buffer.type.dim(3))),
        aligned(size % kChunk == 0 &&
                reinterpret_cast<uintptr_t>(data) % 16 == 0) {}

  // One of the tiles along a head.
  __device__ Place<Element> At(const Chunk& chunk, int tile) const {
    const int64_t start = int64_t{chunk.index} * kSide;
    const int64_t head = (((chunk.row * length) + start) * heads) + chunk.head;
    return {data + (head * size) + (int64_t{tile} * kSide),
            int64_t{heads} * size, Remaining(start, length, kSide),
            size - (tile * kSide), aligned};
  }

  Element* data;
  int64_t length;
  int heads;
  int size;
  bool aligned;
};

// The forward pass saves U and S, and the backward pass X = T^T dU and dS.
enum class Pass : uint8_t { kForward, kBackward };

// The kernel has `Tiles` tiles of shared memory.
template <DType Type, int Tiles>
struct Problem {
  using Shared = Tile<Type>;
  using Strip = typename Shared::Strip;
  using TilePlace = Place<typename Shared::Element>;
  static constexpr int kSide = Shared::kSide;
  static constexpr int kKeyTiles = KeyTilesOf(Type);
  static constexpr int kThreads = ThreadsOf(Type);
  static constexpr int kTileBytes = TileBytes(Type);
  static constexpr int kSharedBytes = SharedBytes(Type, Tiles);
  static_assert(sizeof(Gates<kSide>) ==
                size_t{kSide} * catalog::CudaDeltaLayout::kGateBytes);
  static_assert(Type == DType::kF32 || Tiles <= kMostNarrowTiles);

  explicit Problem(const KernelCall& call)
      : q(call.inputs[0]),
        k(call.inputs[1]),
        v(call.inputs[2]),
        sequences(call),
        layout(call.inputs[0].type, call.inputs[2].type,
               call.op == "delta_rule_grad"),
        records(call.workspace.data()) {}

  // The chunks of a tensor with so many heads are numbered in the order of
  // their tokens, so blocks that run together read neighbouring memory.
  int64_t Chunks(int heads) const {
    return sequences.batch * layout.chunks * heads;
  }
  __device__ Chunk ChunkAt(int number, int heads) const {
    return {number / heads / layout.chunks, number % heads,
            number / heads % layout.chunks};
  }
  // The chunk of q and k that goes with one of v.
  __device__ Chunk KeysOf(Chunk chunk) const {
    chunk.head /= v.heads / k.heads;
    return chunk;
  }
  // The place of a chunk's token in [batch, length, heads], or -1 for padding.
  __device__ int64_t GateIndex(const Chunk& chunk, int token) const {
    const int64_t place = (int64_t{chunk.index} * kSide) + token;
    if (place >= sequences.length) return -1;
    return (((chunk.row * sequences.length) + place) * v.heads) + chunk.head;
  }

  // The parts of a record. The last two are transposed, so that they have a row
  // for each element of a value.
  __device__ std::byte* SavedGates(const Chunk& chunk) const {
    const int64_t head = (int64_t{chunk.row} * v.heads) + chunk.head;
    return records +
           (((head * layout.chunks) + chunk.index) * layout.record_bytes);
  }
  // T, and later the gradient of K K^T.
  __device__ TilePlace SavedInverse(const Chunk& chunk) const {
    return SavedTile(chunk, 0);
  }
  // D * Q K^T, and later the gradient of Q K^T.
  __device__ TilePlace SavedScores(const Chunk& chunk) const {
    return SavedTile(chunk, 1);
  }
  __device__ TilePlace SavedWrites(const Chunk& chunk, Pass pass,
                                   int value_tile) const {
    return SavedState(chunk, pass, value_tile, layout.key_tiles);
  }
  __device__ TilePlace SavedState(const Chunk& chunk, Pass pass, int value_tile,
                                  int key_tile) const {
    const int band =
        value_tile + (pass == Pass::kForward ? 0 : layout.value_tiles);
    return SavedTile(chunk, 2 + (band * (layout.key_tiles + 1)) + key_tile);
  }

  static __device__ Gates<kSide>& SharedGates(int buffer = 0) {
    return reinterpret_cast<Gates<kSide>*>(FloatsAt(Tiles))[buffer];
  }
  // The block starts to copy a record's gates there.
  __device__ void LoadGates(const Chunk& chunk, int buffer = 0) const {
    const int offset = 16 * ThreadIndex();
    if (offset >= static_cast<int>(sizeof(Gates<kSide>))) return;
    CopyAsync(reinterpret_cast<std::byte*>(&SharedGates(buffer)) + offset,
              SavedGates(chunk) + offset, /*present=*/true);
  }

  // Shared memory from a tile on, for other uses.
  static __device__ float* FloatsAt(int tile) {
    const int first = tile * (kTileBytes / 4);
    return SharedFloats() + first;
  }
  // A row of a square fp32 matrix that lies over the tiles 3 and 4. It has room
  // for one more element.
  static __device__ float* MatrixRow(int row) {
    static_assert(4 * kSide * (kSide + 1) <= 2 * kTileBytes);
    const int first = row * (kSide + 1);
    return FloatsAt(3) + first;
  }

  // The row of a tile that is this lane's row r.
  static __device__ int RowOf(int r) { return WarpRow() + Strip::Row(r); }

  // Calls visit(t) for each tile along a key, with t known to the compiler.
  template <typename Visit>
  __device__ void ForEachKeyTile(const Visit& visit) const {
#pragma unroll
    for (int t = 0; t < kKeyTiles; ++t) {
      if (t < layout.key_tiles) visit(t);
    }
  }

  // Adds Q K^T and K K^T to this warp's strips, through the tiles 1 and 2.
  __device__ void AddKeyProducts(const Chunk& chunk, Strip& qk,
                                 Strip& kk) const {
    const Shared queries(1);
    const Shared keys(2);
#pragma unroll 1
    for (int t = 0; t < layout.key_tiles; ++t) {
      LoadAndWait([&] {
        queries.Load(q.At(KeysOf(chunk), t));
        keys.Load(k.At(KeysOf(chunk), t));
      });
      keys.AddDots(queries.OwnRows(), qk);
      keys.AddDots(keys.OwnRows(), kk);
    }
  }

  Heads<Type> q, k, v;
  Sequences sequences;
  catalog::CudaDeltaLayout layout;
  std::byte* records;

 private:
  __device__ TilePlace SavedTile(const Chunk& chunk, int tile) const {
    std::byte* data =
        SavedGates(chunk) + sizeof(Gates<kSide>) + (tile * layout.tile_bytes);
    return {reinterpret_cast<typename Shared::Element*>(data), kSide, kSide,
            kSide, true};
  }
};

// Binds Kernel<type>(call) for the type of the call's operands. A kernel is a
// Problem with the member blocks().
template <template <DType> typename Kernel>
Bound BindForType(const KernelCall& call) {
  const auto bind = [&]<DType Type>() {
    using Typed = Kernel<Type>;
    const Typed kernel(call);
    return BindGrid<Typed::kThreads>(
        *call.stream, {kernel.blocks(), Typed::kThreads, Typed::kSharedBytes},
        kernel);
  };
  const DType dtype = call.inputs[0].type.dtype;
  if (dtype == DType::kF32) return bind.template operator()<DType::kF32>();
  return dtype == DType::kF16 ? bind.template operator()<DType::kF16>()
                              : bind.template operator()<DType::kBF16>();
}

// Fills the records with all that the forward pass saves. It takes either op.
Bound BindStates(const KernelCall& call);

}  // namespace shardwright::cuda::delta

#endif  // SHARDWRIGHT_KERNELS_CUDA_DELTA_PROBLEM_H_
