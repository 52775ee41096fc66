// Attention in fp32, without tensor cores, in tiles with an online softmax. The
// backward pass computes the scores twice, once in the blocks that own queries
// and once in those that own keys. That way each gradient has one writer, and
// every run gives the same bits.

#include <cmath>
#include <cstdint>

#include "shardwright/ir/limits.h"
#include "shardwright/kernels/attention_scores.h"
#include "shardwright/kernels/cuda/attention_masks.h"
#include "shardwright/kernels/cuda/attention_tiles.h"

namespace shardwright::cuda {
namespace {

enum Tile : uint8_t { kQ, kK, kV, kDOut };

// The layout of q, or of k and v, and of their gradients.
struct Heads {
  Heads(const TensorType& type, int64_t stride)
      : batch(type.dim(0)),
        length(type.dim(1)),
        heads(type.dim(2)),
        stride(stride),
        size(static_cast<int>(type.dim(3))) {}

  // Up to `limit` rows from `first` on. Heads are numbered through the batch.
  __device__ HeadRows Rows(int64_t head, int64_t first, int limit) const {
    const int64_t position = (head / heads * length) + first;
    return {(position * stride) + (head % heads * size), stride,
            Remaining(first, length, limit)};
  }

  // A block takes one tile of one head. Neighbouring blocks take the same tile
  // of different heads.
  int64_t Blocks(int rows) const {
    return batch * heads * CeilDiv(length, rows);
  }
  __device__ int64_t block_head() const {
    return BlockIndex() % (batch * heads);
  }
  __device__ int64_t block_tile() const {
    return BlockIndex() / (batch * heads);
  }

  int64_t batch;
  int64_t length;
  int64_t heads;
  int64_t stride;  // From one position to the next.
  int size;
};

struct Problem {
  explicit Problem(const KernelCall& call)
      : Problem(call, Qkv::Operands(call)) {}
  Problem(const KernelCall& call, const Qkv& operands)
      : q(operands.q),
        k(operands.k),
        v(operands.v),
        queries(operands.q.type, operands.q.stride),
        keys(operands.k.type, operands.k.stride),
        outs(operands.q.type, queries.heads * queries.size),
        scoring(call),
        group(queries.heads / keys.heads),
        scale(static_cast<float>(call.attributes.Float("scale"))),
        causal(call.attributes.Bool("causal")) {}

  // The first of this block's queries. Late queries see the most keys, so their
  // blocks start first.
  __device__ int64_t FirstQuery(int rows) const {
    return (CeilDiv(queries.length, rows) - 1 - queries.block_tile()) * rows;
  }

  // Turns products q . k into scores.
  template <typename Scores>
  __device__ Scores Scored(Scores products) const {
    for (auto& row : products.at) {
      for (float& value : row) value = scoring.Capped(value * scale);
    }
    return products;
  }

  // Loads each tile of keys and values that the block's queries can see, with
  // its mask, and calls visit(pair, number of keys). They see none before
  // `earliest`.
  template <typename T, typename Mask, typename Visit>
  __device__ void ForEachKeyTile(const T& tiles, const Mask& mask,
                                 int64_t earliest, const Visit& visit) const {
    const int64_t head = queries.block_head();
    const int64_t first = FirstQuery(T::kRows);
    const int64_t end = causal ? first + 1 : keys.length;
    for (int64_t key = earliest - (earliest % T::kRows); key < end;
         key += T::kRows) {
      const TilePair pair = {head, first, key};
      const HeadRows rows = keys.Rows(head / group, key, T::kRows);
      __syncthreads();
      tiles.Load(kK, k, rows);
      tiles.Load(kV, v, rows);
      mask.Load(pair);
      __syncthreads();
      visit(pair, rows.count);
    }
  }

  Floats q;
  Floats k;
  Floats v;
  Heads queries;
  Heads keys;
  Heads outs;  // Like the queries, but never joined.
  AttentionScores scoring;
  int64_t group;  // Query heads for each key head.
  float scale;
  bool causal;
};

template <typename T, typename Mask>
struct Forward : Problem {
  explicit Forward(const KernelCall& call)
      : Problem(call),
        mask(call),
        out(call.outputs[0]),
        lse(call.outputs[1].As<float>()) {}

