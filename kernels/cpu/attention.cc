// Attention a tile of queries by a tile of keys at a time (Dao et al.,
// "FlashAttention"). The softmax and all sums are fp32. So are the products'
// operands, unless a bf16 call asks for the kernel `flash` and the processor
// has bf16 dot products. Then the probabilities and the scores' gradients are
// rounded to bf16, as they are on tensor cores.

#include "shardwright/kernels/catalog/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "shardwright/base/status.h"
#include "shardwright/kernels/attention_mask.h"
#include "shardwright/kernels/attention_scores.h"
#include "shardwright/kernels/cpu/attention_tiles.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/processor.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/cpu/simd/row_loops.h"
#include "shardwright/kernels/cpu/simd/tile_loops.h"

namespace shardwright::cpu {
namespace {

using Tile = TileLoops::Tile;

// Queries or keys in a tile.
constexpr int64_t kSide = 64;

using PerQuery = std::array<float, kSide>;

// Some positions of one head.
struct Range {
  int64_t head = 0;
  int64_t start = 0;
  int64_t count = 0;
};

// A tensor [batch, length, heads, size].
struct Heads {
  explicit Heads(const Buffer& buffer) : Heads(HeadsBuffer(buffer)) {}
  explicit Heads(const HeadsBuffer& buffer)
      : data(FloatsOf(buffer)),
        stride(buffer.stride),
        length(buffer.type.dim(1)),
        heads(buffer.type.dim(2)),
        size(buffer.type.dim(3)) {}

  // One head's rows from position `start` on. Heads are numbered through the
  // whole batch.
  Rows From(int64_t head, int64_t start) const {
    const Rows all{data, stride};
    return all.From((head / heads * length) + start, head % heads * size);
  }

  AttentionTiles::Source operator[](const Range& range) const {
    return {From(range.head, range.start), range.count, size};
  }

  // The tile that follows a range, which may be empty.
  avx512::Upcoming After(const Range& range) const {
    const int64_t start = range.start + range.count;
    if (start == length) return {};
    return {From(range.head, start), std::min(kSide, length - start), size};
  }

  Floats data;
  int64_t stride;
  int64_t length;
  int64_t heads;
  int64_t size;
};

// A tile of queries. The first keys that they see lie from `earliest` to
// `latest`.
struct QueryTile : Range {
  int64_t earliest = 0;
  int64_t latest = 0;
};

// Writes the tile's rows to the range, row i times scale(i).
template <typename Scale>
void Unpack(Tile tile, const Heads& to, const Range& range, Scale scale) {
  const Rows rows = to.From(range.head, range.start);
  const auto affine = ElementLoops::Get().affine;
  for (int64_t i = 0; i < range.count; ++i) {
    affine(tile.data + (i * tile.columns), scale(i), 0, rows[i], to.size);
  }
}

// What both directions know.
struct Problem {
  explicit Problem(const KernelCall& call)
      : q(Qkv::Operands(call).q),
        k(Qkv::Operands(call).k),
        v(Qkv::Operands(call).v),
        heads(call.inputs[0].type.dim(0) * q.heads),
        group(q.heads / k.heads),
        causal(call.attributes.Bool("causal")),
        mask(call),
        scoring(call),
        soft_cap(ElementLoops::Get().WithConstantsOf("soft_cap")),
        scale(FloatAttribute(call, "scale")),
        tiles(CeilDiv(q.length, kSide)),
        pairs(q.data.dtype() == DType::kBF16 &&
              call.attributes.String("kernel") == catalog::kFlash &&
              HasBf16Dots()),
        workspace(reinterpret_cast<float*>(call.workspace.data())) {}

  // The floats in so many tiles of positions by head size, and of scores.
  // Dropout's factors take one more of those.
  int64_t TileFloats(int64_t of_queries, int64_t of_keys,
                     int64_t of_scores) const {
    const int64_t queries = AttentionTiles::Padded(std::min(kSide, q.length));
    const int64_t keys = AttentionTiles::Padded(std::min(kSide, k.length));
    const int64_t size = AttentionTiles::Padded(q.size);
    return (((of_queries * queries) + (of_keys * keys)) * size) +
           ((of_scores + (mask.drops() ? 1 : 0)) * queries * keys);
  }

  // `share` is the floats that each thread has.
  AttentionTiles TilesOf(int thread, int64_t share) const {
    return {workspace + (thread * share), pairs};
  }

