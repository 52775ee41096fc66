// The backward pass of flash attention.
//
// With p = exp(score - lse) and delta = out . dout for each query, the gradient
// of a score is p * (f * dout . v - delta), where f is dropout's factor. A cap
// multiplies that by its slope.
//
// Some blocks own keys and write dk and dv, and the others own queries and
// write dq. Both compute the scores, which makes seven products where atomic
// sums would need five. In return, the order of every sum is fixed.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "shardwright/kernels/catalog/attention_workspace.h"
#include "shardwright/kernels/cuda/block.h"
#include "shardwright/kernels/cuda/flash/dropout.h"
#include "shardwright/kernels/cuda/flash/flash.h"
#include "shardwright/kernels/cuda/flash/problem.h"

namespace shardwright::cuda::flash {
namespace {

using catalog::kReachQueries;

// What the blocks need to know of one query of one head. All zeros stand for a
// query that sees nothing.
struct alignas(16) QueryState {
  float lse;  // In base 2.
  float delta;
  int key_count;  // Of its KeySpan.
};
static_assert(sizeof(QueryState) == catalog::kQueryStateBytes);

struct GradientProblem : Problem {
  GradientProblem(const KernelCall& call, const uint8_t* skipped)
      : Problem(call, skipped),
        dout(HeadsBuffer(call.inputs[5])),
        dq(Qkv::Gradients(call).q),
        dk(Qkv::Gradients(call).k),
        dv(Qkv::Gradients(call).v),
        states(reinterpret_cast<QueryState*>(call.workspace.data())),
        reaches(reinterpret_cast<int32_t*>(states +
                                           call.inputs[4].type.elements())) {}

  __device__ QueryState* States(int row, int head) const {
    return states + (q.Index(row, head) * q.length);
  }
  // For every kReachQueries queries of a row, the earliest key that they see.
  __device__ int32_t* Reaches(int row) const {
    return reaches + (int64_t{row} * q.Tiles(kReachQueries));
  }

  Heads dout;
  Heads dq;
  Heads dk;
  Heads dv;
  QueryState* states;
  int32_t* reaches;
};

// Writes the states and the reaches. A block has kReachQueries queries of one
// head, and eight neighbouring lanes share each.
Bound BindPreparation(const KernelCall& call, const GradientProblem& p) {
  constexpr int kSharers = kMaxBlockThreads / kReachQueries;
  static_assert(kReachQueries == kWarpSize);
  const Floats out(call.inputs[3]);
  const float* lse = call.inputs[4].As<float>();
  const Floats dout(call.inputs[5]);
  return BindGrid(*call.stream, {p.q.Tasks(kReachQueries)}, [=] __device__() {
    const auto [row, head, tile] =
        p.q.TaskAt(static_cast<int>(BlockIndex()), kReachQueries);
    if (head == 0 && Warp() == 0) {
      const KeySpan span = p.KeysOf(row, (tile * kReachQueries) + Lane());
      const int reach = __reduce_min_sync(
          kAllLanes, span.count > 0 ? span.first() : INT32_MAX);
      if (Lane() == 0) p.Reaches(row)[tile] = reach;
    }
    const int query = (tile * kReachQueries) + (ThreadIndex() / kSharers);
    const int key_count = p.KeysOf(row, query).count;
    const int64_t begin = p.dout.Rows(row, head, query).data - p.dout.data;
    float delta = 0;
    for (int column = ThreadIndex() % kSharers * kPack;
         key_count > 0 && column < p.q.size; column += kSharers * kPack) {
      const int count = Remaining(column, p.q.size, kPack);
      delta += Total(out.Load(begin + column, count) *
                     dout.Load(begin + column, count));
    }
    delta = WarpReduce<Add>(delta, 1, kSharers);
    if (ThreadIndex() % kSharers != 0 || query >= p.q.length) return;
    const float own_lse =
        key_count > 0 ? lse[(p.q.Index(row, head) * p.q.length) + query] : 0;
    p.States(row, head)[query] = {own_lse * std::numbers::log2e_v<float>, delta,
                                  key_count};
  });
}

template <DType Type, int Width>
struct Backward : GradientProblem {
  static constexpr Tiling kTiling = BackwardTiling(Width);
  static constexpr int kStrips = kTiling.strips;
  static constexpr int kRows = kTiling.streamed_rows;
  static constexpr int kWarpRows = kTiling.warp_rows();
  static constexpr int kOwnedRows = kTiling.owned_rows();
  // The widest dk and dv that fit in registers together. Wider heads have a
  // block for each part, or if they are split, a warp.
  static constexpr int kKeyColumns = std::min(Width, 128);
  static constexpr int kSplits = kTiling.splits;
  static constexpr int kParts = Width / kKeyColumns / kSplits;
  // The warps of a split head meet, so they must all skip the same tiles.
  static_assert(kSplits == 1 || (kSplits == kWarps && kParts == 1));
  static constexpr int kExchange = kTiling.tile_bytes() / 4;
  static constexpr int kNextExchange = kExchange + kTiling.exchange_floats();
  using Part = WarpPart<Width, kStrips, kSplits>;
  using Scores = WarpMatrix<kStrips, kRows>;
  using Shared = Tile<Type, Width>;