  __device__ void operator()() const {
    const T tiles(queries.size);
    const int64_t head = queries.block_head();
    const int64_t first = FirstQuery(T::kRows);
    const HeadRows rows = queries.Rows(head, first, T::kRows);
    tiles.Load(kQ, q, rows);

    typename T::Results results = {};
    float max[T::kOwn];
    float sum[T::kOwn] = {};  // This thread's part, of exp(score - max).
    for (float& value : max) value = -INFINITY;
    const int64_t earliest = mask.EarliestKey(head, first);
    ForEachKeyTile(tiles, mask, earliest, [&](const TilePair& pair, int count) {
      typename T::Scores scores = Scored(tiles.Multiply(kQ, kK));
      for (int i = 0; i < T::kOwn; ++i) {
        const float before = max[i];
        for (int j = 0; j < T::kOwn; ++j) {
          float& score = scores.at[i][j];
          score = mask.Sees(pair, tiles.row(i), tiles.column(j)) ? score
                                                                 : -INFINITY;
          max[i] = fmaxf(max[i], score);
        }
        max[i] = T::template AcrossRow<Max>(max[i]);
        const float fade = expf(before - Shift(max[i]));
        T::Scale(results, i, fade);
        sum[i] *= fade;
        for (int j = 0; j < T::kOwn; ++j) {
          const float weight = expf(scores.at[i][j] - Shift(max[i]));
          sum[i] += weight;
          scores.at[i][j] = mask.Dropped(weight, tiles.row(i), tiles.column(j));
        }
      }
      tiles.Accumulate(scores, kV, count, results);
    });

    for (int i = 0; i < T::kOwn; ++i) {
      const float total = T::template AcrossRow<Add>(sum[i]);
      const AttentionScores::Softmax softmax =
          scoring.WithSink(head % queries.heads, max[i] + logf(total));
      T::Scale(results, i, softmax.share / total);
      if (tiles.leads() && tiles.row(i) < rows.count) {
        lse[(head * queries.length) + first + tiles.row(i)] = softmax.lse;
      }
    }
    tiles.Store(out, outs.Rows(head, first, T::kRows), results);
  }

  Mask mask;
  Floats out;
  float* lse;
};

// With p = exp(score - lse) and delta = out . dout for each query, the gradient
// of a product q . k is s * p * (f * dout . v - delta), where s is the score's
// slope and f is dropout's factor.
struct Backward : Problem {
  explicit Backward(const KernelCall& call)
      : Problem(call),
        out(call.inputs[3]),
        lse(call.inputs[4].As<float>()),
        dout(call.inputs[5]),
        dq(Qkv::Gradients(call).q),
        dk(Qkv::Gradients(call).k),
        dv(Qkv::Gradients(call).v),
        deltas(reinterpret_cast<float*>(call.workspace.data())),
        reaches(reinterpret_cast<int32_t*>(deltas +
                                           call.inputs[4].type.elements())) {}

  // A query's entry in `lse` or `deltas`, or 0 past the end.
  __device__ float Of(const float* values, int64_t head, int64_t query) const {
    return query < queries.length ? values[(head * queries.length) + query] : 0;
  }

  static __device__ float Probability(bool seen, float score, float query_lse) {
    return seen ? expf(score - query_lse) : 0;
  }
  __device__ float SlopeAt(float score) const {
    return scale * scoring.SlopeAt(score);
  }

  // In packed rows, how many keys before itself the tile of queries from
  // `first` on sees.
  __device__ int32_t& Reach(int64_t head, int64_t first, int rows) const {
    return reaches[(head * CeilDiv(queries.length, rows)) + (first / rows)];
  }

  Floats out;
  const float* lse;
  Floats dout;
  Floats dq;
  Floats dk;
  Floats dv;
  float* deltas;
  int32_t* reaches;
};

// Writes dq, and the deltas and reaches for KeyGradients.
template <typename T, typename Mask>
struct QueryGradients : Backward {
  explicit QueryGradients(const KernelCall& call)
      : Backward(call), mask(call) {}

  __device__ void operator()() const {
    const T tiles(queries.size);
    const int64_t head = queries.block_head();
    const int64_t first = FirstQuery(T::kRows);
    const HeadRows rows = queries.Rows(head, first, T::kRows);
    tiles.Load(kQ, q, rows);
    const HeadRows out_rows = outs.Rows(head, first, T::kRows);
    tiles.Load(kDOut, dout, out_rows);
    tiles.Load(kV, out, out_rows);  // Until the first values need the room.
    __syncthreads();

    float delta[T::kOwn];
    float own_lse[T::kOwn];
    for (int i = 0; i < T::kOwn; ++i) {
      const int64_t query = first + tiles.row(i);
      delta[i] = tiles.RowDot(kDOut, kV, i);
      own_lse[i] = Of(lse, head, query);
      if (tiles.leads() && query < queries.length) {
        deltas[(head * queries.length) + query] = delta[i];
      }
    }

    const int64_t earliest = mask.EarliestKey(head, first);
    if (mask.packed() && ThreadIndex() == 0) {
      Reach(head, first, T::kRows) = static_cast<int32_t>(first - earliest);
    }

    typename T::Results results = {};
    ForEachKeyTile(tiles, mask, earliest, [&](const TilePair& pair, int count) {
      const typename T::Scores scores = Scored(tiles.Multiply(kQ, kK));
      typename T::Scores slopes = tiles.Multiply(kDOut, kV);
      for (int i = 0; i < T::kOwn; ++i) {
        for (int j = 0; j < T::kOwn; ++j) {
          const int query = tiles.row(i);
          const int key = tiles.column(j);
          const float p = Probability(mask.Sees(pair, query, key),
                                      scores.at[i][j], own_lse[i]);
          const float slope = mask.Dropped(slopes.at[i][j], query, key);
          slopes.at[i][j] = SlopeAt(scores.at[i][j]) * p * (slope - delta[i]);
        }
      }
      tiles.Accumulate(slopes, kK, count, results);
    });
    tiles.Store(dq, rows, results);
  }

