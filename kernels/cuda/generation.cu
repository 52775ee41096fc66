// The kernels of generation: the KV cache, and products with few rows. Each
// token's place is read on the device, so one CUDA graph serves every position.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "shardwright/ir/limits.h"
#include "shardwright/kernels/attention_scores.h"
#include "shardwright/kernels/cuda/block.h"
#include "shardwright/kernels/products.h"

namespace shardwright::cuda {
namespace {

// The operands that both ops of the cache have.
struct KvCache {
  explicit KvCache(const KernelCall& call)
      : keys(call.inputs[0]),
        values(call.inputs[1]),
        rows(call.inputs[0].type.dim(0)),
        heads(call.inputs[0].type.dim(1)),
        capacity(call.inputs[0].type.dim(2)),
        size(call.inputs[0].type.dim(3)),
        tokens(call.inputs.back().type.elements()),
        row_of(call.inputs.end()[-2].As<int32_t>()),
        position_of(call.inputs.back().As<int32_t>()) {}

  __device__ bool Holds(int64_t token) const {
    return row_of[token] >= 0 && row_of[token] < rows &&
           position_of[token] >= 0 && position_of[token] < capacity;
  }
  // The first element of one head at a position of the token's row.
  __device__ int64_t At(int64_t token, int64_t head, int64_t position) const {
    return ((((row_of[token] * heads) + head) * capacity) + position) * size;
  }

  Floats keys, values;
  int64_t rows, heads, capacity, size, tokens;
  const int32_t* row_of;
  const int32_t* position_of;
};

Bound BindCacheWrite(const KernelCall& call) {
  const KvCache cache(call);
  const Floats k(call.inputs[2]);
  const Floats v(call.inputs[3]);
  return BindRowPacks(*call.stream, cache.tokens * cache.heads, cache.size,
                      [=] __device__(int64_t row, int64_t column, int count) {
                        const int64_t token = row / cache.heads;
                        if (!cache.Holds(token)) return;
                        const int64_t from = (row * cache.size) + column;
                        const int64_t to = cache.At(token, row % cache.heads,
                                                    cache.position_of[token]) +
                                           column;
                        cache.keys.Store(to, count, k.Load(from, count));
                        cache.values.Store(to, count, v.Load(from, count));
                      });
}

// A block has one head of one token. Its threads form teams, in which each
// thread has N elements of the head. The teams take the keys in turn, each with
// an online softmax of its own, and those are merged at the end.
template <int N>
Bound BindCachedAttentionOf(const KernelCall& call) {
  const KvCache cache(call);
  const AttentionScores scoring(call);
  const Floats q(call.inputs[2]);
  const Floats out(call.outputs[0]);
  const int64_t heads = call.inputs[2].type.dim(-2);
  const auto scale = static_cast<float>(call.attributes.Float("scale"));
  const int64_t window = call.attributes.Int("window");
  const auto team = static_cast<int>(
      std::bit_ceil(static_cast<uint64_t>(CeilDiv(cache.size, N))));
  const Grid grid{.blocks = cache.tokens * heads,
                  .threads = ThreadsFor(cache.capacity * team),
                  .shared_bytes = kReduceBytes};
  return BindGrid(*call.stream, grid, [=] __device__() {
    const int64_t token = BlockIndex() / heads;
    const int64_t key_head = BlockIndex() % heads / (heads / cache.heads);
    const int64_t column = int64_t{ThreadIndex() % team} * N;
    const int count = Remaining(column, cache.size, N);
    const int64_t own = (BlockIndex() * cache.size) + column;
    if (!cache.Holds(token)) {
      out.Store(own, count, Splat<N>(0));
      return;
    }
    const int64_t end = int64_t{cache.position_of[token]} + 1;
    const int64_t begin = window > 0 && end > window ? end - window : 0;
    const Lanes<N> query = q.Load<N>(own, count);
    float peak = -INFINITY;
    float sum = 0;
    Lanes<N> mixed = Splat<N>(0);
    // Every thread takes every turn, as a shuffle needs the whole warp.
    for (int64_t first = begin; first < end; first += BlockThreads() / team) {
      const int64_t key = first + (ThreadIndex() / team);
      const int64_t at =
          cache.At(token, key_head, key < end ? key : begin) + column;
      const float score = scoring.Capped(
          scale * WarpReduce<Add>(Total(query * cache.keys.Load<N>(at, count)),
                                  1, team));
      if (key >= end) continue;
      const float before = peak;
      peak = fmaxf(peak, score);
      const float kept = expf(before - Shift(peak));
      const float weight = expf(score - Shift(peak));
      sum = (sum * kept) + weight;
      mixed = (mixed * kept) + (cache.values.Load<N>(at, count) * weight);
    }
    const float top = Shift(BlockReduce<Max>(peak, team));
    const float kept = expf(peak - top);
    sum = BlockReduce<Add>(sum * kept, team);
    const float factor =
        scoring.WithSink(BlockIndex() % heads, top + logf(sum)).share / sum;
    for (float& x : mixed.at) x = BlockReduce<Add>(x * kept, team) * factor;
    if (ThreadIndex() < team) out.Store(own, count, mixed);
  });
}

// A team is at most a warp.
Bound BindCachedAttention(const KernelCall& call) {
  constexpr int kWidest = kMaxHeadSize / kWarpSize;
  return call.inputs[0].type.dim(3) <= int64_t{kPack} * kWarpSize
             ? BindCachedAttentionOf<kPack>(call)
             : BindCachedAttentionOf<kWidest>(call);
}

// Writes an element of a product's result from its sum.
struct MatvecResult {
  explicit MatvecResult(const ProductCall& product)
      : c(product.c),
        addend(product.addend ? Floats(*product.addend) : Floats()),
        bias(product.bias ? Floats(*product.bias) : Floats()),
        rows(product.c.type.dim(0)),
        columns(product.c.type.dim(1)) {}

