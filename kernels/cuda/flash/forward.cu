// The forward pass of flash attention, with an online softmax.

#include <cmath>
#include <cstdint>
#include <numbers>

#include "shardwright/kernels/cuda/flash/dropout.h"
#include "shardwright/kernels/cuda/flash/flash.h"
#include "shardwright/kernels/cuda/flash/problem.h"

namespace shardwright::cuda::flash {
namespace {

// The softmax of a lane's rows over the keys so far, in base 2.
template <int LaneRows>
class OnlineSoftmax {
 public:
  __device__ OnlineSoftmax() {
#pragma unroll
    for (float& value : max_) value = -INFINITY;
  }

  // Turns scores into weights, relative to the largest score so far. Where that
  // has risen, it fades the results of the earlier keys to match.
  template <typename Scores, typename Results>
  __device__ void Add(Scores& scores, float scale, Results& results) {
#pragma unroll
    for (int r = 0; r < LaneRows; ++r) {
      float top = scores(r, 0);
#pragma unroll
      for (int c = 1; c < Scores::kLaneColumns; ++c) {
        top = fmaxf(top, scores(r, c));
      }
      top = fmaxf(top, __shfl_xor_sync(kAllLanes, top, 1));
      top = fmaxf(top, __shfl_xor_sync(kAllLanes, top, 2));
      top = fmaxf(max_[r], top * scale);
      // While no key has been seen, subtracting the maximum would make NaN.
      const float shift = top == -INFINITY ? 0 : top;
      const float fade = Exp2(max_[r] - shift);
      max_[r] = top;
      sum_[r] *= fade;
#pragma unroll
      for (int c = 0; c < Results::kLaneColumns; ++c) results(r, c) *= fade;
#pragma unroll
      for (int c = 0; c < Scores::kLaneColumns; ++c) {
        scores(r, c) = Exp2((scores(r, c) * scale) - shift);
        sum_[r] += scores(r, c);
      }
    }
  }

  // Normalises row r of the results, multiplies it by `gain`, and gives the
  // row's log-sum-exp. with_sink(lse) completes the softmax.
  template <typename WithSink, typename Results>
  __device__ float Finish(int r, float gain, const WithSink& with_sink,
                          Results& results) const {
    float sum = sum_[r] + __shfl_xor_sync(kAllLanes, sum_[r], 1);
    sum += __shfl_xor_sync(kAllLanes, sum, 2);
    const AttentionScores::Softmax softmax =
        with_sink((max_[r] + log2f(sum)) * std::numbers::ln2_v<float>);
    const float factor = gain * softmax.share / sum;
#pragma unroll
    for (int c = 0; c < Results::kLaneColumns; ++c) results(r, c) *= factor;
    return softmax.lse;
  }

 private:
  float max_[LaneRows];
  float sum_[LaneRows] = {};  // Of this lane's columns.
};

template <DType Type, int Width>
struct Forward : Problem {
  static constexpr Tiling kTiling = ForwardTiling(Width);
  static constexpr int kStrips = kTiling.strips;
  static constexpr int kRows = kTiling.streamed_rows;
  static constexpr int kExchange = kTiling.tile_bytes() / 4;
  using Sweep = KeySweep<Width, kStrips, kRows, kTiling.splits>;
  using Part = Sweep::Part;
  using Scores = Sweep::Scores;
  using Shared = Tile<Type, Width>;

  Forward(const KernelCall& call, const uint8_t* skipped)
      : Problem(call, skipped),
        out(HeadsBuffer(call.outputs[0])),
        lse(call.outputs[1].As<float>()) {}

  int64_t blocks() const { return q.Tasks(Sweep::kOwnedRows); }

  __device__ void operator()() const {
    const Sweep sweep(*this, static_cast<int>(BlockIndex()));
    if (sweep.idle()) return;
    const int64_t head = q.Index(sweep.row(), sweep.head());
    const Shared queries;
    queries.template Load<Sweep::kOwnedRows>(
        q.Rows(sweep.row(), sweep.head(), sweep.block_query()));

    WarpMatrix<kStrips, Part::kColumns> results;
    OnlineSoftmax<Scores::kLaneRows> softmax;
    sweep.Run(queries.From(Sweep::kOwnedRows),
              [&](const Shared& keys, const Shared& values, int key) {
                Kept<kStrips, kRows> kept;
                if (mask.drops()) {
                  kept = Kept<kStrips, kRows>::ByQuery(mask, head,
                                                       sweep.warp_query(), key);
                }
                Scores scores =
                    Part::template Dot<kRows>(queries, keys, kExchange);
                Cap(scores);
                sweep.Mask(scores, key);
                softmax.Add(scores, scale_log2, results);
                if (mask.drops()) kept.Apply(scores);
                values.From(0, Part::column()).Accumulate(scores, results);
              });

    const auto with_sink = [&](float of_keys) {
      return scoring.WithSink(sweep.head(), of_keys);
    };
#pragma unroll
    for (int r = 0; r < Scores::kLaneRows; ++r) {
      const float value = softmax.Finish(r, mask.gain(), with_sink, results);
      if (Lane() % 4 == 0 && Part::column() == 0 && sweep.Computes(r)) {
        lse[(head * q.length) + sweep.warp_query() + Scores::Row(r)] = value;
      }
    }
    sweep.Store(queries, results, out);
  }

  Heads out;
  float* lse;
};

}  // namespace

Bound BindForward(const KernelCall& call, const uint8_t* skipped) {
  return BindForHeads<Forward>(call, call, skipped);
}

}  // namespace shardwright::cuda::flash