  // The tiles of queries, numbered through all heads. A head's last comes
  // first, because under a causal mask it takes longest.
  QueryTile Queries(int64_t index) const {
    const int64_t start = (tiles - 1 - (index % tiles)) * kSide;
    QueryTile tile{{index / tiles, start, std::min(kSide, q.length - start)}};
    if (!mask.hides()) return tile;
    const int64_t row = tile.head / q.heads;
    tile.earliest = start;
    for (int64_t i = 0; i < tile.count; ++i) {
      const int64_t first = mask.FirstKey(row, start + i);
      tile.earliest = std::min(tile.earliest, first);
      tile.latest = std::max(tile.latest, first);
    }
    return tile;
  }

  // Calls body(keys, visible) for each tile of keys from `begin` to `end` that
  // any of the queries sees. The first may be cut short at its start, which
  // spares short samples most of the tile before their own.
  template <typename Body>
  void ForEachKeyTile(const QueryTile& queries, int64_t begin, int64_t end,
                      Body body) const {
    if (causal) end = std::min(end, queries.start + queries.count);
    begin = std::max(
        begin, queries.earliest - (queries.earliest % TileLoops::kPadding));
    for (int64_t start = begin, count = 0; start < end; start += count) {
      count = std::min(kSide - (start % kSide), end - start);
      body(Range{queries.head / group, start, count},
           TileLoops::Visible{count, causal && start == queries.start});
    }
  }

  // Caps the scores, and hides those that the window or the positions rule out.
  void CapAndHide(const QueryTile& queries, const Range& keys,
                  Tile scores) const {
    if (scoring.cap() != 0) {
      soft_cap(scores.data, scores.data, {scoring.cap()}, scores.data,
               scores.rows * scores.columns);
    }
    if (queries.latest <= keys.start) return;
    const int64_t row = queries.head / q.heads;
    PerQuery first{};
    for (int64_t i = 0; i < queries.count; ++i) {
      first[i] = static_cast<float>(mask.FirstKey(row, queries.start + i) -
                                    keys.start);
    }
    TileLoops::Get().hide(scores, first.data());
  }

  // Has `gain` for each probability that dropout keeps, and 0 for the others.
  Tile Factors(const Range& queries, const Range& keys, float gain,
               AttentionTiles& scratch) const {
    const Tile factors = scratch.Take(keys.count, queries.count);
    TileLoops::Get().draw(
        {.seed = mask.seed(),
         .stream = mask.stream(),
         .step = mask.step(),
         .block = mask.Block(queries.head, queries.start, keys.start),
         .stride = static_cast<uint64_t>(q.length)},
        mask.rate(), gain, factors);
    return factors;
  }

