#ifndef SHARDWRIGHT_NN_LLAMA_H_
#define SHARDWRIGHT_NN_LLAMA_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "shardwright/nn/layers.h"
#include "shardwright/nn/model.h"

namespace shardwright::nn {

// The fields of a Hugging Face config.json, with every size resolved.
struct LlamaConfig {
  int64_t vocab_size = 0;
  int64_t hidden_size = 0;
  int64_t intermediate_size = 0;
  int64_t num_hidden_layers = 0;
  int64_t num_attention_heads = 0;
  int64_t num_key_value_heads = 0;
  int64_t head_dim = 0;
  double rms_norm_eps = 1e-6;
  double rope_theta = 10000;
  double initializer_range = 0.02;
  bool tie_word_embeddings = false;
  bool attention_bias = false;
  bool mlp_bias = false;
  std::optional<int64_t> pad_token_id;
};

// A Llama with the parameter names and layouts of LlamaForCausalLM. A tied
// model has no lm_head.weight.
class Llama : public Model {
 public:
  // The batch's columns, each i32[sequence_length]. targets[t] is the token
  // that follows tokens[t], or negative to mask it.
  static constexpr std::string_view kTokens = "tokens";
  static constexpr std::string_view kTargets = "targets";

  Llama(const LlamaConfig& config, int64_t sequence_length);
  ~Llama() override;

  // i32[batch, length] -> [batch, length, vocab_size]
  Tensor Logits(Tensor tokens) const;

  Tensor Loss(Inputs& inputs) const override;

 private:
  class Decoder;

  int64_t sequence_length_;
  std::unique_ptr<Decoder> decoder_;
  std::optional<Linear> head_;
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_LLAMA_H_
