// Attention a tile of queries by a tile of keys at a time (Dao et al.,
// "FlashAttention"). Tiles are packed as fp32 in a thread's share of the
// workspace, so every type takes the same arithmetic.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "shardwright/base/status.h"
#include "shardwright/kernels/attention_mask.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/cpu/simd/row_loops.h"
#include "shardwright/kernels/cpu/simd/tile_loops.h"

namespace shardwright::cpu {
namespace {

using Tile = TileLoops::Tile;

// Queries or keys in a tile.
constexpr int64_t kSide = 64;

using PerQuery = std::array<float, kSide>;

int64_t Padded(int64_t size) { return RoundUp(size, TileLoops::kPadding); }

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

  Floats data;
  int64_t stride;
  int64_t length;
  int64_t heads;
  int64_t size;
};

// Some positions of one head.
struct Range {
  int64_t head = 0;
  int64_t start = 0;
  int64_t count = 0;
};

// A tile of queries. The first keys that they see lie from `earliest` to
// `latest`.
struct QueryTile : Range {
  int64_t earliest = 0;
  int64_t latest = 0;
};

// Hands out tiles from a thread's share of the workspace. A copy hands out the
// same memory again.
class Scratch {
 public:
  explicit Scratch(float* memory) : next_(memory) {}

  Tile Take(int64_t rows, int64_t columns) {
    const Tile tile{next_, Padded(rows), Padded(columns)};
    next_ += tile.rows * tile.columns;
    return tile;
  }

  Tile Zeros(int64_t rows, int64_t columns) {
    const Tile tile = Take(rows, columns);
    std::fill(tile.data, next_, 0.0F);
    return tile;
  }

  Tile Pack(const Heads& x, const Range& range, float scale = 1) {
    const Tile tile = Take(range.count, x.size);
    TileLoops::Get().pack(x.From(range.head, range.start), range.count, x.size,
                          scale, tile);
    return tile;
  }

  Tile Transpose(Tile from) {
    const Tile tile = Take(from.columns, from.rows);
    TileLoops::Get().transpose(from, tile);
    return tile;
  }

  // Only the first `depth` columns of a and rows of b count.
  Tile Multiply(Tile a, Tile b, int64_t depth) {
    const Tile tile = Take(a.rows, b.columns);
    TileLoops::Get().multiply(a, b, tile, {.depth = depth});
    return tile;
  }

 private:
  float* next_;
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
        scale(FloatAttribute(call, "scale")),
        tiles(CeilDiv(q.length, kSide)),
        workspace(reinterpret_cast<float*>(call.workspace.data())) {}