  Heads q;
  Heads k;
  Heads v;
  int64_t heads;  // Of queries, in the whole batch.
  int64_t group;  // Query heads for each key head.
  bool causal;
  AttentionMask mask;
  AttentionScores scoring;
  decltype(ElementLoops::WithConstants::run) soft_cap;
  float scale;
  int64_t tiles;  // Of queries, in a head.
  bool pairs;     // Whether the products' operands are bf16.
  float* workspace;
};

void Attend(const Problem& p, const QueryTile& queries, const Heads& out,
            float* lse, AttentionTiles scratch) {
  const TileLoops& loops = TileLoops::Get();
  const Tile q_t = scratch.Transpose(scratch.Across(p.q[queries]));
  const Tile out_t = scratch.Zeros(p.q.size, queries.count);
  // Finite, so that a tile whose scores are all -infinity weighs 0, not NaN.
  PerQuery peak;
  peak.fill(std::numeric_limits<float>::lowest());
  PerQuery sum{};
  p.ForEachKeyTile(
      queries, 0, p.k.length,
      [&](const Range& keys, TileLoops::Visible visible) {
        AttentionTiles inner = scratch;
        const Tile scores = inner.Multiply(
            inner.Across(p.k[keys]), q_t, {.depth = p.q.size, .scale = p.scale},
            p.k.After(keys));
        p.CapAndHide(queries, keys, scores);
        loops.weigh(scores, visible, peak.data(), sum.data(), out_t);
        if (p.mask.drops()) {
          loops.scale(scores, p.Factors(queries, keys, /*gain=*/1, inner));
        }
        const Tile v = inner.Down(p.v[keys]);
        inner.Multiply(
            v, inner.DownInPlace(scores), out_t,
            {.depth = keys.count, .transpose_a = true, .accumulate = true},
            p.v.After(keys));
      });
  lse += (queries.head * p.q.length) + queries.start;
  PerQuery factors;
  for (int64_t i = 0; i < queries.count; ++i) {
    const AttentionScores::Softmax softmax = p.scoring.WithSink(
        queries.head % p.q.heads, peak[i] + std::log(sum[i]));
    lse[i] = softmax.lse;
    // Dropout's gain comes last, so that a query's largest weight is exactly 1
    // when it is rounded.
    factors[i] = p.mask.gain() * softmax.share / sum[i];
  }
  Unpack(scratch.Transpose(out_t), out, queries,
         [&](int64_t i) { return factors[i]; });
}

absl::StatusOr<Work> BindAttention(const KernelCall& call) {
  const Problem p(call);
  const Heads out(call.outputs[0]);
  auto* lse = call.outputs[1].As<float>();
  const int64_t share = p.TileFloats(4, 2, 1);
  SW_RETURN_IF_ERROR(CheckWorkspace(call, 4 * share * ThreadsOf(call)));
  return [=](ThreadPool& pool) {
    pool.Run(p.heads * p.tiles, [&](int64_t task, int thread) {
      Attend(p, p.Queries(task), out, lse, p.TilesOf(thread, share));
    });
    return absl::OkStatus();
  };
}

// A task that owns a whole key head makes dq, dk and dv in one pass. Where the
// last few heads would leave threads idle, each one's keys are split among
// tasks, and others make its dq, at the price of computing the scores twice.
// The bits are the same.
class AttentionGrad {
 public:
  explicit AttentionGrad(const KernelCall& call)
      : p_(call),
        out_(call.inputs[3]),
        lse_(call.inputs[4].As<float>()),
        dout_(call.inputs[5]),
        dq_(Qkv::Gradients(call).q),
        dk_(Qkv::Gradients(call).k),
        dv_(Qkv::Gradients(call).v),
        split_heads_(SplitHeads(p_.heads / p_.group, ThreadsOf(call))),
        whole_heads_((p_.heads / p_.group) - split_heads_),
        span_(RoundUp(CeilDiv(p_.k.length * std::max<int64_t>(split_heads_, 1),
                              int64_t{2} * ThreadsOf(call)),
                      kSide)),
        share_((p_.pairs ? p_.TileFloats(8, 3, 3) : p_.TileFloats(6, 2, 2)) +
               (2 * AttentionTiles::Padded(p_.k.length) *
                AttentionTiles::Padded(p_.k.size))) {}

  int64_t bytes_per_thread() const { return 4 * share_; }

  absl::Status operator()(ThreadPool& pool) const {
    const int64_t key_tasks = split_heads_ * CeilDiv(p_.k.length, span_);
    const int64_t head_tiles = p_.group * p_.tiles;
    const int64_t tasks =
        whole_heads_ + key_tasks + (split_heads_ * head_tiles);
    pool.Run(tasks, [&](int64_t task, int thread) {
      const AttentionTiles scratch = p_.TilesOf(thread, share_);
      const int64_t part = task - whole_heads_;
      if (part < 0) {
        OwnKeys({task, 0, p_.k.length}, /*make_dq=*/true, scratch);
      } else if (part < key_tasks) {
        const int64_t start = part / split_heads_ * span_;
        OwnKeys({whole_heads_ + (part % split_heads_), start,
                 std::min(span_, p_.k.length - start)},
                /*make_dq=*/false, scratch);
      } else {
        Visit(p_.Queries((whole_heads_ * head_tiles) + part - key_tasks),
              {.count = p_.k.length}, nullptr, /*make_dq=*/true, scratch);
      }
    });
    return absl::OkStatus();
  }

 private:
  struct KeyGradients {
    Tile dk;
    Tile dv;
  };

  // A split head is half as much work again.
  static int64_t SplitHeads(int64_t key_heads, int64_t threads) {
    const int64_t rest = key_heads % threads;
    return 3 * rest < 2 * threads ? rest : 0;
  }

