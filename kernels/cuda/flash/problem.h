// What the forward and backward kernels share: the operands, which keys a query
// sees, and the sweep of a block's queries over those keys.

#ifndef SHARDWRIGHT_KERNELS_CUDA_FLASH_PROBLEM_H_
#define SHARDWRIGHT_KERNELS_CUDA_FLASH_PROBLEM_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "shardwright/kernels/attention_heads.h"
#include "shardwright/kernels/attention_mask.h"
#include "shardwright/kernels/attention_scores.h"
#include "shardwright/kernels/cuda/flash/tiles.h"

namespace shardwright::cuda::flash {

// One head of one row of the batch, and a tile of its positions.
struct Task {
  int row;
  int head;
  int tile;
};

// A tensor [batch, length, heads, size].
struct Heads {
  explicit Heads(const HeadsBuffer& buffer)
      : data(buffer.As<uint16_t>()),
        stride(buffer.stride),
        batch(static_cast<int>(buffer.type.dim(0))),
        length(static_cast<int>(buffer.type.dim(1))),
        heads(static_cast<int>(buffer.type.dim(2))),
        size(static_cast<int>(buffer.type.dim(3))),
        aligned(size % kChunk == 0 &&
                reinterpret_cast<uintptr_t>(data) % 16 == 0) {}

  // From position `first` and element `column` on.
  __device__ HeadRows Rows(int row, int head, int first, int column = 0) const {
    const int64_t position = (int64_t{row} * length) + first;
    return {data + (position * stride) + (int64_t{head} * size) + column,
            stride, length - first, size - column, aligned};
  }

  // Numbers the heads through the batch.
  __device__ int64_t Index(int row, int head) const {
    return (int64_t{row} * heads) + head;
  }

  __host__ __device__ int Tiles(int rows) const {
    return (length + rows - 1) / rows;
  }
  __host__ __device__ int64_t Tasks(int rows) const {
    return int64_t{batch} * heads * Tiles(rows);
  }

  // Tasks go through the heads a few at a time, so that what they stream stays
  // in the L2 cache. Within those heads, they go in the order of the tiles.
  __device__ Task TaskAt(int index, int rows) const {
    constexpr int kTogether = 16;
    const int section = kTogether * Tiles(rows);
    const int first = index / section * kTogether;
    const int count = Remaining(first, int64_t{batch} * heads, kTogether);
    const int head = first + (index % section % count);
    return {head / heads, head % heads, index % section / count};
  }

  uint16_t* data;
  int64_t stride;
  int batch;
  int length;
  int heads;
  int size;
  bool aligned;
};

// The keys that a query sees: `count` of them, up to and including `last`.
struct KeySpan {
  __device__ int first() const { return last + 1 - count; }
  __device__ bool Has(int key) const {
    return static_cast<unsigned>(last - key) < static_cast<unsigned>(count);
  }

  int last;
  int count;
};

struct Problem {
  // `skipped` is as for BindForward.
  Problem(const KernelCall& call, const uint8_t* skipped)
      : q(Qkv::Operands(call).q),
        k(Qkv::Operands(call).k),
        v(Qkv::Operands(call).v),
        mask(call),
        scoring(call),
        skipped(skipped),
        group(q.heads / k.heads),
        scale(static_cast<float>(call.attributes.Float("scale"))),
        scale_log2(static_cast<float>(call.attributes.Float("scale") *
                                      std::numbers::log2e)),
        cap(scoring.cap() / scale),
        per_cap(cap == 0 ? 0 : 1 / cap),
        causal(call.attributes.Bool("causal")) {}

  __device__ bool capped() const { return cap != 0; }

  // Scores are scaled only as their exponentials are taken, so this caps them
  // before that.
  template <typename Scores>
  __device__ void Cap(Scores& scores) const {
    if (!capped()) return;
    const float factor = 2 * std::numbers::log2e_v<float> * per_cap;
    scores.ForEach([&](float& score, int /*r*/, int /*c*/) {
      score = cap - (2 * cap * Reciprocal(1 + Exp2(score * factor)));
    });
  }
  // The cap's slope, from its result. It is 0 for a score that is masked.
  __device__ float CapSlope(float score) const {
    const float tanh = fmaxf(score * per_cap, -1);
    return 1 - (tanh * tanh);
  }

  // For a position within the row.
  __device__ bool Computes(int row, int position) const {
    return skipped == nullptr ||
           skipped[(int64_t{row} * q.length) + position] == 0;
  }

  __device__ int LastKey(int query) const {
    return causal ? query : k.length - 1;
  }

  // A query that is skipped, or past the end, sees none.
  __device__ KeySpan KeysOf(int row, int query) const {
    const int last = LastKey(query);
    if (query >= q.length || !Computes(row, query)) return {last, 0};
    const auto first = static_cast<int>(causal ? mask.FirstKey(row, query) : 0);
    return {last, last + 1 - first};
  }

  Heads q;
  Heads k;
  Heads v;
  AttentionMask mask;
  AttentionScores scoring;
  const uint8_t* skipped;
  int group;  // Query heads for each key head.
  float scale;
  float scale_log2;  // Softmax is computed in base 2, which the GPU has.
  float cap;         // Of a score before it is scaled, or 0.
  float per_cap;
  bool causal;
};

// A block that owns a tile of queries, and streams the keys and values that
// they see, `Rows` at a time. A warp owns `Strips` strips of the queries.
template <int Width, int Strips, int Rows, int Splits>
class KeySweep {
 public:
  using Scores = WarpMatrix<Strips, Rows>;
  using Part = WarpPart<Width, Strips, Splits>;
  static constexpr int kWarpRows = Part::kRows;
  static constexpr int kOwnedRows = kWarps / Splits * kWarpRows;

