#ifndef SHARDWRIGHT_NN_ROTARY_H_
#define SHARDWRIGHT_NN_ROTARY_H_

#include <cstdint>
#include <variant>
#include <vector>

namespace shardwright::nn {

// The ways to stretch a context, with the names and the maths of transformers.

// Every rotation is slowed by `factor`.
struct LinearScaling {
  double factor = 1;
};

// A sequence longer than `max_position_embeddings` gets a larger theta.
struct DynamicScaling {
  double factor = 1;
  int64_t max_position_embeddings = 2048;
};

// A rotation that makes fewer than `beta_slow` turns over the original context
// is slowed by `factor`, one that makes more than `beta_fast` stays, and the
// rest are blended by their place in the head.
struct YarnScaling {
  double factor = 1;
  int64_t original_max_position_embeddings = 2048;
  double attention_factor = 1;  // Multiplies queries and keys.
  double beta_fast = 32;
  double beta_slow = 1;
  bool truncate = true;  // Whether the blend begins and ends at whole places.
};

// The same with `low_freq_factor` and `high_freq_factor` turns, blended by the
// number of turns.
struct Llama3Scaling {
  double factor = 8;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  int64_t original_max_position_embeddings = 8192;
};

using RotaryScaling = std::variant<std::monostate, LinearScaling,
                                   DynamicScaling, YarnScaling, Llama3Scaling>;

// The rotary positions of a layer.
struct Rotary {
  double theta = 10000;
  RotaryScaling scaling;
};

// What the scaling multiplies attention scores by. YaRN has a factor on both
// queries and keys, which is its square on their products.
double ScoreFactor(const RotaryScaling& scaling);

// The head_size / 2 frequencies for RotaryTable. Only DynamicScaling depends on
// the `length` of the sequences.
std::vector<double> RotaryFrequencies(int64_t head_size, double theta,
                                      const RotaryScaling& scaling = {},
                                      int64_t length = 0);

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_ROTARY_H_
