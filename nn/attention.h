#ifndef SHARDWRIGHT_NN_ATTENTION_H_
#define SHARDWRIGHT_NN_ATTENTION_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "shardwright/nn/layers.h"

namespace shardwright::nn {

struct SelfAttentionOptions {
  int64_t heads = 1;
  int64_t kv_heads = 1;  // It must divide `heads`.
  int64_t head_size = 64;
  bool qkv_bias = false;
  bool output_bias = false;
  // If given, each head of queries and keys is normalized before it is rotated.
  std::optional<RmsNormOptions> qk_norm;
  // Multiplies the scores. The default is 1 / sqrt(head_size).
  std::optional<double> scale;
  // A token sees only so many tokens, itself included.
  std::optional<int64_t> window;
  double dropout = 0;
  std::optional<Init> init;  // As in LinearOptions.
};

// Causal grouped-query attention with rotary positions. Its submodules are
// q_proj, k_proj, v_proj and o_proj, and then q_norm and k_norm if it has them.
class SelfAttention : public Module {
 public:
  SelfAttention(Module* parent, std::string_view name, int64_t width,
                const SelfAttentionOptions& options);

  // [batch, length, width] -> the same. `rotary_table` comes from RotaryTable.
  // `positions` is only for packed rows, as in AttentionOptions.
  Tensor operator()(Operand x, Tensor rotary_table,
                    Tensor positions = {}) const;

 private:
  SelfAttentionOptions options_;
  Linear q_, k_, v_, o_;
  std::optional<RmsNorm> q_norm_, k_norm_;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_ATTENTION_H_
