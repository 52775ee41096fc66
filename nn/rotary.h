#ifndef SHARDWRIGHT_NN_ROTARY_H_
#define SHARDWRIGHT_NN_ROTARY_H_

#include <cstdint>
#include <optional>
#include <vector>

namespace shardwright::nn {

// How Llama 3.1 and later stretch their context. A rotation that makes fewer
// than `low_freq_factor` turns over the original context is slowed by `factor`,
// one that makes more than `high_freq_factor` stays, and the rest are blended.
struct Llama3Scaling {
  double factor = 8;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  int64_t original_max_position_embeddings = 8192;
};

// The head_size / 2 frequencies for RotaryTable.
std::vector<double> RotaryFrequencies(
    int64_t head_size, double theta,
    const std::optional<Llama3Scaling>& scaling = std::nullopt);

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_ROTARY_H_
