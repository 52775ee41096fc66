#include "shardwright/models/gemma2/family.h"

#include <cmath>
#include <memory>
#include <optional>

#include "shardwright/models/llama/fields.h"

namespace shardwright {
namespace {

constexpr LlamaDefaults kGemma2Defaults = {
    .vocab_size = 256000,
    .hidden_size = 2304,
    .intermediate_size = 9216,
    .num_hidden_layers = 26,
    .num_attention_heads = 8,
    .num_key_value_heads = 4,
    .head_dim = 256,
    .tie_word_embeddings = true,
    .pad_token_id = 0,
    .rotary = {.max_position_embeddings = 8192}};

std::unique_ptr<nn::LanguageModel> BuildGemma2(ModelFields& fields,
                                               int64_t length, nn::Row row) {
  fields.Require("hidden_activation", "gelu_pytorch_tanh");
  fields.Require("use_bidirectional_attention", false);
  fields.Ignore("cache_implementation");

  nn::LlamaConfig c = ReadDecoderFields(fields, kGemma2Defaults);
  c.attention_bias = fields.Flag("attention_bias");
  ReadAlternatingWindows(fields, /*period=*/2, 4096, c);
  const nn::Rotary rotary = ReadRotary(fields, kGemma2Defaults.rotary);
  const auto scalar =
      static_cast<double>(fields.Size("query_pre_attn_scalar", 256, kMaxInt));
  const std::optional<double> softcap =
      ReadSoftCap(fields, "attn_logit_softcapping", 50);

  nn::DecoderConfig decoder = nn::DecoderConfigOf(c);
  decoder.embedding_scale = std::sqrt(static_cast<double>(c.hidden_size));
  decoder.final_norm.zero_centered = true;
  decoder.logit_cap = ReadSoftCap(fields, "final_logit_softcapping", 30);
  for (nn::DecoderConfig::Layer& layer : decoder.layers) {
    layer.norm.zero_centered = true;
    layer.post_norms = true;
    layer.mlp.activation = GeluTanh;
    layer.rotary = rotary;
    layer.attention.scale = 1 / std::sqrt(scalar);
    layer.attention.softcap = softcap;
  }
  return std::make_unique<nn::Decoder>(decoder, length, row);
}

}  // namespace

ModelFamily Gemma2Family() {
  return {"gemma2", BuildGemma2, "Gemma2ForCausalLM", LlamaTensorNames()};
}

}  // namespace shardwright