  // The floats in so many tiles of positions by head size, and of scores.
  // Dropout's factors take one more of those.
  int64_t TileFloats(int64_t of_queries, int64_t of_keys,
                     int64_t of_scores) const {
    const int64_t queries = Padded(std::min(kSide, q.length));
    const int64_t keys = Padded(std::min(kSide, k.length));
    return (((of_queries * queries) + (of_keys * keys)) * Padded(q.size)) +
           ((of_scores + (mask.drops() ? 1 : 0)) * queries * keys);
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

  // Hides the scores that the window or the positions rule out.
  void Hide(const QueryTile& queries, const Range& keys, Tile scores) const {
    if (queries.latest <= keys.start) return;
    const int64_t row = queries.head / q.heads;
    PerQuery first{};
    for (int64_t i = 0; i < queries.count; ++i) {
      first[i] = static_cast<float>(mask.FirstKey(row, queries.start + i) -
                                    keys.start);
    }
    TileLoops::Get().hide(scores, first.data());
  }

  // What dropout multiplies a tile of probabilities by.
  Tile Factors(const Range& queries, const Range& keys,
               Scratch& scratch) const {
    const Tile factors = scratch.Take(keys.count, queries.count);
    TileLoops::Get().draw(
        {.seed = mask.seed(),
         .stream = mask.stream(),
         .step = mask.step(),
         .block = mask.Block(queries.head, queries.start, keys.start),
         .stride = static_cast<uint64_t>(q.length)},
        mask.rate(), mask.gain(), factors);
    return factors;
  }

  Heads q;
  Heads k;
  Heads v;
  int64_t heads;  // Of queries, in the whole batch.
  int64_t group;  // Query heads for each key head.
  bool causal;
  AttentionMask mask;
  float scale;
  int64_t tiles;  // Of queries, in a head.
  float* workspace;
};

void Attend(const Problem& p, const QueryTile& queries, const Heads& out,
            float* lse, Scratch scratch) {
  const TileLoops& loops = TileLoops::Get();
  const Tile q_t = scratch.Transpose(scratch.Pack(p.q, queries, p.scale));
  const Tile out_t = scratch.Zeros(p.q.size, queries.count);
  // Finite, so that a tile whose scores are all -infinity weighs 0, not NaN.
  PerQuery peak;
  peak.fill(std::numeric_limits<float>::lowest());
  PerQuery sum{};
  p.ForEachKeyTile(
      queries, 0, p.k.length,
      [&](const Range& keys, TileLoops::Visible visible) {
        Scratch inner = scratch;
        const Tile scores =
            inner.Multiply(inner.Pack(p.k, keys), q_t, p.q.size);
        p.Hide(queries, keys, scores);
        loops.weigh(scores, visible, peak.data(), sum.data(), out_t);
        if (p.mask.drops()) {
          loops.scale(scores, p.Factors(queries, keys, inner));
        }
        loops.multiply(
            inner.Pack(p.v, keys), scores, out_t,
            {.depth = keys.count, .transpose_a = true, .accumulate = true});
      });
  Unpack(scratch.Transpose(out_t), out, queries,
         [&](int64_t i) { return 1 / sum[i]; });
  lse += (queries.head * p.q.length) + queries.start;
  for (int64_t i = 0; i < queries.count; ++i) {
    lse[i] = peak[i] + std::log(sum[i]);
  }
}

absl::StatusOr<Work> BindAttention(const KernelCall& call) {
  const Problem p(call);
  const Heads out(call.outputs[0]);
  auto* lse = call.outputs[1].As<float>();
  const int64_t share = p.TileFloats(4, 2, 1);
  SW_RETURN_IF_ERROR(CheckWorkspace(call, 4 * share * ThreadsOf(call)));
  return [=](ThreadPool& pool) {
    pool.Run(p.heads * p.tiles, [&](int64_t task, int thread) {
      Attend(p, p.Queries(task), out, lse,
             Scratch(p.workspace + (thread * share)));
    });
    return absl::OkStatus();
  };
}

// A task that owns a whole key head makes dq, dk and dv in one pass. Where that
// would leave threads idle, a head's keys are split among tasks, and others
// make dq, at the price of computing the scores twice. The bits are the same.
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
        key_heads_(p_.heads / p_.group),
        span_(RoundUp(CeilDiv(p_.k.length, Splits(key_heads_, ThreadsOf(call))),
                      kSide)),
        share_(p_.TileFloats(6, 2, 2) +
               (2 * Padded(std::min(span_, p_.k.length)) * Padded(p_.k.size))) {
  }

  int64_t bytes_per_thread() const { return 4 * share_; }

  absl::Status operator()(ThreadPool& pool) const {
    const int64_t spans = CeilDiv(p_.k.length, span_);
    const int64_t key_tasks = key_heads_ * spans;
    const int64_t query_tasks = spans > 1 ? p_.heads * p_.tiles : 0;
    pool.Run(key_tasks + query_tasks, [&](int64_t task, int thread) {
      const Scratch scratch(p_.workspace + (thread * share_));
      if (task < key_tasks) {
        const int64_t start = task / key_heads_ * span_;
        OwnKeys(
            {task % key_heads_, start, std::min(span_, p_.k.length - start)},
            /*make_dq=*/spans == 1, scratch);
      } else {
        Visit(p_.Queries(task - key_tasks), {.count = p_.k.length}, nullptr,
              /*make_dq=*/true, scratch);
      }
    });
    return absl::OkStatus();
  }

