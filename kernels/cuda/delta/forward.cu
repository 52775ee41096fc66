// The forward pass of the gated delta rule.

#include <cstdint>
#include <numbers>

#include "shardwright/kernels/cuda/delta/delta.h"
#include "shardwright/kernels/cuda/delta/problem.h"

namespace shardwright::cuda::delta {
namespace {

// A block saves the gates, T and the scores of one chunk.
template <DType Type>
struct PrepareChunk : Problem<Type, 5> {
  using Base = Problem<Type, 5>;
  using Base::kSide;
  using Base::MatrixRow;
  using Base::RowOf;
  using typename Base::Shared;
  using typename Base::Strip;

  explicit PrepareChunk(const KernelCall& call)
      : Base(call),
        log_decay(call.inputs[3].As<float>()),
        beta(call.inputs[4]) {}

  int64_t blocks() const { return this->Chunks(this->v.heads); }

  __device__ void operator()() const {
    const Chunk chunk =
        this->ChunkAt(static_cast<int>(BlockIndex()), this->v.heads);
    Gates<kSide>& gates = Base::SharedGates();
    MakeGates(chunk, gates);
    Strip scores;
    Strip kk;
    this->AddKeyProducts(chunk, scores, kk);
    if (ThreadIndex() < static_cast<int>(sizeof(gates) / sizeof(Quad))) {
      reinterpret_cast<Quad*>(this->SavedGates(chunk))[ThreadIndex()] =
          reinterpret_cast<const Quad*>(&gates)[ThreadIndex()];
    }
    scores.ForEach([&](float& score, int r, int c) {
      const float decay = gates.Decay(RowOf(r), Strip::Column(c));
      score *= decay;
      MatrixRow(RowOf(r))[Strip::Column(c)] =
          gates.beta[RowOf(r)] * decay * kk(r, c);
    });
    Shared::Store(scores, this->SavedScores(chunk));

    __syncthreads();
    if (ThreadIndex() < kSide) InvertColumn(ThreadIndex());
    __syncthreads();
    Strip inverse;
    inverse.ForEach([&](float& value, int r, int c) {
      const int column = Strip::Column(c);
      if (column < RowOf(r)) value = MatrixRow(column)[RowOf(r)];
      if (column == RowOf(r)) value = 1;
    });
    Shared::Store(inverse, this->SavedInverse(chunk));
  }

  __device__ void MakeGates(const Chunk& chunk, Gates<kSide>& gates) const {
    // Its power of 2 is 0, which is the decay of a sample's first token.
    constexpr float kLeastLog = -1000;
    float* logs = MatrixRow(0);
    const int i = ThreadIndex();
    if (i < kSide) logs[i] = gates.beta[i] = 0;
    if (const int64_t at = this->GateIndex(chunk, i); i < kSide && at >= 0) {
      const float log = log_decay[at] * std::numbers::log2e_v<float>;
      const bool starts =
          this->sequences.Earlier(chunk.row,
                                  (int64_t{chunk.index} * kSide) + i) == 0;
      logs[i] = starts || log < kLeastLog ? kLeastLog : log;
      gates.beta[i] = beta[at];
    }
    __syncthreads();
    if (i < kSide) {
      double total = 0;
#pragma unroll 1
      for (int j = 0; j <= i; ++j) total += logs[j];
      gates.high[i] = static_cast<float>(total);
      gates.low[i] = static_cast<float>(total - gates.high[i]);
      gates.from_start[i] = Exp2(gates.high[i]);
    }
    __syncthreads();
    if (i < kSide) gates.to_end[i] = gates.Decay(kSide - 1, i);
  }

  // By forward substitution, in fp32. The matrix is below the diagonal, and the
  // transpose of its inverse goes above it.
  static __device__ void InvertColumn(int j) {
    float* column = MatrixRow(j);
#pragma unroll 1
    for (int i = j / kWarpSize * kWarpSize; i < kSide; ++i) {
      const float* row = MatrixRow(i);
      float sum = 0;
#pragma unroll 4
      for (int l = i - 1; l > j; --l) sum += row[l] * column[l];
      if (i > j) column[i] = -(sum + row[j]);
    }
  }

  const float* log_decay;
  Floats beta;
};

// Each of its two buffers has the keys, the values and T.
constexpr int WalkTiles(DType dtype) {
  return 1 + (2 * (KeyTilesOf(dtype) + 2));
}

// A block walks the chunks of one head for one tile of the values, and saves
// their states and writes. The elements of a value do not affect each other. So
// a warp keeps 16 rows of the transposed state in registers, and waits for no
// other warp's results.
template <DType Type>
struct WalkStates : Problem<Type, WalkTiles(Type)> {
  using Base = Problem<Type, WalkTiles(Type)>;
  using Base::kKeyTiles;
  using Base::layout;
  using typename Base::Shared;
  using typename Base::Strip;

