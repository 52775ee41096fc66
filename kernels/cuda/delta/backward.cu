// The backward pass of the gated delta rule. It makes the forward pass's
// records again. dS is the gradient of the state after a chunk, and X = T^T dU
// that of the matrix which T multiplies.

#include <cstdint>

#include "shardwright/kernels/cuda/block.h"
#include "shardwright/kernels/cuda/delta/delta.h"
#include "shardwright/kernels/cuda/delta/problem.h"

namespace shardwright::cuda::delta {
namespace {

// It has the keys, the queries, the scores, T and dO.
constexpr int WalkBackTiles(DType dtype) { return 4 + (2 * KeyTilesOf(dtype)); }

// The mirror of WalkStates, which saves dS and X.
template <DType Type>
struct WalkGradients : Problem<Type, WalkBackTiles(Type)> {
  using Base = Problem<Type, WalkBackTiles(Type)>;
  using Base::kKeyTiles;
  using Base::layout;
  using typename Base::Shared;
  using typename Base::Strip;

  enum : uint8_t { kScores = 1, kInverse, kDouts, kKeys };
  static constexpr int kQueries = kKeys + kKeyTiles;

  explicit WalkGradients(const KernelCall& call)
      : Base(call), dout(call.inputs[5]) {}

  int64_t blocks() const {
    return this->sequences.batch * dout.heads * layout.value_tiles;
  }

  __device__ void operator()() const {
    const int head = static_cast<int>(BlockIndex()) / layout.value_tiles;
    const int value_tile = static_cast<int>(BlockIndex()) % layout.value_tiles;
    Strip dstate[kKeyTiles];
#pragma unroll 1
    for (int index = layout.chunks - 1; index >= 0; --index) {
      const Chunk chunk = {head / dout.heads, head % dout.heads, index};
      LoadAndWait([&] {
        this->ForEachKeyTile([&](int t) {
          Shared(kKeys + t).Load(this->k.At(this->KeysOf(chunk), t));
          Shared(kQueries + t).Load(this->q.At(this->KeysOf(chunk), t));
        });
        Shared(kScores).Load(this->SavedScores(chunk));
        Shared(kInverse).Load(this->SavedInverse(chunk));
        Shared(kDouts).Load(dout.At(chunk, value_tile));
        this->LoadGates(chunk);
      });
      Visit(chunk, value_tile, dstate);
    }
  }

  __device__ void Visit(const Chunk& chunk, int value_tile,
                        Strip (&dstate)[kKeyTiles]) const {
    const auto& gates = Base::SharedGates();
    Strip dwrites;
    this->ForEachKeyTile([&](int t) {
      Shared::Store(dstate[t],
                    this->SavedState(chunk, Pass::kBackward, value_tile, t));
      Shared(kKeys + t).AddDots(dstate[t], dwrites);
    });
    dwrites.ForEach([&](float& value, int /*r*/, int c) {
      value *= gates.to_end[Strip::Column(c)];
    });
    Strip douts = Shared(kDouts).OwnColumns();
    Shared(kScores).AddProduct(douts, dwrites);
    Strip x;
    Shared(kInverse).AddProduct(dwrites, x);
    Shared::Store(x, this->SavedWrites(chunk, Pass::kBackward, value_tile));
    x.ForEach([&](float& value, int r, int c) {
      const int token = Strip::Column(c);
      value *= -gates.beta[token] * gates.from_start[token];
      douts(r, c) *= gates.from_start[token];
    });
    this->ForEachKeyTile([&](int t) {
      dstate[t].ForEach(
          [&](float& value, int /*r*/, int /*c*/) { value *= gates.whole(); });
      Shared(kQueries + t).AddProduct(douts, dstate[t]);
      Shared(kKeys + t).AddProduct(x, dstate[t]);
    });
  }