  Mask mask;
};

// Writes dk and dv, summed over the query heads that share a key head.
template <typename T, typename Mask>
struct KeyGradients : Backward {
  explicit KeyGradients(const KernelCall& call) : Backward(call), mask(call) {}

  __device__ void operator()() const {
    const T tiles(keys.size);
    const int64_t key_head = keys.block_head();
    const int64_t first = keys.block_tile() * T::kRows;
    const HeadRows rows = keys.Rows(key_head, first, T::kRows);
    tiles.Load(kK, k, rows);
    tiles.Load(kV, v, rows);

    typename T::Results key_results = {};
    typename T::Results value_results = {};
    for (int64_t head = key_head * group; head < (key_head + 1) * group;
         ++head) {
      for (int64_t top = causal ? first : 0; top < mask.QueriesEnd(first);
           top += T::kRows) {
        if (mask.packed() &&
            top - Reach(head, top, T::kRows) >= first + T::kRows) {
          continue;
        }
        const TilePair pair = {head, top, first};
        const HeadRows query_rows = queries.Rows(head, top, T::kRows);
        __syncthreads();
        tiles.Load(kQ, q, query_rows);
        tiles.Load(kDOut, dout, outs.Rows(head, top, T::kRows));
        mask.Load(pair);
        __syncthreads();
        typename T::Scores p = Scored(tiles.Multiply(kK, kQ));
        typename T::Scores slopes = tiles.Multiply(kV, kDOut);
        for (int j = 0; j < T::kOwn; ++j) {
          const int query = tiles.column(j);
          const float query_lse = Of(lse, head, top + query);
          const float delta = Of(deltas, head, top + query);
          for (int i = 0; i < T::kOwn; ++i) {
            const int key = tiles.row(i);
            const float whole =
                Probability(mask.Sees(pair, query, key), p.at[i][j], query_lse);
            const float slope = mask.Dropped(slopes.at[i][j], query, key);
            slopes.at[i][j] = SlopeAt(p.at[i][j]) * whole * (slope - delta);
            p.at[i][j] = mask.Dropped(whole, query, key);
          }
        }
        tiles.Accumulate(p, kDOut, query_rows.count, value_results);
        tiles.Accumulate(slopes, kQ, query_rows.count, key_results);
      }
    }
    tiles.Store(dk, rows, key_results);
    tiles.Store(dv, rows, value_results);
  }

  Mask mask;
};

template <int Width, typename Mask>
Bound BindMasked(const KernelCall& call) {
  using T = Tiles<Width, Mask::kSharedBytes>;
  const Problem problem(call);
  const auto grid = [](const Heads& owned, Tile last) {
    return Grid{.blocks = owned.Blocks(T::kRows),
                .threads = T::kSide * T::kSide,
                .shared_bytes = T::SharedBytes(last + 1)};
  };
  Stream& stream = *call.stream;
  if (call.op == "attention") {
    return BindGrid(stream, grid(problem.queries, kV), Forward<T, Mask>(call));
  }
  return InSequence({BindGrid(stream, grid(problem.queries, kDOut),
                              QueryGradients<T, Mask>(call)),
                     BindGrid(stream, grid(problem.keys, kDOut),
                              KeyGradients<T, Mask>(call))});
}

template <int Width>
Bound BindTiled(const KernelCall& call) {
  const AttentionMask mask(call);
  return mask.hides() || mask.drops()
             ? BindMasked<Width, GeneralMask<TileRows(Width)>>(call)
             : BindMasked<Width, PlainMask>(call);
}

}  // namespace

Bound BindAttentionFp32(const KernelCall& call) {
  const int64_t size = call.inputs[0].type.dim(3);
  if (size <= 64) return BindTiled<64>(call);
  if (size <= 128) return BindTiled<128>(call);
  if (size <= 256) return BindTiled<256>(call);
  // These are too rare to compile twice.
  return BindMasked<kMaxHeadSize, GeneralMask<TileRows(kMaxHeadSize)>>(call);
}

}  // namespace shardwright::cuda
