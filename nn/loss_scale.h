#ifndef SHARDWRIGHT_NN_LOSS_SCALE_H_
#define SHARDWRIGHT_NN_LOSS_SCALE_H_

#include <cstdint>
#include <optional>

namespace shardwright::nn {

// The `precision.loss_scale` section of a config. Under fp16 the loss is
// multiplied by the scale, so that small gradients do not round to zero.
struct LossScale {
  // A run that never overflows stops doubling here, so its loss stays finite.
  static constexpr double kMax = 0x1p64;

  // Where a dynamic scale stands.
  struct State {
    double scale = 1;
    int hysteresis = 1;       // At 1, the next overflow halves the scale.
    int64_t clean_steps = 0;  // Since the last overflow.

    bool operator==(const State&) const = default;
  };

  // With this, the rest have no effect.
  std::optional<double> fixed;

  double initial = 65536;
  int64_t window = 1000;
  int hysteresis = 2;
  // Whether every clean step refills the hysteresis, and not only a doubling.
  bool consecutive_hysteresis = false;
  double min = 1;

  State Start() const { return {initial, hysteresis}; }

  // The state after a step, by DeepSpeed's rule. Empty if the scale should
  // halve, and is at `min` already.
  std::optional<State> After(State state, bool overflowed) const;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_LOSS_SCALE_H_
