#ifndef SHARDWRIGHT_NN_DELTA_NET_H_
#define SHARDWRIGHT_NN_DELTA_NET_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "shardwright/nn/layers.h"

namespace shardwright::nn {

struct DeltaNetOptions {
  int64_t key_heads = 1;  // It must divide `value_heads`.
  int64_t value_heads = 1;
  int64_t key_size = 128;
  int64_t value_size = 128;
  int64_t taps = 4;          // Of the convolution.
  double epsilon = 1e-6;     // Of the norm over each head's result.
  std::optional<Init> init;  // As in LinearOptions.
};

// Gated DeltaNet, the linear attention of Qwen3.5, with the names that
// transformers gives its parameters. Queries, keys and values pass a causal
// convolution and go to GatedDeltaRule, whose result is normalized and gated.
class GatedDeltaNet : public Module {
 public:
  GatedDeltaNet(Module* parent, std::string_view name, int64_t width,
                const DeltaNetOptions& options);

  // [batch, length, width] -> the same. `positions` is only for packed rows, as
  // in AttentionOptions.
  Tensor operator()(Operand x, Tensor positions = {}) const;

 private:
  int64_t keys() const { return options_.key_heads * options_.key_size; }
  int64_t values() const { return options_.value_heads * options_.value_size; }
  int64_t channels() const { return (2 * keys()) + values(); }

  DeltaNetOptions options_;
  Linear qkv_, gate_, beta_, step_;
  Parameter conv_, step_bias_, log_rate_;
  RmsNorm norm_;
  Linear out_;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_DELTA_NET_H_