  Heads<Type> dout;
};

// A sum for each of a lane's two rows of a strip, over the lane's own columns.
struct RowSums {
  template <typename Strip>
  __device__ void AddProducts(Strip a, Strip b) {
    a.ForEach([&](float value, int r, int c) { at[r] += value * b(r, c); });
  }
  // The sum over all the columns. Every lane must call it.
  __device__ float Total(int r) const { return WarpReduce<Add>(at[r], 1, 4); }

  float at[2] = {};
};

// A block writes dv and the gates' gradients for one chunk. In the chunk's
// record it leaves the gradients of Q K^T and K K^T.
template <DType Type>
struct GateGradients : Problem<Type, 9> {
  using Base = Problem<Type, 9>;
  using Base::kSide;
  using Base::layout;
  using Base::MatrixRow;
  using Base::RowOf;
  using typename Base::Shared;
  using typename Base::Strip;

  enum : uint8_t {
    kQueries = 1,
    kKeys,
    kState,
    kDstate,
    kDouts,
    kValues,
    kWrites,
    kX
  };

  struct Totals {
    Strip dqk;            // dO U^T
    Strip xu;             // X U^T
    RowSums query_reads;  // dO . Q S
    RowSums key_reads;    // X . K S
    RowSums written;      // U . K dS
    RowSums carried;      // S . dS, by element of a value.
    RowSums errors;       // X . V, less what the chunk's own writes predict.
  };

  explicit GateGradients(const KernelCall& call)
      : Base(call),
        dout(call.inputs[5]),
        dv(call.outputs[2]),
        dlog_decay(call.outputs[3].As<float>()),
        dbeta(call.outputs[4]) {}

  int64_t blocks() const { return this->Chunks(dv.heads); }

  __device__ void operator()() const {
    const Chunk chunk = this->ChunkAt(static_cast<int>(BlockIndex()), dv.heads);
    this->LoadGates(chunk);
    Totals totals;
#pragma unroll 1
    for (int tile = 0; tile < layout.value_tiles; ++tile) {
      VisitValues(chunk, tile, totals);
#pragma unroll 1
      for (int t = 0; t < layout.key_tiles; ++t)
        VisitStates(chunk, tile, t, totals);
    }
    VisitPairs(chunk, totals);
    VisitRows(chunk, totals);
    SumPaths(chunk);
  }

  __device__ void VisitValues(const Chunk& chunk, int tile,
                              Totals& totals) const {
    LoadAndWait([&] {
      Shared(kDouts).Load(dout.At(chunk, tile));
      Shared(kValues).Load(this->v.At(chunk, tile));
      Shared(kWrites).Load(this->SavedWrites(chunk, Pass::kForward, tile));
      Shared(kX).Load(this->SavedWrites(chunk, Pass::kBackward, tile));
    });
    Shared(kWrites).AddProduct(Shared(kDouts).OwnRows(), totals.dqk);
    Strip x = Shared(kX).OwnColumns();
    Shared(kWrites).AddProduct(x, totals.xu);
    totals.errors.AddProducts(x, Shared(kValues).OwnRows());
    x.ForEach([&](float& value, int r, int /*c*/) {
      value *= Base::SharedGates().beta[RowOf(r)];
    });
    Shared::Store(x, dv.At(chunk, tile));
  }

  __device__ void VisitStates(const Chunk& chunk, int tile, int t,
                              Totals& totals) const {
    LoadAndWait([&] {
      Shared(kQueries).Load(this->q.At(this->KeysOf(chunk), t));
      Shared(kKeys).Load(this->k.At(this->KeysOf(chunk), t));
      Shared(kState).Load(this->SavedState(chunk, Pass::kForward, tile, t));
      Shared(kDstate).Load(this->SavedState(chunk, Pass::kBackward, tile, t));
    });
    const auto read = [](int left, int state) {
      Strip product;
      Shared(state).AddDots(Shared(left).OwnRows(), product);
      return product;
    };
    totals.query_reads.AddProducts(read(kQueries, kState),
                                   Shared(kDouts).OwnRows());
    totals.key_reads.AddProducts(read(kKeys, kState), Shared(kX).OwnColumns());
    totals.written.AddProducts(read(kKeys, kDstate),
                               Shared(kWrites).OwnColumns());
    totals.carried.AddProducts(Shared(kState).OwnRows(),
                               Shared(kDstate).OwnRows());
  }

