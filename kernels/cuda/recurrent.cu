// The causal convolution, and the recurrent forms that generation uses.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "shardwright/ir/limits.h"
#include "shardwright/kernels/cuda/block.h"
#include "shardwright/kernels/cuda/packs.h"
#include "shardwright/kernels/sequences.h"

namespace shardwright::cuda {
namespace {

constexpr int kLags = kMaxConvTaps;

// A thread walks a run of tokens for one pack of channels, and keeps the last
// few in registers. Tokens are numbered through the batch, from its end if the
// walk goes `backwards`.
template <typename P>
struct ConvWalk {
  // Calls visit(i, pack, terms) for the tokens from `first` up to `end`. `pack`
  // is at place i of `other`, if that is present. terms[lag] is the pack of x
  // that many steps back, or zeros where the convolution has no such term.
  template <typename Visit>
  __device__ void Run(int64_t first, int64_t end, int64_t channel, int count,
                      const P& other, const Visit& visit) const {
    const int64_t begin = std::max<int64_t>(first - (taps - 1), 0);
    int64_t row = TokenAt(begin) / sequences.length;
    int64_t place = TokenAt(begin) % sequences.length;
    // Step `begin` + i has the slot i % kLags.
    typename P::Raw window[kLags] = {};
    int reaches[kLags] = {};
#pragma unroll 1
    for (int64_t step = begin; step < end; step += kLags) {
      typename P::Raw fetched[kLags] = {};
      typename P::Raw others[kLags] = {};
#pragma unroll
      for (int i = 0; i < kLags; ++i) {
        const int64_t at = (TokenAt(step + i) * channels) + channel;
        if (step + i < end) fetched[i] = x.Fetch(at, count);
        if (other.present() && step + i >= first && step + i < end)
          others[i] = other.Fetch(at, count);
      }
#pragma unroll
      for (int i = 0; i < kLags; ++i) {
        if (step + i >= end) break;
        window[i] = fetched[i];
        reaches[i] = static_cast<int>(
            std::min<int64_t>(sequences.Earlier(row, place), taps - 1));
        Advance(row, place);
        if (step + i < first) continue;
        Pack terms[kLags] = {};
#pragma unroll
        for (int lag = 0; lag < kLags; ++lag) {
          const int slot = (i + kLags - lag) % kLags;
          if ((backwards ? reaches[slot] : reaches[i]) >= lag)
            terms[lag] = P::Widen(window[slot]);
        }
        visit((TokenAt(step + i) * channels) + channel, P::Widen(others[i]),
              terms);
      }
    }
  }

  __device__ int64_t TokenAt(int64_t step) const {
    return backwards ? sequences.tokens() - 1 - step : step;
  }
  __device__ void Advance(int64_t& row, int64_t& place) const {
    const int direction = backwards ? -1 : 1;
    place += direction;
    if (place >= 0 && place < sequences.length) return;
    row += direction;
    place -= direction * sequences.length;
  }