 private:
  struct KeyGradients {
    Tile dk;
    Tile dv;
  };

  static int64_t Splits(int64_t key_heads, int64_t threads) {
    return 3 * key_heads >= 2 * threads ? 1 : CeilDiv(2 * threads, key_heads);
  }

  void OwnKeys(const Range& keys, bool make_dq, Scratch scratch) const {
    const KeyGradients totals{scratch.Zeros(keys.count, p_.k.size),
                              scratch.Zeros(keys.count, p_.k.size)};
    const int64_t tiles = p_.group * p_.tiles;
    for (int64_t i = keys.head * tiles; i < (keys.head + 1) * tiles; ++i) {
      const QueryTile queries = p_.Queries(i);
      if (p_.causal && queries.start < keys.start) continue;
      if (queries.earliest >= keys.start + keys.count) continue;
      Visit(queries, keys, &totals, make_dq, scratch);
    }
    const auto one = [](int64_t /*row*/) { return 1.0F; };
    Unpack(totals.dk, dk_, keys, one);
    Unpack(totals.dv, dv_, keys, one);
  }

  // Sets one tile of queries against a span of keys. Adds to the span's
  // `totals` unless they are null.
  void Visit(const QueryTile& queries, const Range& span,
             const KeyGradients* totals, bool make_dq, Scratch scratch) const {
    const TileLoops& loops = TileLoops::Get();
    const int64_t size = p_.q.size;
    const Tile q = scratch.Pack(p_.q, queries, p_.scale);
    const Tile q_t = scratch.Transpose(q);
    const Tile dout = scratch.Pack(dout_, queries);
    const Tile dout_t = scratch.Transpose(dout);
    const Tile dq_t = scratch.Zeros(size, queries.count);

    PerQuery lse{};
    PerQuery delta{};
    const Rows out = out_.From(queries.head, queries.start);
    for (int64_t i = 0; i < queries.count; ++i) {
      lse[i] = lse_[(queries.head * p_.q.length) + queries.start + i];
      delta[i] =
          RowLoops::Get().dot(out[i], dout.data + (i * dout.columns), size);
    }

    const auto visit_keys = [&](const Range& keys, TileLoops::Visible visible) {
      Scratch inner = scratch;
      const Tile k = inner.Pack(p_.k, keys);
      const Tile weights = inner.Multiply(k, q_t, size);
      const Tile dscores = inner.Multiply(inner.Pack(p_.v, keys), dout_t, size);
      p_.Hide(queries, keys, weights);
      const bool drops = p_.mask.drops();
      const Tile factors = drops ? p_.Factors(queries, keys, inner) : Tile();
      if (drops) loops.scale(dscores, factors);
      loops.weigh_grad(weights, dscores, visible, lse.data(), delta.data());
      if (totals != nullptr) {
        const auto part = [&](Tile total) {
          return Tile{total.data + ((keys.start - span.start) * total.columns),
                      k.rows, total.columns};
        };
        const TileLoops::Product add{.depth = queries.count,
                                     .accumulate = true};
        if (drops) loops.scale(weights, factors);
        loops.multiply(weights, dout, part(totals->dv), add);
        loops.multiply(dscores, q, part(totals->dk), add);
      }
      if (make_dq) {
        loops.multiply(
            k, dscores, dq_t,
            {.depth = keys.count, .transpose_a = true, .accumulate = true});
      }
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
  int64_t key_heads_;  // In the whole batch.
  int64_t span_;       // The keys that one task owns.
  int64_t share_;      // A thread's floats of workspace.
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