  explicit WalkStates(const KernelCall& call) : Base(call) {}

  int64_t blocks() const {
    return this->sequences.batch * this->v.heads * layout.value_tiles;
  }

  static __device__ Shared In(int buffer, int tile) {
    return Shared(1 + (buffer * (kKeyTiles + 2)) + tile);
  }

  __device__ void operator()() const {
    const int head = static_cast<int>(BlockIndex()) / layout.value_tiles;
    const int value_tile = static_cast<int>(BlockIndex()) % layout.value_tiles;
    Chunk loaded = {head / this->v.heads, head % this->v.heads, 0};
    Chunk visited = loaded;
    Strip state[kKeyTiles];
    flash::Buffered<2>(
        layout.chunks,
        [&](int buffer) {
          this->ForEachKeyTile([&](int t) {
            In(buffer, t).Load(this->k.At(this->KeysOf(loaded), t));
          });
          In(buffer, kKeyTiles).Load(this->v.At(loaded, value_tile));
          In(buffer, kKeyTiles + 1).Load(this->SavedInverse(loaded));
          this->LoadGates(loaded, buffer);
          ++loaded.index;
        },
        [&](int buffer) {
          Visit(visited, value_tile, buffer, state);
          ++visited.index;
        });
  }

  __device__ void Visit(const Chunk& chunk, int value_tile, int buffer,
                        Strip (&state)[kKeyTiles]) const {
    const auto& gates = Base::SharedGates(buffer);
    Strip errors;
    this->ForEachKeyTile([&](int t) {
      Shared::Store(state[t],
                    this->SavedState(chunk, Pass::kForward, value_tile, t));
      In(buffer, t).AddDots(state[t], errors);
    });
    Strip values = In(buffer, kKeyTiles).OwnColumns();
    errors.ForEach([&](float& error, int r, int c) {
      const int token = Strip::Column(c);
      error = gates.beta[token] *
              (values(r, c) - (gates.from_start[token] * error));
    });
    Strip writes;
    In(buffer, kKeyTiles + 1).AddDots(errors, writes);
    Shared::Store(writes, this->SavedWrites(chunk, Pass::kForward, value_tile));
    writes.ForEach([&](float& value, int /*r*/, int c) {
      value *= gates.to_end[Strip::Column(c)];
    });
    this->ForEachKeyTile([&](int t) {
      state[t].ForEach(
          [&](float& value, int /*r*/, int /*c*/) { value *= gates.whole(); });
      In(buffer, t).AddProduct(writes, state[t]);
    });
  }
};

// A block writes one tile of the result.
template <DType Type>
struct ReadStates : Problem<Type, 3> {
  using Base = Problem<Type, 3>;
  using Base::layout;
  using typename Base::Shared;
  using typename Base::Strip;

  explicit ReadStates(const KernelCall& call)
      : Base(call), out(call.outputs[0]) {}

  int64_t blocks() const {
    return this->Chunks(this->v.heads) * layout.value_tiles;
  }

  __device__ void operator()() const {
    const auto block = static_cast<int>(BlockIndex());
    const Chunk chunk = this->ChunkAt(block / layout.value_tiles, out.heads);
    const int value_tile = block % layout.value_tiles;
    const Shared left(1);
    const Shared right(2);
    this->LoadGates(chunk);
    Strip results;
#pragma unroll 1
    for (int t = 0; t < layout.key_tiles; ++t) {
      LoadAndWait([&] {
        left.Load(this->q.At(this->KeysOf(chunk), t));
        right.Load(this->SavedState(chunk, Pass::kForward, value_tile, t));
      });
      right.AddDots(left.OwnRows(), results);
    }
    results.ForEach([&](float& value, int r, int /*c*/) {
      value *= Base::SharedGates().from_start[Base::RowOf(r)];
    });
    LoadAndWait([&] {
      left.Load(this->SavedScores(chunk));
      right.Load(this->SavedWrites(chunk, Pass::kForward, value_tile));
    });
    right.AddDots(left.OwnRows(), results);
    Shared::Store(results, out.At(chunk, value_tile));
  }

  Heads<Type> out;
};

}  // namespace

Bound BindStates(const KernelCall& call) {
  return InSequence(
      {BindForType<PrepareChunk>(call), BindForType<WalkStates>(call)});
}

Bound BindForward(const KernelCall& call) {
  return InSequence({BindStates(call), BindForType<ReadStates>(call)});
}

}  // namespace shardwright::cuda::delta