  __device__ void Set(int64_t row, int64_t column, float sum) const {
    const int64_t i = (row * columns) + column;
    if (bias.present()) sum += bias[column];
    c.Set(i, addend.present() ? sum + addend[i] : sum);
  }

  Floats c, addend, bias;
  int64_t rows, columns;
};

// A block has one row of a transposed b, which stays in the cache while the
// rows of a go by.
Bound BindDots(Stream& stream, const ProductCall& product) {
  const Floats a(product.a);
  const Floats b(product.b);
  const MatvecResult result(product);
  return BindRows(stream, product.b.type, [=] __device__(Row row) {
    for (int64_t i = 0; i < result.rows; ++i) {
      float sum = 0;
      row.ForEachPack([&](int64_t at, int64_t column, int count) {
        sum +=
            Total(a.Load((i * row.width) + column, count) * b.Load(at, count));
      });
      sum = BlockReduce<Add>(sum);
      if (ThreadIndex() == 0) result.Set(i, row.index, sum);
    }
  });
}

// A block has a warp's width of the columns of a plain b, and its warps take
// the terms in turn.
Bound BindMultiples(Stream& stream, const ProductCall& product) {
  const Floats a(product.a);
  const Floats b(product.b);
  const MatvecResult result(product);
  const int64_t depth = product.a.type.dim(1);
  const Grid grid{.blocks = CeilDiv(result.columns, kWarpSize),
                  .threads = ThreadsFor(depth * kPack),
                  .shared_bytes = kReduceBytes};
  return BindGrid(stream, grid, [=] __device__() {
    const int64_t column =
        (BlockIndex() * kWarpSize) + (ThreadIndex() % kWarpSize);
    const bool inside = column < result.columns;
    for (int64_t i = 0; i < result.rows; ++i) {
      float sum = 0;
      for (int64_t l = ThreadIndex() / kWarpSize; inside && l < depth;
           l += BlockThreads() / kWarpSize) {
        sum += a[(i * depth) + l] * b[(l * result.columns) + column];
      }
      sum = BlockReduce<Add>(sum, kWarpSize);
      if (inside && ThreadIndex() < kWarpSize) result.Set(i, column, sum);
    }
  });
}

Bound BindMatvec(const KernelCall& call) {
  std::vector<Bound> parts;
  for (const ProductCall& product : ProductsOf(call)) {
    parts.push_back(product.transpose_b ? BindDots(*call.stream, product)
                                        : BindMultiples(*call.stream, product));
  }
  return InSequence(std::move(parts));
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): library.cc calls it.
void AddGenerationKernels(Binders& binders) {
  binders["cache_write"] = BindCacheWrite;
  binders["cached_attention"] = BindCachedAttention;
  binders["matvec"] = BindMatvec;
}

}  // namespace shardwright::cuda