  void OwnKeys(const Range& keys, bool make_dq, AttentionTiles scratch) const {
    const KeyGradients totals{scratch.Zeros(keys.count, p_.k.size),
                              scratch.Zeros(keys.count, p_.k.size)};
    const int64_t tiles = p_.group * p_.tiles;
    for (int64_t i = keys.head * tiles; i < (keys.head + 1) * tiles; ++i) {
      const QueryTile queries = p_.Queries(i);
      if (p_.causal && queries.start < keys.start) continue;
      if (queries.earliest >= keys.start + keys.count) continue;
      Visit(queries, keys, &totals, make_dq, scratch);
    }
    Unpack(totals.dk, dk_, keys, [&](int64_t /*row*/) { return p_.scale; });
    Unpack(totals.dv, dv_, keys, [](int64_t /*row*/) { return 1.0F; });
  }

  // Sets one tile of queries against a span of keys. Adds to the span's
  // `totals` unless they are null.
  void Visit(const QueryTile& queries, const Range& span,
             const KeyGradients* totals, bool make_dq,
             AttentionTiles scratch) const {
    const TileLoops& loops = TileLoops::Get();
    const int64_t size = p_.q.size;
    const Tile q_across = scratch.Across(p_.q[queries]);
    const Tile q_t = scratch.Transpose(q_across);
    const Tile q = scratch.Down(p_.q[queries], q_across);
    const Tile dout_across = scratch.Across(dout_[queries]);
    const Tile dout_t = scratch.Transpose(dout_across);
    const Tile dout = scratch.Down(dout_[queries], dout_across);
    const Tile dq_t = scratch.Zeros(size, queries.count);

    PerQuery lse{};
    PerQuery delta{};
    const Rows out_rows = out_[queries].rows;
    const Rows dout_rows = dout_[queries].rows;
    for (int64_t i = 0; i < queries.count; ++i) {
      lse[i] = lse_[(queries.head * p_.q.length) + queries.start + i];
      delta[i] = RowLoops::Get().dot(out_rows[i], dout_rows[i], size);
    }

    const auto visit_keys = [&](const Range& keys, TileLoops::Visible visible) {
      AttentionTiles inner = scratch;
      const Tile k = inner.Across(p_.k[keys]);
      const Tile weights = inner.Multiply(
          k, q_t, {.depth = size, .scale = p_.scale}, p_.k.After(keys));
      const Tile dscores = inner.Multiply(inner.Across(p_.v[keys]), dout_t,
                                          {.depth = size}, p_.v.After(keys));
      p_.CapAndHide(queries, keys, weights);
      const bool drops = p_.mask.drops();
      const Tile factors =
          drops ? p_.Factors(queries, keys, p_.mask.gain(), inner) : Tile();
      if (drops) loops.scale(dscores, factors);
      loops.weigh_grad(weights, dscores, visible, lse.data(), delta.data(),
                       p_.scoring.cap());
      if (make_dq) {
        const Tile k_down = inner.Down(p_.k[keys], k);
        inner.Multiply(
            k_down, inner.Down(dscores), dq_t,
            {.depth = keys.count, .transpose_a = true, .accumulate = true});
      }
      if (totals == nullptr) return;
      const auto part = [&](Tile total) {
        return Tile{total.data + ((keys.start - span.start) * total.columns),
                    k.rows, total.columns};
      };
      const TileLoops::Product add{.depth = queries.count, .accumulate = true};
      if (drops) loops.scale(weights, factors);
      inner.Multiply(inner.AcrossInPlace(weights), dout, part(totals->dv), add);
      inner.Multiply(inner.AcrossInPlace(dscores), q, part(totals->dk), add);
    };
    p_.ForEachKeyTile(queries, span.start, span.start + span.count, visit_keys);
    if (make_dq) {
      Unpack(scratch.Transpose(dq_t), dq_, queries,
             [&](int64_t /*row*/) { return p_.scale; });
    }
  }

  Problem p_;
  Heads out_;
  const float* lse_;
  Heads dout_;
  Heads dq_;
  Heads dk_;
  Heads dv_;
  // These count key heads, in the whole batch.
  int64_t split_heads_;
  int64_t whole_heads_;
  int64_t span_;   // The keys that one task of a split head owns.
  int64_t share_;  // A thread's floats of workspace.
};

absl::StatusOr<Work> BindAttentionGrad(const KernelCall& call) {
  const AttentionGrad work(call);
  SW_RETURN_IF_ERROR(
      CheckWorkspace(call, work.bytes_per_thread() * ThreadsOf(call)));
  return work;
}

}  // namespace

void AddAttentionKernels(Binders& binders) {
  binders["attention"] = BindAttention;
  binders["attention_grad"] = BindAttentionGrad;
}

}  // namespace shardwright::cpu
