#include "shardwright/nn/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace shardwright::nn {
namespace {

float Stretch(float frequency, const Llama3Scaling& s) {
  const double turns = static_cast<double>(s.original_max_position_embeddings) *
                       frequency / (2 * std::numbers::pi);
  const auto kept = static_cast<float>(std::clamp(
      (turns - s.low_freq_factor) / (s.high_freq_factor - s.low_freq_factor),
      0.0, 1.0));
  return ((1 - kept) * frequency / static_cast<float>(s.factor)) +
         (kept * frequency);
}

}  // namespace

// In fp32, as transformers has them: an angle is a position times one of these,
// so a difference in the last bit grows along the sequence.
std::vector<double> RotaryFrequencies(
    int64_t head_size, double theta,
    const std::optional<Llama3Scaling>& scaling) {
  std::vector<double> frequencies;
  for (int64_t i = 0; i < head_size; i += 2) {
    const float exponent =
        static_cast<float>(i) / static_cast<float>(head_size);
    const float frequency = 1 / std::pow(static_cast<float>(theta), exponent);
    frequencies.push_back(scaling ? Stretch(frequency, *scaling) : frequency);
  }
  return frequencies;
}

}  // namespace shardwright::nn
