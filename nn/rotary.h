#ifndef SHARDWRIGHT_NN_ROTARY_H_
#define SHARDWRIGHT_NN_ROTARY_H_

#include <cstdint>
#include <variant>
#include <vector>

#include "shardwright/ir/tensor.h"

namespace shardwright::nn {

// The ways to stretch a context, with the names and the maths of transformers.

// Every rotation is slowed by `factor`.
struct LinearScaling {
  double factor = 1;

  bool operator==(const LinearScaling&) const = default;
};

// A sequence longer than `max_position_embeddings` gets a larger theta.
struct DynamicScaling {
  double factor = 1;
  int64_t max_position_embeddings = 2048;

  bool operator==(const DynamicScaling&) const = default;
};

// A rotation that makes fewer than `beta_slow` turns over the original context
// is slowed by `factor`, one that makes more than `beta_fast` stays, and the
// rest are blended by their place in the head.
struct YarnScaling {
  double factor = 1;
  int64_t original_max_position_embeddings = 2048;
  double attention_factor = 1;  // Multiplies the cosines and sines.
  double beta_fast = 32;
  double beta_slow = 1;
  bool truncate = true;  // Whether the blend begins and ends at whole places.

  bool operator==(const YarnScaling&) const = default;
};

// The same with `low_freq_factor` and `high_freq_factor` turns, blended by the
// number of turns.
struct Llama3Scaling {
  double factor = 8;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  int64_t original_max_position_embeddings = 8192;

  bool operator==(const Llama3Scaling&) const = default;
};

// Each rotation is slowed by a factor of its own. A sequence that is longer
// than the original context has the long factors, for all of its tokens.
struct LongRopeScaling {
  std::vector<double> short_factor;
  std::vector<double> long_factor;
  int64_t original_max_position_embeddings = 4096;
  double attention_factor = 1;  // Multiplies the cosines and sines.

  bool operator==(const LongRopeScaling&) const = default;
};

// The fastest `partial_rotary_factor` of the rotations are slowed by `factor`,
// and the others stand still.
struct ProportionalScaling {
  double partial_rotary_factor = 1;
  double factor = 1;

  bool operator==(const ProportionalScaling&) const = default;
};

using RotaryScaling =
    std::variant<std::monostate, LinearScaling, DynamicScaling, YarnScaling,
                 Llama3Scaling, LongRopeScaling, ProportionalScaling>;

// The rotary positions of a layer.
struct Rotary {
  double theta = 10000;
  RotaryScaling scaling;
  // The first part of each head, of this share, rotates as a smaller head
  // would. With 0 the layer has no positions.
  double fraction = 1;

  // How many elements of a head rotate.
  int64_t RotatedSize(int64_t head_size) const {
    return static_cast<int64_t>(static_cast<double>(head_size) * fraction);
  }

  bool operator==(const Rotary&) const = default;
};

// The size / 2 frequencies with which `size` elements rotate. Only
// DynamicScaling and LongRopeScaling depend on the `length` of the sequence.
std::vector<double> RotaryFrequencies(int64_t size, double theta,
                                      const RotaryScaling& scaling = {},
                                      int64_t length = 0);

// The table for Rope, with any attention factor in it. It is invalid if nothing
// rotates. `positions` is i32[batch, length], and each of its rows is one
// sequence unless they are `packed`.
Tensor RotaryTableOf(const Rotary& rotary, int64_t head_size, Tensor positions,
                     bool packed);

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_ROTARY_H_