  explicit Backward(const GradientProblem& problem)
      : GradientProblem(problem) {}

  __host__ __device__ int64_t key_blocks() const {
    return kParts * k.Tasks(kOwnedRows);
  }
  int64_t blocks() const { return key_blocks() + q.Tasks(kOwnedRows); }

  // The keys' blocks have the most work, so they start first, and those of the
  // queries fill the gaps.
  __device__ void operator()() const {
    const auto index = static_cast<int>(BlockIndex());
    if (index < key_blocks()) {
      KeyGradients(k.TaskAt(index / kParts, kOwnedRows),
                   (index % kParts * kKeyColumns) + Part::column());
    } else {
      QueryGradients(index - static_cast<int>(key_blocks()));
    }
  }

  __device__ void QueryGradients(int index) const {
    const KeySweep<Width, kStrips, kRows, kSplits> sweep(*this, index);
    if (sweep.idle()) return;
    const Shared queries;
    const Shared douts = queries.From(kOwnedRows);
    queries.template Load<kOwnedRows>(
        q.Rows(sweep.row(), sweep.head(), sweep.block_query()));
    douts.template Load<kOwnedRows>(
        dout.Rows(sweep.row(), sweep.head(), sweep.block_query()));
    QueryState own[Scores::kLaneRows] = {};
#pragma unroll
    for (int r = 0; r < Scores::kLaneRows; ++r) {
      if (!sweep.Computes(r)) continue;
      own[r] = States(sweep.row(),
                      sweep.head())[sweep.warp_query() + Scores::Row(r)];
    }

    WarpMatrix<kStrips, Part::kColumns> results;
    sweep.Run(douts.From(kOwnedRows), [&](const Shared& keys,
                                          const Shared& values, int key) {
      Kept<kStrips, kRows> kept;
      if (mask.drops()) {
        kept = Kept<kStrips, kRows>::ByQuery(
            mask, q.Index(sweep.row(), sweep.head()), sweep.warp_query(), key);
      }
      Scores scores = Part::template Dot<kRows>(queries, keys, kExchange);
      Cap(scores);
      Scores slopes = Part::template Dot<kRows>(douts, values, kNextExchange);
      sweep.Mask(scores, key);
      if (mask.drops()) kept.Apply(slopes, mask.gain());
      slopes.ForEach([&](float& slope, int r, int c) {
        slope = Probability(scores(r, c), own[r]) * (slope - own[r].delta);
      });
      if (capped()) {
        slopes.ForEach([&](float& slope, int r, int c) {
          slope *= CapSlope(scores(r, c));
        });
      }
      keys.From(0, Part::column()).Accumulate(slopes, results);
    });
    results.ForEach(
        [&](float& value, int /*r*/, int /*c*/) { value *= scale; });
    sweep.Store(queries, results, dq);
  }

  // Writes kKeyColumns columns from `column` on, summed over the query heads
  // that share the task's key head.
  __device__ void KeyGradients(const Task& task, int column) const {
    const int block_key = task.tile * kOwnedRows;
    const int warp_key = block_key + Part::row();
    const int begin = causal ? block_key : 0;
    const int end = QueriesEnd(task.row, begin, block_key + kOwnedRows - 1);
    if (end <= begin) return;
    const Shared keys;
    const Shared values = keys.From(kOwnedRows);
    const Shared buffers = values.From(kOwnedRows);
    keys.template Load<kOwnedRows>(k.Rows(task.row, task.head, block_key));
    values.template Load<kOwnedRows>(v.Rows(task.row, task.head, block_key));

    WarpMatrix<kStrips, kKeyColumns> key_results;
    WarpMatrix<kStrips, kKeyColumns> value_results;
    const auto visit = [&](const Shared& queries, int head, int query) {
      const Overlap overlap = OverlapOf(queries, query, warp_key);
      if (!overlap.some) return;
      const Shared douts = queries.From(kRows);
      Kept<kStrips, kRows> kept;
      if (mask.drops()) {
        kept = Kept<kStrips, kRows>::ByKey(mask, q.Index(task.row, head), query,
                                           warp_key);
      }
      Scores p = Part::template Dot<kRows>(keys, queries, kExchange);
      Cap(p);
      Scores slopes = Part::template Dot<kRows>(values, douts, kNextExchange);
      if (!overlap.all) {
        p.ForEach([&](float& score, int r, int c) {
          const KeySpan span = SpanAt(queries, query, Scores::Column(c));
          if (!span.Has(warp_key + Scores::Row(r))) score = -INFINITY;
        });
      }
      if (mask.drops()) kept.Apply(slopes, mask.gain());
      if (capped()) {
        Differentiate</*Capped=*/true>(queries, p, slopes);
      } else {
        Differentiate</*Capped=*/false>(queries, p, slopes);
      }
      queries.From(0, column).Accumulate(slopes, key_results);
      if (mask.drops()) kept.Apply(p);
      douts.From(0, column).Accumulate(p, value_results);
    };

    struct Cursor {
      int head;
      int query;
    };
    const auto advance = [&](Cursor& at) {
      at.query += kRows;
      if (at.query >= end) at = {at.head + 1, begin};
    };
    Cursor loaded = {task.head * group, begin};
    Cursor visited = loaded;
    Buffered<BuffersOf(kSplits)>(
        group * ((end - begin + kRows - 1) / kRows),
        [&](int buffer) {
          LoadQueries(buffers.From(2 * buffer * kRows), task.row, loaded.head,
                      loaded.query);
          advance(loaded);
        },
        [&](int buffer) {
          visit(buffers.From(2 * buffer * kRows), visited.head, visited.query);
          advance(visited);
        });

    key_results.ForEach(
        [&](float& value, int /*r*/, int /*c*/) { value *= scale; });
    value_results.ForEach(
        [&](float& value, int /*r*/, int /*c*/) { value *= mask.gain(); });
    const auto wanted = [&](int i) { return Computes(task.row, warp_key + i); };
    keys.From(Part::row(), Part::column())
        .Store(key_results, dk.Rows(task.row, task.head, warp_key, column),
               wanted);
    values.From(Part::row(), Part::column())
        .Store(value_results, dv.Rows(task.row, task.head, warp_key, column),
               wanted);
  }