  // Leaves the gradient of log(D) in the fp32 matrix.
  __device__ void VisitPairs(const Chunk& chunk, Totals& totals) const {
    const auto& gates = Base::SharedGates();
    Strip qk;
    Strip kk;
    this->AddKeyProducts(chunk, qk, kk);
    totals.dqk.ForEach([&](float& dqk, int r, int c) {
      const int column = Strip::Column(c);
      const float decay = gates.Decay(RowOf(r), column);
      const float xu = column < RowOf(r) ? totals.xu(r, c) * decay : 0;
      const float dkk = -gates.beta[RowOf(r)] * xu;
      dqk *= decay;
      totals.errors.at[r] -= xu * kk(r, c);
      totals.xu(r, c) = dkk;
      MatrixRow(RowOf(r))[column] = (dqk * qk(r, c)) + (dkk * kk(r, c));
    });
    Shared::Store(totals.dqk, this->SavedScores(chunk));
    Shared::Store(totals.xu, this->SavedInverse(chunk));
  }

  // The gradients of log(to_end), and the parts of that of log(whole).
  static __device__ float* Written() { return Base::FloatsAt(kDouts); }
  static __device__ float* Carried() { return Written() + kSide; }

  // Writes dbeta. The gradient of log(from_start) goes to the end of each row
  // of the fp32 matrix.
  __device__ void VisitRows(const Chunk& chunk, const Totals& totals) const {
    const auto& gates = Base::SharedGates();
#pragma unroll
    for (int r = 0; r < Strip::kLaneRows; ++r) {
      const int i = RowOf(r);
      const float query_reads = totals.query_reads.Total(r);
      const float key_reads = totals.key_reads.Total(r);
      const float errors = totals.errors.Total(r);
      const float written = totals.written.Total(r);
      const float carried = totals.carried.Total(r);
      if (Lane() % 4 != 0) continue;
      MatrixRow(i)[kSide] =
          gates.from_start[i] * (query_reads - (gates.beta[i] * key_reads));
      Written()[i] = gates.to_end[i] * written;
      Carried()[i] = gates.whole() * carried;
      if (const int64_t at = this->GateIndex(chunk, i); at >= 0)
        dbeta.Set(at, errors - (gates.from_start[i] * key_reads));
    }
  }

  // Token t's decay is part of every path from before t to t or beyond. Summing
  // just those paths avoids differences of large sums, which would cancel.
  __device__ void SumPaths(const Chunk& chunk) const {
    const int t = ThreadIndex();
    __syncthreads();
    if (t < kSide) {
      float* row = MatrixRow(t);
      float paths = row[kSide];
#pragma unroll 1
      for (int j = 0; j <= t; ++j) {
        const float next = row[j];
        row[j] = paths;
        paths += next;
      }
    }
    __syncthreads();
    const int64_t at = this->GateIndex(chunk, t);
    if (t >= kSide || at < 0) return;
    float sum = 0;
#pragma unroll 4
    for (int i = 0; i < kSide; ++i)
      sum += Carried()[i] + (i < t ? Written()[i] : MatrixRow(i)[t]);
    dlog_decay[at] = sum;
  }

  Heads<Type> dout, dv;
  float* dlog_decay;
  Floats dbeta;
};

// A block writes one tile of dq and of dk, summed over the heads that share the
// key head.
template <DType Type>
struct KeyGradients : Problem<Type, 8> {
  using Base = Problem<Type, 8>;
  using Base::layout;
  using typename Base::Shared;
  using typename Base::Strip;