  P x;
  Sequences sequences;
  int64_t channels;
  int taps;
  bool backwards;
};

template <typename P>
Bound BindConvOf(const KernelCall& call) {
  // The tokens before a run are read twice.
  constexpr int64_t kRun = 32;
  const ConvWalk<P> walk{P(call.inputs[0]), Sequences(call),
                         call.inputs[0].type.dim(2),
                         static_cast<int>(call.inputs[1].type.dim(1)),
                         call.attributes.Bool("transposed")};
  const Floats weight(call.inputs[1]);
  const P y(call.outputs[0]);
  const int64_t tokens = walk.sequences.tokens();
  return BindRowPacks(
      *call.stream, CeilDiv(tokens, kRun), walk.channels,
      [=] __device__(int64_t run, int64_t channel, int count) {
        Pack weights[kLags] = {};
#pragma unroll
        for (int lag = 0; lag < kLags; ++lag) {
#pragma unroll
          for (int k = 0; k < kPack; ++k) {
            if (lag < walk.taps && k < count) {
              weights[lag].at[k] =
                  weight[((channel + k + 1) * walk.taps) - 1 - lag];
            }
          }
        }
        walk.Run(run * kRun, std::min((run + 1) * kRun, tokens), channel, count,
                 P(), [&](int64_t i, const Pack& /*none*/, const Pack* terms) {
                   Pack sum = terms[0] * weights[0];
#pragma unroll
                   for (int lag = 1; lag < kLags; ++lag)
                     sum = sum + (terms[lag] * weights[lag]);
                   y.Store(i, count, sum);
                 });
      });
}

// The partial sums are f32[parts, lags, channels].
template <typename P>
Bound BindConvPartsOf(const KernelCall& call) {
  const ConvWalk<P> walk{P(call.inputs[1]), Sequences(call),
                         call.inputs[0].type.dim(2),
                         static_cast<int>(call.attributes.Int("taps")), false};
  const P dy(call.inputs[0]);
  const Floats partials(call.workspace.data(), DType::kF32);
  const int64_t tokens = walk.sequences.tokens();
  const int64_t part = ConvPartTokens(tokens);
  return BindRowPacks(
      *call.stream, CeilDiv(tokens, part), walk.channels,
      [=] __device__(int64_t index, int64_t channel, int count) {
        Pack sums[kLags] = {};
        walk.Run(index * part, std::min((index + 1) * part, tokens), channel,
                 count, dy,
                 [&](int64_t /*i*/, const Pack& slope, const Pack* terms) {
#pragma unroll
                   for (int lag = 0; lag < kLags; ++lag)
                     sums[lag] = sums[lag] + (terms[lag] * slope);
                 });
#pragma unroll
        for (int lag = 0; lag < kLags; ++lag) {
          partials.Store(
              (((index * walk.taps) + lag) * walk.channels) + channel,
              lag < walk.taps ? count : 0, sums[lag]);
        }
      });
}

Bound BindConv(const KernelCall& call) {
  const TensorType& x = call.inputs[0].type;
  return WithPacks(x.dtype, HasWholePacks(call, x.dim(2)),
                   [&]<typename P>(P) { return BindConvOf<P>(call); });
}

Bound BindConvWeightGrad(const KernelCall& call) {
  const TensorType& x = call.inputs[0].type;
  const int64_t channels = x.dim(2);
  const int64_t taps = call.attributes.Int("taps");
  const int64_t tokens = x.elements() / channels;
  const int64_t parts = CeilDiv(tokens, ConvPartTokens(tokens));
  const auto* partials = reinterpret_cast<const float*>(call.workspace.data());
  auto* dweight = call.outputs[0].As<float>();
  const Bound sum =
      BindEach(*call.stream, taps * channels, [=] __device__(int64_t i) {
        float total = 0;
        for (int64_t part = 0; part < parts; ++part)
          total += partials[(part * taps * channels) + i];
        dweight[(((i % channels) + 1) * taps) - 1 - (i / channels)] = total;
      });
  return InSequence(
      {WithPacks(x.dtype, HasWholePacks(call, channels),
                 [&]<typename P>(P) { return BindConvPartsOf<P>(call); }),
       sum});
}

// A thread has one channel of one row of the cache.
struct CachedConv {
  explicit CachedConv(const KernelCall& call)
      : tokens(call),
        latest(call.inputs[0]),
        x(call.inputs[1]),
        weight(call.inputs[2]),
        channels(call.inputs[2].type.dim(0)),
        taps(static_cast<int>(call.inputs[2].type.dim(1))) {}

  __device__ void operator()(int64_t index) const {
    const int64_t row = index / channels;
    const int64_t channel = index % channels;
    const int64_t newest = ((((row + 1) * taps) - 1) * channels) + channel;
    float window[kLags] = {};  // By lag.
    float weights[kLags] = {};
    bool has_tokens = false;
    for (int64_t token = 0; token < tokens.count; ++token) {
      if (tokens.row_of[token] != row) continue;
      const int position = tokens.position_of[token];
      float sum = 0;
#pragma unroll
      for (int lag = kLags - 1; lag >= 0; --lag) {
        if (lag >= taps) continue;
        if (!has_tokens)
          weights[lag] = weight[((channel + 1) * taps) - 1 - lag];
        if (lag == 0) {
          window[lag] = x[(token * channels) + channel];
        } else {
          window[lag] = has_tokens ? window[std::max(lag - 1, 0)]
                                   : latest[newest - ((lag - 1) * channels)];
        }
        if (lag == 0 || lag <= position) sum += weights[lag] * window[lag];
      }
      x.Set((token * channels) + channel, sum);
      has_tokens = true;
    }
#pragma unroll
    for (int lag = 0; lag < kLags; ++lag) {
      if (has_tokens && lag < taps)
        latest.Set(newest - (lag * channels), window[lag]);
    }
  }