  __device__ KeySweep(const Problem& problem, int index)
      : p_(problem), task_(problem.q.TaskAt(index, kOwnedRows)) {
    // Late queries see the most keys, so their blocks start first.
    task_.tile = p_.q.Tiles(kOwnedRows) - 1 - task_.tile;
    int earliest = INT32_MAX;
#pragma unroll
    for (int i = 0; i < kOwnedRows; i += kWarpSize) {
      const KeySpan span =
          p_.KeysOf(row(), block_query() + ((i + Lane()) % kOwnedRows));
      if (span.count > 0) earliest = std::min(earliest, span.first());
    }
    block_earliest_ = __reduce_min_sync(kAllLanes, earliest);

    earliest = INT32_MAX;
    int latest = 0;
#pragma unroll
    for (int r = 0; r < Scores::kLaneRows; ++r) {
      const KeySpan span = p_.KeysOf(row(), warp_query() + Scores::Row(r));
      counts_[r] = span.count;
      if (span.count == 0) continue;
      earliest = std::min(earliest, span.first());
      latest = std::max(latest, span.first());
    }
    warp_earliest_ = __reduce_min_sync(kAllLanes, earliest);
    warp_latest_ = __reduce_max_sync(kAllLanes, latest);
  }

  __device__ int row() const { return task_.row; }
  __device__ int head() const { return task_.head; }
  // The first query of the block, and of this warp.
  __device__ int block_query() const { return task_.tile * kOwnedRows; }
  __device__ int warp_query() const { return block_query() + Part::row(); }
  // Whether all of the block's queries are skipped.
  __device__ bool idle() const { return block_earliest_ == INT32_MAX; }
  // Whether this lane's row r has a query to compute.
  __device__ bool Computes(int r) const { return counts_[r] > 0; }

  // Calls visit(keys, values, first key) for each pair of tiles of which this
  // warp's queries see something. They stream through `buffers`. The warps of a
  // split head meet in `visit`, so they all call it for every pair.
  template <typename Tile, typename Visit>
  __device__ void Run(const Tile& buffers, const Visit& visit) const {
    const int last =
        std::min(p_.LastKey(block_query() + kOwnedRows - 1), p_.k.length - 1);
    const int key_head = head() / p_.group;
    int loaded = block_earliest_ / Rows * Rows;
    int key = loaded;
    Buffered<BuffersOf(Splits)>(
        ((last - key) / Rows) + 1,
        [&](int buffer) {
          const Tile keys = buffers.From(2 * buffer * Rows);
          keys.template Load<Rows>(p_.k.Rows(row(), key_head, loaded));
          keys.From(Rows).template Load<Rows>(
              p_.v.Rows(row(), key_head, loaded));
          loaded += Rows;
        },
        [&](int buffer) {
          if (Splits > 1 || (key + Rows > warp_earliest_ &&
                             key <= p_.LastKey(warp_query() + kWarpRows - 1))) {
            const Tile keys = buffers.From(2 * buffer * Rows);
            visit(keys, keys.From(Rows), key);
          }
          key += Rows;
        });
  }

  // Sets the scores of the keys that are not seen to -inf.
  __device__ void Mask(Scores& scores, int key) const {
    if (key >= warp_latest_ && key + Rows - 1 <= p_.LastKey(warp_query())) {
      return;
    }
    scores.ForEach([&](float& score, int r, int c) {
      const KeySpan span = {p_.LastKey(warp_query() + Scores::Row(r)),
                            counts_[r]};
      if (!span.Has(key + Scores::Column(c))) score = -INFINITY;
    });
  }

  // Writes this warp's rows of `to`, through its part of the tile `owned`.
  template <typename Tile, typename Results>
  __device__ void Store(const Tile& owned, Results& results,
                        const Heads& to) const {
    owned.From(Part::row(), Part::column())
        .Store(results, to.Rows(row(), head(), warp_query(), Part::column()),
               [&](int i) { return p_.Computes(row(), warp_query() + i); });
  }

 private:
  const Problem& p_;
  Task task_;
  int counts_[Scores::kLaneRows];  // Of the keys that this lane's queries see.
  // Over the first keys that the queries see.
  int block_earliest_;
  int warp_earliest_;
  int warp_latest_;
};

// Binds Kernel<type, width>(arguments...) for the type and the head size of
// `call`. A kernel has the members kTiling and blocks().
template <template <DType, int> typename Kernel, typename... Arguments>
Bound BindForHeads(const KernelCall& call, const Arguments&... arguments) {
  const auto bind = [&]<DType Type, int Width>() {
    const Kernel<Type, Width> kernel(arguments...);
    constexpr Tiling kTiling = Kernel<Type, Width>::kTiling;
    return BindGrid<kThreads, kTiling.resident_blocks>(
        *call.stream, {kernel.blocks(), kThreads, kTiling.shared_bytes()},
        kernel);
  };
  const TensorType& type = call.inputs[0].type;
  const auto bind_type = [&]<DType Type>() {
    if (type.dim(3) <= 64) return bind.template operator()<Type, 64>();
    if (type.dim(3) <= 128) return bind.template operator()<Type, 128>();
    if (type.dim(3) <= 256) return bind.template operator()<Type, 256>();
    return bind.template operator()<Type, 512>();
  };
  return type.dtype == DType::kF16
             ? bind_type.template operator()<DType::kF16>()
             : bind_type.template operator()<DType::kBF16>();
}

}  // namespace shardwright::cuda::flash

#endif  // SHARDWRIGHT_KERNELS_CUDA_FLASH_PROBLEM_H_
