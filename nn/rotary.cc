#include "shardwright/nn/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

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

}  // namespace

double ScoreFactor(const RotaryScaling& scaling) {
  const auto* yarn = std::get_if<YarnScaling>(&scaling);
  return yarn == nullptr ? 1 : yarn->attention_factor * yarn->attention_factor;
}

// In fp32, as transformers has them: an angle is a position times one of these,
// so a difference in the last bit grows along the sequence.
std::vector<double> RotaryFrequencies(int64_t head_size, double theta,
                                      const RotaryScaling& scaling,
                                      int64_t length) {
  const auto size = static_cast<float>(head_size);
  if (const auto* dynamic = std::get_if<DynamicScaling>(&scaling)) {
    theta = GrowTheta(*dynamic, size, theta, length);
  }
  std::vector<double> frequencies;
  for (int64_t i = 0; i < head_size / 2; ++i) {
    const auto pair = static_cast<float>(i);
    float frequency = 1 / std::pow(static_cast<float>(theta), 2 * pair / size);
    if (const auto* linear = std::get_if<LinearScaling>(&scaling)) {
      frequency = Blend(frequency, linear->factor, 0);
    } else if (const auto* yarn = std::get_if<YarnScaling>(&scaling)) {
      frequency =
          Blend(frequency, yarn->factor, KeptByYarn(*yarn, size, theta, pair));
    } else if (const auto* llama3 = std::get_if<Llama3Scaling>(&scaling)) {
      frequency =
          Blend(frequency, llama3->factor, KeptByLlama3(*llama3, frequency));
    }
    frequencies.push_back(frequency);
  }
  return frequencies;
}

}  // namespace shardwright::nn