  CachedTokens tokens;
  Floats latest, x, weight;
  int64_t channels;
  int taps;
};

// A block keeps a warp's width of the columns of one state in registers. Its
// warps take the state's rows in turn.
struct CachedDeltaRule {
  static constexpr int kBlockWarps = kMaxBlockThreads / kWarpSize;
  static constexpr int kOwnRows = kMaxDeltaKeySize / kBlockWarps;

  explicit CachedDeltaRule(const KernelCall& call)
      : tokens(call),
        states(call.inputs[0].As<float>()),
        v(call.inputs[1]),
        q(call.inputs[2]),
        k(call.inputs[3]),
        log_decay(call.inputs[4].As<float>()),
        beta(call.inputs[5]),
        heads(call.inputs[0].type.dim(1)),
        group(heads / call.inputs[2].type.dim(-2)),
        size(call.inputs[0].type.dim(2)),
        value_size(call.inputs[0].type.dim(3)),
        bands(CeilDiv(value_size, kWarpSize)) {}

  int64_t blocks() const { return tokens.rows * heads * bands; }

  __device__ int64_t column() const {
    return (BlockIndex() % bands * kWarpSize) + (ThreadIndex() % kWarpSize);
  }

  // Calls visit(i, row) for this thread's elements of the state.
  template <typename Visit>
  __device__ void ForEachRow(const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      const int row = (i * kBlockWarps) + (ThreadIndex() / kWarpSize);
      if (row < size && column() < value_size) visit(i, row);
    }
  }

  __device__ void operator()() const {
    const int64_t head = BlockIndex() / bands;  // Counted over all the rows.
    float* saved = states + (head * size * value_size) + column();
    float state[kOwnRows] = {};
    bool has_tokens = false;
    for (int64_t token = 0; token < tokens.count; ++token) {
      if (tokens.row_of[token] != head / heads) continue;
      if (!has_tokens)
        ForEachRow([&](int i, int row) { state[i] = saved[row * value_size]; });
      has_tokens = true;
      Step((token * heads) + (head % heads), tokens.position_of[token] > 0,
           state);
    }
    if (has_tokens)
      ForEachRow([&](int i, int row) { saved[row * value_size] = state[i]; });
  }

  // `own` numbers the heads through the tokens.
  __device__ void Step(int64_t own, bool continues,
                       float (&state)[kOwnRows]) const {
    const int64_t key = own / group * size;
    const int64_t value = (own * value_size) + column();
    const float decay = expf(log_decay[own]);
    const float target = column() < value_size ? v[value] : 0;
    float keys[kOwnRows] = {};
    float sum = 0;
    ForEachRow([&](int i, int row) {
      keys[i] = k[key + row];
      state[i] = continues ? state[i] * decay : 0;
      sum += keys[i] * state[i];
    });
    const float write = beta[own] * (target - BlockReduce<Add>(sum, kWarpSize));
    sum = 0;
    ForEachRow([&](int i, int row) {
      state[i] += keys[i] * write;
      sum += q[key + row] * state[i];
    });
    sum = BlockReduce<Add>(sum, kWarpSize);
    if (ThreadIndex() < kWarpSize && column() < value_size) v.Set(value, sum);
  }

  CachedTokens tokens;
  float* states;
  Floats v, q, k;
  const float* log_decay;
  Floats beta;
  int64_t heads, group, size, value_size;
  int64_t bands;  // The blocks of one state.
};

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): library.cc calls it.
void AddRecurrentKernels(Binders& binders) {
  binders["causal_conv"] = BindConv;
  binders["causal_conv_weight_grad"] = BindConvWeightGrad;
  binders["cached_conv"] = [](const KernelCall& call) {
    const CachedConv kernel(call);
    return BindEach(*call.stream, kernel.tokens.rows * kernel.channels, kernel);
  };
  binders["cached_delta_rule"] = [](const KernelCall& call) {
    const CachedDeltaRule kernel(call);
    return BindGrid(*call.stream,
                    {.blocks = kernel.blocks(), .shared_bytes = kReduceBytes},
                    kernel);
  };
}

}  // namespace shardwright::cuda
