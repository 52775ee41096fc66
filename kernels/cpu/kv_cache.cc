// Writing to a KV cache, and attending to it.

#include <algorithm>
#include <array>
#include <cmath>

#include "shardwright/ir/limits.h"
#include "shardwright/kernels/attention_scores.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/cpu/simd/row_loops.h"
#include "shardwright/kernels/cpu/simd/stream_loops.h"

namespace shardwright::cpu {
namespace {

// The operands that both ops have.
struct KvCache {
  explicit KvCache(const KernelCall& call)
      : keys(RowsOf(call.inputs[0])),
        values(RowsOf(call.inputs[1])),
        rows(call.inputs[0].type.dim(0)),
        heads(call.inputs[0].type.dim(1)),
        capacity(call.inputs[0].type.dim(2)),
        size(keys.stride),
        tokens(call.inputs.back().type.elements()),
        row_of(call.inputs.end()[-2].As<int32_t>()),
        position_of(call.inputs.back().As<int32_t>()) {}

  bool Holds(int64_t token) const {
    return row_of[token] >= 0 && row_of[token] < rows &&
           position_of[token] >= 0 && position_of[token] < capacity;
  }
  // The index in `keys` and `values` of position 0 of the token's row.
  int64_t Start(int64_t token, int64_t head) const {
    return ((row_of[token] * heads) + head) * capacity;
  }

  Rows keys, values;
  int64_t rows, heads, capacity, size, tokens;
  const int32_t* row_of;
  const int32_t* position_of;
};

Work BindCacheWrite(const KernelCall& call) {
  const KvCache cache(call);
  const Rows k = RowsOf(call.inputs[2]);
  const Rows v = RowsOf(call.inputs[3]);
  return OverRows(cache.tokens * cache.heads, cache.size, [=](int64_t i) {
    const int64_t token = i / cache.heads;
    if (!cache.Holds(token)) return;
    const int64_t place =
        cache.Start(token, i % cache.heads) + cache.position_of[token];
    ElementLoops::Get().convert(k[i], cache.keys[place], cache.size);
    ElementLoops::Get().convert(v[i], cache.values[place], cache.size);
  });
}

// A task has some query heads of one token that share a key head, so it reads
// those keys and values once for all of them.
class CachedAttention {
 public:
  explicit CachedAttention(const KernelCall& call)
      : cache_(call),
        scoring_(call),
        q_(RowsOf(call.inputs[2])),
        out_(RowsOf(call.outputs[0])),
        group_(call.inputs[2].type.dim(-2) / cache_.heads),
        parts_(CeilDiv(group_, kHeads)),
        scale_(FloatAttribute(call, "scale")),
        window_(call.attributes.Int("window")) {}

  absl::Status operator()(ThreadPool& pool) const {
    pool.Run(cache_.tokens * cache_.heads * parts_,
             [this](int64_t task, int /*thread*/) { Attend(task); });
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kHeads = 8;
  static constexpr int64_t kKeys = 256;  // In one step of the online softmax.

  // One head's softmax so far.
  struct Progress {
    float peak = -INFINITY;
    float sum = 0;  // Of exp(score - peak).
  };

  // Turns scores into exp(score - peak), and moves `mixed` to the new peak.
  void Weigh(Floats scores, int64_t keys, Progress& so_far,
             Floats mixed) const {
    const RowLoops& loops = RowLoops::Get();
    const auto affine = ElementLoops::Get().affine;
    affine(scores, scale_, 0, scores, keys);
    if (scoring_.cap() != 0) {
      ElementLoops::Get().WithConstantsOf("soft_cap")(
          scores, scores, {scoring_.cap()}, scores, keys);
    }
    float peak = 0;
    loops.max({scores, 1}, keys, &peak, 1);
    peak = std::max(peak, so_far.peak);
    loops.softmax(scores, {.peak = peak}, 1, scores, keys);
    float sum = 0;
    loops.sum({scores, 1}, keys, &sum, 1);
    const float kept = std::exp(so_far.peak - peak);
    affine(mixed, kept, 0, mixed, cache_.size);
    so_far = {peak, (so_far.sum * kept) + sum};
  }

  void Attend(int64_t task) const {
    const int64_t key_head = task / parts_;  // Counted over all the tokens.
    const int64_t token = key_head / cache_.heads;
    const int64_t skipped = task % parts_ * kHeads;
    const int64_t first_head = (key_head * group_) + skipped;
    const int64_t heads = std::min(kHeads, group_ - skipped);
    const int64_t size = cache_.size;

    alignas(64) std::array<float, kHeads * kMaxHeadSize> mixed_memory;
    alignas(64) std::array<float, kHeads * kKeys> score_memory;
    const Rows mixed{mixed_memory.data(), size};
    std::fill_n(mixed_memory.begin(), heads * size, 0.0F);
    std::array<Progress, kHeads> progress;
    const int64_t end =
        cache_.Holds(token) ? int64_t{cache_.position_of[token]} + 1 : 0;
    const int64_t begin = window_ > 0 ? std::max<int64_t>(end - window_, 0) : 0;
    for (int64_t key = begin; key < end; key += kKeys) {
      const int64_t keys = std::min(kKeys, end - key);
      const int64_t place = cache_.Start(token, key_head % cache_.heads) + key;
      const Rows scores{score_memory.data(), keys};
      std::fill_n(score_memory.begin(), heads * keys, 0.0F);
      StreamLoops::Get().add_dots(q_.From(first_head), cache_.keys.From(place),
                                  scores, {heads, keys, size});
      for (int64_t i = 0; i < heads; ++i)
        Weigh(scores[i], keys, progress[i], mixed[i]);
      StreamLoops::Get().add_multiples(scores, cache_.values.From(place), mixed,
                                       {heads, size, keys});
    }
    for (int64_t i = 0; i < heads; ++i) {
      const auto [peak, sum] = progress[i];
      const int64_t head = (first_head + i) % (cache_.heads * group_);
      const float factor =
          end == 0 ? 0
                   : scoring_.WithSink(head, peak + std::log(sum)).share / sum;
      ElementLoops::Get().affine(mixed[i], factor, 0, out_[first_head + i],
                                 size);
    }
  }

  KvCache cache_;
  AttentionScores scoring_;
  Rows q_, out_;
  int64_t group_;  // The query heads of each key head.
  int64_t parts_;  // The tasks of each group.
  float scale_;
  int64_t window_;
};

}  // namespace

void AddKvCacheKernels(Binders& binders) {
  binders["cache_write"] = BindCacheWrite;
  binders["cached_attention"] = [](const KernelCall& call) {
    return Work(CachedAttention(call));
  };
}

}  // namespace shardwright::cpu
