#include "shardwright/models/olmo/family.h"

#include <memory>

#include "shardwright/models/llama/fields.h"

namespace shardwright {
namespace {

constexpr LlamaDefaults kOlmoDefaults = {
    .vocab_size = 50304, .rms_norm_eps = 1e-5, .pad_token_id = 1};

nn::DecoderConfig OlmoDecoder(ModelFields& fields, nn::LlamaConfig c) {
  c.attention_bias = fields.Flag("attention_bias");
  c.qk_norm = true;
  nn::DecoderConfig decoder = nn::DecoderConfigOf(c);
  for (nn::DecoderConfig::Layer& layer : decoder.layers) {
    layer.pre_norms = false;
    layer.post_norms = true;
    layer.attention.qk_norm_spans_heads = true;
  }
  return decoder;
}

std::unique_ptr<nn::LanguageModel> BuildOlmo2(ModelFields& fields,
                                              int64_t length, nn::Row row) {
  return std::make_unique<nn::Decoder>(
      OlmoDecoder(fields, ReadLlamaFields(fields, kOlmoDefaults)), length, row);
}

std::unique_ptr<nn::LanguageModel> BuildOlmo3(ModelFields& fields,
                                              int64_t length, nn::Row row) {
  constexpr double kTheta = 5e5;
  fields.Require("hidden_act", "silu");
  nn::LlamaConfig c = ReadDecoderFields(fields, kOlmoDefaults);
  ReadAlternatingWindows(fields, /*period=*/4, 4096, c);
  const RotaryByLayerType rotary =
      ReadRotaryByLayerType(fields, {kTheta}, /*sliding_field=*/"", kTheta);
  nn::DecoderConfig decoder = OlmoDecoder(fields, c);
  for (nn::DecoderConfig::Layer& layer : decoder.layers) {
    layer.rotary = layer.attention.window ? rotary.sliding_attention
                                          : rotary.full_attention;
  }
  return std::make_unique<nn::Decoder>(decoder, length, row);
}

}  // namespace

ModelFamily Olmo2Family() {
  return {"olmo2", BuildOlmo2, "Olmo2ForCausalLM", LlamaTensorNames()};
}

ModelFamily Olmo3Family() {
  return {"olmo3", BuildOlmo3, "Olmo3ForCausalLM", LlamaTensorNames()};
}

}  // namespace shardwright