  // For a tile of queries, turns scores into probabilities, and the gradients
  // of those into the gradients of the scores.
  template <bool Capped>
  __device__ void Differentiate(const Shared& queries, Scores& p,
                                Scores& slopes) const {
    slopes.ForEach([&](float& slope, int r, int c) {
      const QueryState& state = StateAt(queries, Scores::Column(c));
      slope -= state.delta;
      if constexpr (Capped) slope *= CapSlope(p(r, c));
      p(r, c) = Probability(p(r, c), state);
      slope *= p(r, c);
    });
  }

  __device__ float Probability(float score, const QueryState& state) const {
    return Exp2((score * scale_log2) - state.lse);
  }

  // No query from the result on sees `last_key` or an earlier one. It looks at
  // those from `begin` on, and gives 0 if none of them does.
  __device__ int QueriesEnd(int row, int begin, int last_key) const {
    int end = 0;
    for (int i = (begin / kReachQueries) + Lane(); i < q.Tiles(kReachQueries);
         i += kWarpSize) {
      if (Reaches(row)[i] <= last_key) end = (i + 1) * kReachQueries;
    }
    return std::min(__reduce_max_sync(kAllLanes, end), q.length);
  }

  // Fills a tile of queries, with each one's state in its spare bytes, and the
  // tile of dout behind it.
  __device__ void LoadQueries(const Shared& to, int row, int head,
                              int query) const {
    to.template Load<kRows>(q.Rows(row, head, query));
    to.From(kRows).template Load<kRows>(dout.Rows(row, head, query));
    if (const int i = ThreadIndex(); i < kRows) {
      CopyAsync(to.Spare(i), States(row, head) + query + i,
                query + i < q.length);
    }
  }

  // Of row i of such a tile, which begins with `query`.
  static __device__ const QueryState& StateAt(const Shared& queries, int i) {
    return *static_cast<const QueryState*>(queries.Spare(i));
  }
  __device__ KeySpan SpanAt(const Shared& queries, int query, int i) const {
    return {LastKey(query + i), StateAt(queries, i).key_count};
  }

  // Whether some of a tile's queries see some of a warp's keys, and whether all
  // see all.
  struct Overlap {
    bool some;
    bool all;
  };
  __device__ Overlap OverlapOf(const Shared& queries, int query,
                               int warp_key) const {
    const int last_key = warp_key + kWarpRows - 1;
    bool some = false;
    bool all = true;
#pragma unroll
    for (int i = 0; i < kRows; i += kWarpSize) {
      const KeySpan span = SpanAt(queries, query, (i + Lane()) % kRows);
      some |=
          span.count > 0 && span.first() <= last_key && span.last >= warp_key;
      all &= span.first() <= warp_key && span.last >= last_key;
    }
    return {__ballot_sync(kAllLanes, some) != 0,
            __ballot_sync(kAllLanes, all) == kAllLanes};
  }
};

}  // namespace

Bound BindBackward(const KernelCall& call, const uint8_t* skipped) {
  const GradientProblem problem(call, skipped);
  return InSequence(
      {BindPreparation(call, problem), BindForHeads<Backward>(call, problem)});
}

}  // namespace shardwright::cuda::flash
