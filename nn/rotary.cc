#include "shardwright/nn/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "shardwright/ir/experts.h"
#include "shardwright/ir/functions.h"

namespace shardwright::nn {
namespace {

// `kept` is the share of the frequency that is not slowed.
float Blend(float frequency, double factor, double kept) {
  const auto share = static_cast<float>(std::clamp(kept, 0.0, 1.0));
  return ((1 - share) * frequency / static_cast<float>(factor)) +
         (share * frequency);
}

double KeptByLlama3(const Llama3Scaling& s, float frequency) {
  const double turns = static_cast<double>(s.original_max_position_embeddings) *
                       frequency / (2 * std::numbers::pi);
  return (turns - s.low_freq_factor) / (s.high_freq_factor - s.low_freq_factor);
}

double KeptByYarn(const YarnScaling& s, double size, double theta,
                  double pair) {
  const auto pair_that_makes = [&](double turns) {
    const auto context =
        static_cast<double>(s.original_max_position_embeddings);
    return size * std::log(context / (turns * 2 * std::numbers::pi)) /
           (2 * std::log(theta));
  };
  double low = pair_that_makes(s.beta_fast);
  double high = pair_that_makes(s.beta_slow);
  low = std::max(s.truncate ? std::floor(low) : low, 0.0);
  high = std::min(s.truncate ? std::ceil(high) : high, size - 1);
  return 1 - ((pair - low) / (high == low ? 0.001 : high - low));
}

double GrowTheta(const DynamicScaling& s, double size, double theta,
                 int64_t length) {
  const double stretch =
      std::max(1.0, static_cast<double>(length) /
                        static_cast<double>(s.max_position_embeddings));
  return theta * std::pow((s.factor * (stretch - 1)) + 1, size / (size - 2));
}

float SlowByLongRope(const LongRopeScaling& s, float wavelength, int64_t pair,
                     int64_t length) {
  const std::vector<double>& factors =
      length > s.original_max_position_embeddings ? s.long_factor
                                                  : s.short_factor;
  const double factor = pair < std::ssize(factors) ? factors[pair] : 1;
  return 1 / (static_cast<float>(factor) * wavelength);
}

double AttentionFactor(const RotaryScaling& scaling) {
  if (const auto* yarn = std::get_if<YarnScaling>(&scaling))
    return yarn->attention_factor;
  const auto* longrope = std::get_if<LongRopeScaling>(&scaling);
  return longrope == nullptr ? 1 : longrope->attention_factor;
}

// f32[batch, length, 1]: 1 for each token of a packed sequence that has more
// than `limit` tokens, and 0 for the others.
Tensor IsInLongSequence(Tensor positions, int64_t limit) {
  const auto above = [](Tensor x, int64_t bound) {
    return Greater(x, Full(x, {DType::kF32}, static_cast<double>(bound)));
  };
  const Tensor places = Reshape(Cast(positions, DType::kF32),
                                {positions.dim(0), positions.dim(1), 1});
  return above(SequenceMean(above(places, limit - 1), positions), 0);
}

}  // namespace

// In fp32, as transformers has them: an angle is a position times one of these,
// so a difference in the last bit grows along the sequence.
std::vector<double> RotaryFrequencies(int64_t size, double theta,
                                      const RotaryScaling& scaling,
                                      int64_t length) {
  const auto width = static_cast<float>(size);
  if (const auto* dynamic = std::get_if<DynamicScaling>(&scaling)) {
    theta = GrowTheta(*dynamic, width, theta, length);
  }
  std::vector<double> frequencies;
  for (int64_t i = 0; i < size / 2; ++i) {
    const auto pair = static_cast<float>(i);
    const float wavelength =
        std::pow(static_cast<float>(theta), 2 * pair / width);
    float frequency = 1 / wavelength;
    if (const auto* linear = std::get_if<LinearScaling>(&scaling)) {
      frequency = Blend(frequency, linear->factor, 0);
    } else if (const auto* yarn = std::get_if<YarnScaling>(&scaling)) {
      frequency =
          Blend(frequency, yarn->factor, KeptByYarn(*yarn, width, theta, pair));
    } else if (const auto* llama3 = std::get_if<Llama3Scaling>(&scaling)) {
      frequency =
          Blend(frequency, llama3->factor, KeptByLlama3(*llama3, frequency));
    } else if (const auto* longrope = std::get_if<LongRopeScaling>(&scaling)) {
      frequency = SlowByLongRope(*longrope, wavelength, i, length);
    } else if (const auto* part = std::get_if<ProportionalScaling>(&scaling)) {
      const bool turns = pair + 1 <= part->partial_rotary_factor * width / 2;
      frequency = turns ? Blend(frequency, part->factor, 0) : 0;
    }
    frequencies.push_back(frequency);
  }
  return frequencies;
}

Tensor RotaryTableOf(const Rotary& rotary, int64_t head_size, Tensor positions,
                     bool packed) {
  const int64_t size = rotary.RotatedSize(head_size);
  if (size == 0) return {};
  const auto table_for = [&](int64_t length) {
    return RotaryTable(positions, RotaryFrequencies(size, rotary.theta,
                                                    rotary.scaling, length));
  };
  const int64_t length = positions.dim(-1);
  Tensor table = table_for(length);
  const auto* longrope = std::get_if<LongRopeScaling>(&rotary.scaling);
  if (packed && longrope != nullptr &&
      length > longrope->original_max_position_embeddings) {
    const Tensor is_long =
        IsInLongSequence(positions, longrope->original_max_position_embeddings);
    const Tensor if_long = table * is_long;
    const Tensor is_short = 1.0 - is_long;
    table = if_long + (table_for(1) * is_short);
  }
  const double factor = AttentionFactor(rotary.scaling);
  return factor == 1 ? table : table * factor;
}

}  // namespace shardwright::nn
