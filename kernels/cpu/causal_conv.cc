// The causal convolution, its gradients, and its form for generation.

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "shardwright/base/status.h"
#include "shardwright/ir/limits.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/cpu/simd/recurrent_loops.h"
#include "shardwright/kernels/sequences.h"

namespace shardwright::cpu {
namespace {

using Taps = std::array<RecurrentLoops::Tap, kMaxConvTaps>;

// The channels of a task that goes through many tokens. Their weights and their
// last few tokens stay in the first cache.
constexpr int64_t kTaskChannels = 512;

// A weight [channels, taps], which goes to the workspace as f32[lags,
// channels].
class LagWeights {
 public:
  LagWeights(const KernelCall& call, const Buffer& weight)
      : weight_(RowsOf(weight)),
        channels_(weight.type.dim(0)),
        data_(reinterpret_cast<float*>(call.workspace.data())) {}

  int64_t lags() const { return weight_.stride; }
  int64_t channels() const { return channels_; }
  int64_t bytes() const { return 4 * lags() * channels_; }
  float* operator[](int64_t lag) const { return data_ + (lag * channels_); }

  void Fill(int64_t first_channel, int64_t count) const {
    for (int64_t lag = 0; lag < lags(); ++lag) {
      for (int64_t i = first_channel; i < first_channel + count; ++i)
        (*this)[lag][i] = weight_[i].Get(lags() - 1 - lag);
    }
  }

 private:
  Rows weight_;
  int64_t channels_;
  float* data_;
};

absl::StatusOr<Work> BindCausalConv(const KernelCall& call) {
  const Sequences sequences(call);
  const Rows x = RowsOf(call.inputs[0]);
  const LagWeights weights(call, call.inputs[1]);
  const Rows y = RowsOf(call.outputs[0]);
  const bool transposed = call.attributes.Bool("transposed");
  SW_RETURN_IF_ERROR(CheckWorkspace(call, weights.bytes()));
  const auto convolve = [=](int64_t token) {
    const int64_t row = token / sequences.length;
    Taps taps;
    size_t count = 0;
    for (int64_t lag = 0; lag < weights.lags(); ++lag) {
      const int64_t later = (token % sequences.length) + (transposed ? lag : 0);
      if (later < sequences.length && sequences.Earlier(row, later) >= lag)
        taps[count++] = {x[transposed ? token + lag : token - lag],
                         weights[lag]};
    }
    RecurrentLoops::Get().convolve({taps.data(), count}, y[token], x.stride);
  };
  return InTurn(
      OverElements(x.stride, [=](int64_t start,
                                 int64_t size) { weights.Fill(start, size); }),
      OverRows(sequences.tokens(), x.stride, convolve));
}

// Parts of the tokens are summed side by side, and then the parts' sums.
absl::StatusOr<Work> BindConvWeightGrad(const KernelCall& call) {
  const Sequences sequences(call);
  const Rows dy = RowsOf(call.inputs[0]);
  const Rows x = RowsOf(call.inputs[1]);
  auto* dweight = call.outputs[0].As<float>();
  const int64_t channels = x.stride;
  const int64_t lags = call.attributes.Int("taps");
  const int64_t part = ConvPartTokens(sequences.tokens());
  const int64_t parts = CeilDiv(sequences.tokens(), part);
  SW_RETURN_IF_ERROR(CheckWorkspace(call, 4 * parts * lags * channels));
  const Rows partials{{call.workspace.data(), DType::kF32}, channels};

  const auto sum_part = [=](int64_t index) {
    std::fill_n(partials[index * lags].f32(), lags * channels, 0.0F);
    const int64_t end = std::min(sequences.tokens(), (index + 1) * part);
    for (int64_t token = index * part; token < end; ++token) {
      const int64_t count =
          std::min(lags, 1 + sequences.Earlier(token / sequences.length,
                                               token % sequences.length));
      Taps taps;
      for (int64_t lag = 0; lag < count; ++lag)
        taps[lag] = {x[token - lag], partials[(index * lags) + lag].f32()};
      RecurrentLoops::Get().convolve_grad(std::span(taps).first(count),
                                          dy[token], channels);
    }
  };
  const auto sum_parts = [=](int64_t lag) {
    const Floats total = partials[lag];
    for (int64_t index = 1; index < parts; ++index) {
      ElementLoops::Get().accumulate(partials[(index * lags) + lag], total,
                                     channels);
    }
    for (int64_t i = 0; i < channels; ++i)
      dweight[(i * lags) + lags - 1 - lag] = total.f32()[i];
  };
  return InTurn(OverRows(parts, part * channels, sum_part),
                OverRows(lags, parts * channels, sum_parts));
}

absl::StatusOr<Work> BindCachedConv(const KernelCall& call) {
  const CachedTokens tokens(call);
  const Rows latest = RowsOf(call.inputs[0]);
  const Rows x = RowsOf(call.inputs[1]);
  const LagWeights weights(call, call.inputs[2]);
  const int64_t lags = weights.lags();
  SW_RETURN_IF_ERROR(CheckWorkspace(call, weights.bytes()));
  const auto convolve = [=](int64_t channel, int64_t count) {
    weights.Fill(channel, count);
    for (int64_t token = 0; token < tokens.count; ++token) {
      const int64_t row = tokens.row_of[token];
      if (row < 0 || row >= tokens.rows) continue;
      const Rows own = latest.From(row * lags, channel);
      Taps taps;
      for (int64_t i = 0; i < lags; ++i) {
        ElementLoops::Get().convert(
            i + 1 < lags ? own[i + 1] : x[token] + channel, own[i], count);
        taps[lags - 1 - i] = {own[i], weights[lags - 1 - i] + channel};
      }
      const int64_t earlier =
          std::clamp<int64_t>(tokens.position_of[token], 0, lags - 1);
      RecurrentLoops::Get().convolve(std::span(taps).first(earlier + 1),
                                     x[token] + channel, count);
    }
  };
  return [=](ThreadPool& pool) {
    return ForEachPiece(pool, weights.channels(), kTaskChannels, convolve);
  };
}

}  // namespace

void AddCausalConvKernels(Binders& binders) {
  binders["cached_conv"] = BindCachedConv;
  binders["causal_conv"] = BindCausalConv;
  binders["causal_conv_weight_grad"] = BindConvWeightGrad;
}

}  // namespace shardwright::cpu
