#include "shardwright/models/qwen3_5/family.h"

#include <algorithm>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "shardwright/models/llama/fields.h"

namespace shardwright {
namespace {

constexpr LlamaDefaults kQwen35Defaults = {
    .vocab_size = 248320,
    .intermediate_size = 12288,
    .num_attention_heads = 16,
    .num_key_value_heads = 4,
    .head_dim = 256,
    .rotary = {.max_position_embeddings = 32768,
               .partial_rotary_factor = 0.25}};

nn::DeltaNetOptions ReadDeltaNet(ModelFields& fields,
                                 const nn::DecoderConfig& decoder) {
  const nn::DeltaNetOptions options = {
      .key_heads = fields.Size("linear_num_key_heads", 16, kMaxHeads),
      .value_heads = fields.Size("linear_num_value_heads", 32, kMaxHeads),
      .key_size = fields.Size("linear_key_head_dim", 128, kMaxDeltaKeySize),
      .value_size = fields.Size("linear_value_head_dim", 128, kMaxHeadSize),
      .taps = fields.Size("linear_conv_kernel_dim", 4, kMaxConvTaps),
      .epsilon = decoder.final_norm.epsilon,
      .init = decoder.init};
  if (options.value_heads % options.key_heads != 0) {
    fields.Refuse("linear_num_key_heads",
                  absl::StrCat("and must divide linear_num_value_heads (",
                               options.value_heads, ")"));
  }
  return options;
}

nn::DecoderConfig ReadQwen35(ModelFields& fields,
                             const LlamaDefaults& defaults) {
  // Published configs state these two, and transformers has no other forms.
  fields.Require("attn_output_gate", true);
  if (!fields.Get("output_gate_type").Is("silu"))
    fields.Require("output_gate_type", "swish");
  fields.Ignore("output_gate_type");
  AcceptUnusedField(fields, "mlp_only_layers");

  nn::LlamaConfig c = ReadLlamaFields(fields, defaults);
  c.attention_bias = fields.Flag("attention_bias");
  ReadLayerPattern(fields, fields.Size("full_attention_interval", 4, kMaxInt),
                   c, "linear_attention");
  fields.Ignore("full_attention_interval");
  if (!fields.Get("layer_types").is_null())
    fields.WarnIfSet("full_attention_interval", "layer_types is given");

  nn::DecoderConfig decoder = nn::DecoderConfigOf(c);
  decoder.final_norm.zero_centered = true;
  const nn::DeltaNetOptions delta_net = ReadDeltaNet(fields, decoder);
  for (int64_t i = 0; i < c.num_hidden_layers; ++i) {
    nn::DecoderConfig::Layer& layer = decoder.layers[i];
    layer.norm.zero_centered = true;
    layer.attention.qk_norm = layer.norm;
    layer.attention.output_gate = true;
    if (!std::ranges::binary_search(c.full_attention_layers, i))
      layer.delta_net = delta_net;
  }
  return decoder;
}

std::unique_ptr<nn::LanguageModel> BuildQwen35(ModelFields& fields,
                                               int64_t length, nn::Row row) {
  return std::make_unique<nn::Decoder>(ReadQwen35(fields, kQwen35Defaults),
                                       length, row);
}

std::unique_ptr<nn::LanguageModel> BuildQwen35Moe(ModelFields& fields,
                                                  int64_t length, nn::Row row) {
  LlamaDefaults defaults = kQwen35Defaults;
  defaults.hidden_size = 2048;
  defaults.num_hidden_layers = 40;
  defaults.num_key_value_heads = 2;
  nn::DecoderConfig decoder = ReadQwen35(fields, defaults);
  fields.Ignore("intermediate_size");
  fields.WarnIfSet("intermediate_size", "every layer has experts");
  fields.Require("norm_topk_prob", true);
  decoder.balancing_coefficient = ReadBalancingCoefficient(fields);
  const int64_t count = fields.Size("num_experts", 256, kMaxExpertCount);
  const nn::ExpertsOptions experts = {
      .experts = count,
      .per_token = fields.Size("num_experts_per_tok", 8, count),
      .init = decoder.init,
      .join = nn::ExpertsJoin::kHalves};
  const int64_t hidden =
      fields.Size("moe_intermediate_size", 512, kMaxMlpWidth);
  const int64_t shared =
      fields.Size("shared_expert_intermediate_size", 512, kMaxMlpWidth);
  for (nn::DecoderConfig::Layer& layer : decoder.layers) {
    layer.experts = experts;
    layer.mlp_hidden = hidden;
    layer.shared_expert_hidden = shared;
  }
  return std::make_unique<nn::Decoder>(decoder, length, row);
}

TensorNames Qwen35TensorNames(const Wrapper& wrapper) {
  TensorNames tensors = LlamaTensorNames();
  tensors.wrapper = wrapper;
  // transformers keeps the wrapper's names when it saves the text model alone.
  tensors.renames = {{"model.language_model.", "model."}};
  // It does not use the layers that predict several tokens at once.
  tensors.carried = {"mtp.*", "model.visual.*"};
  return tensors;
}

}  // namespace

ModelFamily Qwen35Family() {
  return {"qwen3_5_text", BuildQwen35, "Qwen3_5ForCausalLM",
          Qwen35TensorNames({"qwen3_5", "Qwen3_5ForConditionalGeneration"})};
}

ModelFamily Qwen35MoeFamily() {
  TensorNames tensors =
      Qwen35TensorNames({"qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration"});
  // Some folders have a tensor for each expert.
  tensors.fused = {
      {".experts.gate_up_proj",
       {".experts.{}.gate_proj.weight", ".experts.{}.up_proj.weight"}},
      {".experts.down_proj", {".experts.{}.down_proj.weight"}}};
  return {"qwen3_5_moe_text", BuildQwen35Moe, "Qwen3_5MoeForCausalLM", tensors};
}

}  // namespace shardwright