  enum : uint8_t { kQueries = 1, kKeys, kDouts, kWrites, kX, kState, kDstate };

  explicit KeyGradients(const KernelCall& call)
      : Base(call),
        dout(call.inputs[5]),
        dq(call.outputs[0]),
        dk(call.outputs[1]) {}

  int64_t blocks() const { return this->Chunks(dk.heads) * layout.key_tiles; }

  __device__ void operator()() const {
    const auto block = static_cast<int>(BlockIndex());
    const Chunk own = this->ChunkAt(block / layout.key_tiles, dk.heads);
    const int t = block % layout.key_tiles;
    Shared(kQueries).Load(this->q.At(own, t));
    Shared(kKeys).Load(this->k.At(own, t));
    Strip dqueries;
    Strip dkeys;
    const int group = dout.heads / dk.heads;
#pragma unroll 1
    for (int head = own.head * group; head < (own.head + 1) * group; ++head) {
      const Chunk chunk = {own.row, head, own.index};
      AddWithinChunk(chunk, dqueries, dkeys);
#pragma unroll 1
      for (int tile = 0; tile < layout.value_tiles; ++tile)
        AddThroughStates(chunk, tile, t, dqueries, dkeys);
    }
    Shared::Store(dqueries, dq.At(own, t));
    Shared::Store(dkeys, dk.At(own, t));
  }

  __device__ void AddWithinChunk(const Chunk& chunk, Strip& dqueries,
                                 Strip& dkeys) const {
    const Shared dqk(kState);
    const Shared dkk(kDstate);
    LoadAndWait([&] {
      dqk.Load(this->SavedScores(chunk));
      dkk.Load(this->SavedInverse(chunk));
      this->LoadGates(chunk);
    });
    Shared(kKeys).AddProduct(dqk.OwnRows(), dqueries);
    Shared(kQueries).AddProduct(dqk.OwnColumns(), dkeys);
    Strip both = dkk.OwnRows();
    Strip mirrored = dkk.OwnColumns();
    both.ForEach([&](float& value, int r, int c) { value += mirrored(r, c); });
    Shared(kKeys).AddProduct(both, dkeys);
  }

  __device__ void AddThroughStates(const Chunk& chunk, int tile, int t,
                                   Strip& dqueries, Strip& dkeys) const {
    LoadAndWait([&] {
      Shared(kDouts).Load(dout.At(chunk, tile));
      Shared(kWrites).Load(this->SavedWrites(chunk, Pass::kForward, tile));
      Shared(kX).Load(this->SavedWrites(chunk, Pass::kBackward, tile));
      Shared(kState).Load(this->SavedState(chunk, Pass::kForward, tile, t));
      Shared(kDstate).Load(this->SavedState(chunk, Pass::kBackward, tile, t));
    });
    const auto& gates = Base::SharedGates();
    const auto scaled = [](Strip strip, const auto& factor) {
      strip.ForEach([&](float& value, int r, int /*c*/) {
        value *= factor(Base::RowOf(r));
      });
      return strip;
    };
    const auto from_start = [&](int i) { return gates.from_start[i]; };
    const auto erase = [&](int i) { return -gates.beta[i] * from_start(i); };
    const auto to_end = [&](int i) { return gates.to_end[i]; };
    Shared(kState).AddProduct(scaled(Shared(kDouts).OwnRows(), from_start),
                              dqueries);
    Shared(kState).AddProduct(scaled(Shared(kX).OwnColumns(), erase), dkeys);
    Shared(kDstate).AddProduct(scaled(Shared(kWrites).OwnColumns(), to_end),
                               dkeys);
  }

  Heads<Type> dout, dq, dk;
};

}  // namespace

Bound BindBackward(const KernelCall& call) {
  return InSequence({BindStates(call), BindForType<WalkGradients>(call),
                     BindForType<GateGradients>(call),
                     BindForType<KeyGradients>(call)});
}

}  // namespace shardwright::cuda::delta
