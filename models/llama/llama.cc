#include "shardwright/models/llama/llama.h"

#include <algorithm>

namespace shardwright::nn {
namespace {

DecoderConfig::Layer LlamaLayer(const LlamaConfig& c, const Init& init) {
  DecoderConfig::Layer layer;
  layer.norm = {.epsilon = c.rms_norm_eps};
  layer.rotary = {c.rope_theta, c.rope_scaling, c.partial_rotary_factor};
  layer.attention = {.heads = c.num_attention_heads,
                     .kv_heads = c.num_key_value_heads,
                     .head_size = c.head_dim,
                     .qkv_bias = c.attention_bias || c.qkv_bias,
                     .output_bias = c.attention_bias,
                     .window = c.sliding_window,
                     .dropout = c.attention_dropout,
                     .init = init};
  if (c.qk_norm) layer.attention.qk_norm = layer.norm;
  layer.mlp_hidden = c.intermediate_size;
  layer.mlp = {.bias = c.mlp_bias, .init = init};
  if (c.num_local_experts != 0) {
    layer.mlp_name = "block_sparse_moe";
    layer.experts =
        ExpertsOptions{c.num_local_experts, c.num_experts_per_tok, init};
  }
  return layer;
}

}  // namespace

DecoderConfig DecoderConfigOf(const LlamaConfig& config) {
  const Init init = Init::Normal(static_cast<float>(config.initializer_range));
  DecoderConfig decoder{.vocab_size = config.vocab_size,
                        .width = config.hidden_size,
                        .final_norm = {.epsilon = config.rms_norm_eps},
                        .init = init,
                        .padding_id = config.pad_token_id,
                        .tied = config.tie_word_embeddings,
                        .balancing_coefficient = config.router_aux_loss_coef};
  for (int64_t i = 0; i < config.num_hidden_layers; ++i) {
    decoder.layers.push_back(LlamaLayer(config, init));
    if (std::ranges::count(config.full_attention_layers, i) > 0) {
      decoder.layers.back().attention.window.reset();
    }
  }
  return decoder;
}

}  // namespace shardwright::nn
