#ifndef SHARDWRIGHT_NN_ATTENTION_H_
#define SHARDWRIGHT_NN_ATTENTION_H_

#include <array>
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

  // Whether one layer, qkv_proj, stands for the three projections.
  bool joined = false;
  // Whether `qk_norm` is one norm over all heads together.
  bool qk_norm_spans_heads = false;
  // If given, each head of values is normalized, with no weight.
  std::optional<double> v_norm_epsilon;
  // Whether k_proj gives the values too, so that there is no v_proj.
  bool keys_are_values = false;
  // Whether it attends to the keys and values of an earlier layer, and so has
  // no weights for them.
  bool borrows_kv = false;
  // Whether q_proj gives a second vector for each head, whose sigmoid
  // multiplies that head's result.
  bool output_gate = false;
  // Whether each head has a learned logit that takes a share of the softmax.
  bool sinks = false;
  std::optional<double> softcap;  // As in AttentionOptions.
};

// Both are [batch, length, kv_heads, head_size], as attention reads them.
struct KeysAndValues {
  Tensor keys;
  Tensor values;
};

// Causal grouped-query attention with rotary positions. Its submodules are
// q_proj, k_proj, v_proj and o_proj, and then q_norm and k_norm if it has them.
class SelfAttention : public Module {
 public:
  SelfAttention(Module* parent, std::string_view name, int64_t width,
                const SelfAttentionOptions& options);

  // [batch, length, width] -> the same. `rotary_table` comes from
  // RotaryTableOf, and if it is invalid nothing rotates. `positions` is only
  // for packed rows, as in AttentionOptions. With `borrows_kv` it reads `kv`,
  // and otherwise it leaves its own there, if `kv` is given.
  Tensor operator()(Operand x, Tensor rotary_table, Tensor positions = {},
                    KeysAndValues* kv = nullptr) const;

 private:
  enum Part : uint8_t { kQueries, kKeys, kValues };

  // The outputs of a projection, or 0 if there is none.
  int64_t WidthOf(Part part) const;
  // `joined` is the result of qkv_proj, if there is that layer.
  Tensor Project(Part part, const Operand& x, Tensor joined) const;
  Tensor SplitHeads(const Operand& x) const;
  Tensor NormAndRotate(const Operand& x, const std::optional<RmsNorm>& norm,
                       Tensor rotary_table) const;
  KeysAndValues MakeKeysAndValues(const Operand& x, Tensor joined,
                                  Tensor rotary_table) const;

  SelfAttentionOptions options_;
  std::array<std::optional<Linear>, 3> projections_;  // By Part.
  std::optional<Linear> qkv_, o_;
  std::optional<RmsNorm> q_norm_, k_norm_;
  std::optional<Parameter> sinks_;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_ATTENTION_H_
