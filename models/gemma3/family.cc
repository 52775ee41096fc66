#include "shardwright/models/gemma3/family.h"

#include <cmath>
#include <memory>

#include "shardwright/models/llama/fields.h"

namespace shardwright {
namespace {

constexpr LlamaDefaults kGemma3Defaults = {.vocab_size = 262208,
                                           .hidden_size = 2304,
                                           .intermediate_size = 9216,
                                           .num_hidden_layers = 26,
                                           .num_attention_heads = 8,
                                           .num_key_value_heads = 4,
                                           .head_dim = 256,
                                           .tie_word_embeddings = true,
                                           .pad_token_id = 0,
                                           .rotary = {1e6, 131072}};

// Without layer_types, every sliding_window_pattern-th layer has full
// attention.
void ReadLocalLayers(ModelFields& fields, nn::LlamaConfig& c) {
  const int64_t pattern =
      fields.OptionalInteger("sliding_window_pattern", 1, kMaxInt).value_or(6);
  fields.Ignore("sliding_window_pattern");
  AcceptUnusedField(fields, "_sliding_window_pattern");
  ReadAlternatingWindows(fields, pattern, 4096, c);
  if (!fields.Get("layer_types").is_null())
    fields.WarnIfSet("sliding_window_pattern", "layer_types is given");
}

std::unique_ptr<nn::LanguageModel> BuildGemma3(ModelFields& fields,
                                               int64_t length, nn::Row row) {
  fields.Require("hidden_activation", "gelu_pytorch_tanh");
  fields.Require("attn_logit_softcapping", nullptr);
  fields.Require("final_logit_softcapping", nullptr);
  fields.Require("use_bidirectional_attention", false);
  fields.Ignore("cache_implementation");

  nn::LlamaConfig c = ReadDecoderFields(fields, kGemma3Defaults);
  c.attention_bias = fields.Flag("attention_bias");
  ReadLocalLayers(fields, c);
  const RotaryByLayerType rotary = ReadRotaryByLayerType(
      fields, kGemma3Defaults.rotary, "rope_local_base_freq", 1e4);
  const auto scalar =
      static_cast<double>(fields.Size("query_pre_attn_scalar", 256, kMaxInt));

  nn::DecoderConfig decoder = nn::DecoderConfigOf(c);
  decoder.embedding_scale = std::sqrt(static_cast<double>(c.hidden_size));
  decoder.final_norm.zero_centered = true;
  for (nn::DecoderConfig::Layer& layer : decoder.layers) {
    layer.norm.zero_centered = true;
    layer.post_norms = true;
    layer.mlp.activation = GeluTanh;
    layer.rotary = layer.attention.window ? rotary.sliding_attention
                                          : rotary.full_attention;
    layer.attention.qk_norm = layer.norm;
    layer.attention.scale = 1 / std::sqrt(scalar);
  }
  return std::make_unique<nn::Decoder>(decoder, length, row);
}

}  // namespace

ModelFamily Gemma3Family() {
  TensorNames tensors = LlamaTensorNames();
  tensors.wrapper = {"gemma3", "Gemma3ForConditionalGeneration", /*tied=*/true};
  return {"gemma3_text", BuildGemma3, "Gemma3ForCausalLM", tensors};
}

}  // namespace shardwright
