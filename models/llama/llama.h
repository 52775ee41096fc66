#ifndef SHARDWRIGHT_MODELS_LLAMA_LLAMA_H_
#define SHARDWRIGHT_MODELS_LLAMA_LLAMA_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "shardwright/nn/decoder.h"
#include "shardwright/nn/rotary.h"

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
  double attention_dropout = 0;
  RotaryScaling rope_scaling;

  // A token sees only so many tokens, itself included, except in these layers.
  std::optional<int64_t> sliding_window;
  std::vector<int64_t> full_attention_layers;
  bool qkv_bias = false;  // As attention_bias, but not on the output.
  bool qk_norm = false;   // An RMS norm over each head of queries and keys.

  // Unless this is 0, each MLP is a mixture of so many experts.
  int64_t num_local_experts = 0;
  int64_t num_experts_per_tok = 2;
  // What each target's loss gains of its sequence's balancing loss.
  double router_aux_loss_coef = 0;

  double partial_rotary_factor = 1;  // The share of each head that rotates.
};

// The layers that `config` describes, for a family that changes some of them.
DecoderConfig DecoderConfigOf(const LlamaConfig& config);

// The decoder of Llama, Mistral, Qwen2, Qwen3 and Mixtral, with the parameter
// names and layouts of their Hugging Face files. A tied model has no
// lm_head.weight.
class Llama : public Decoder {
 public:
  Llama(const LlamaConfig& config, int64_t length, Row row = Row::kSequence)
      : Decoder(DecoderConfigOf(config), length, row) {}
};

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_MODELS_LLAMA_LLAMA_H_
