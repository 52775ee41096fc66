#include "shardwright/models/gemma4/family.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "shardwright/models/gemma4/attention_fields.h"
#include "shardwright/models/llama/fields.h"

namespace shardwright {
namespace {

constexpr LlamaDefaults kGemma4Defaults = {.vocab_size = 262144,
                                           .hidden_size = 2304,
                                           .intermediate_size = 9216,
                                           .num_hidden_layers = 30,
                                           .num_attention_heads = 8,
                                           .num_key_value_heads = 4,
                                           .head_dim = 256,
                                           .tie_word_embeddings = true,
                                           .pad_token_id = 0};

nn::DecoderConfig ReadGemma4(ModelFields& fields, int64_t default_window) {
  fields.Require("hidden_activation", "gelu_pytorch_tanh");
  // With "vision", only the tokens of an image see those after them.
  if (const JsonField sees_ahead = fields.Get("use_bidirectional_attention");
      !sees_ahead.is_null() && !sees_ahead.Is("vision"))
    sees_ahead.Refuse(
        R"(and only null or "vision" is available in this version)");
  fields.Ignore("use_bidirectional_attention");

  nn::LlamaConfig c = ReadDecoderFields(fields, kGemma4Defaults);
  c.attention_bias = fields.Flag("attention_bias");
  c.qk_norm = true;
  ReadAlternatingWindows(fields, /*period=*/6, default_window, c);
  // transformers makes the last layer global, whatever layer_types says.
  c.full_attention_layers.push_back(c.num_hidden_layers - 1);

  nn::DecoderConfig decoder = nn::DecoderConfigOf(c);
  decoder.embedding_scale = std::sqrt(static_cast<double>(c.hidden_size));
  decoder.logit_cap = ReadSoftCap(fields, "final_logit_softcapping");
  ReadGemma4Attention(fields, decoder);
  const bool doubles = fields.Flag("use_double_wide_mlp");
  for (nn::DecoderConfig::Layer& layer : decoder.layers) {
    layer.post_norms = true;
    layer.scales_output = true;
    layer.mlp.activation = GeluTanh;
    if (doubles && layer.kv_layer) layer.mlp_hidden *= 2;
  }
  return decoder;
}

void AddPerLayerInputs(ModelFields& fields, nn::DecoderConfig& decoder) {
  const int64_t size =
      fields.OptionalInteger("hidden_size_per_layer_input", 0, kMaxWidth, 256)
          .value_or(0);
  // Every token needs a row, so the table grows with model.add_tokens.
  const int64_t rows = std::max(
      decoder.vocab_size, fields.Size("vocab_size_per_layer_input", 262144));
  fields.Set("vocab_size_per_layer_input", rows);
  if (size == 0) return;
  decoder.per_layer_inputs = {rows, size, decoder.final_norm, decoder.init,
                              decoder.padding_id};
}

void AddParallelExperts(ModelFields& fields, nn::DecoderConfig& decoder) {
  const bool is_on = fields.Flag("enable_moe_block");
  for (const char* name :
       {"num_experts", "top_k_experts", "moe_intermediate_size"}) {
    if (!is_on) {
      fields.Ignore(name);
      fields.WarnIfSet(name, "enable_moe_block is false");
    } else if (fields.Get(name).is_null()) {
      fields.Refuse(name, "and enable_moe_block needs a number");
    }
  }
  if (!is_on) return;
  const int64_t count = fields.Size("num_experts", 1, kMaxExpertCount);
  const nn::ParallelExpertsOptions experts = {
      fields.Size("moe_intermediate_size", 1, kMaxMlpWidth),
      {.experts = count,
       .per_token = fields.Size("top_k_experts", 1, count),
       .init = decoder.init,
       .join = nn::ExpertsJoin::kHalves,
       .router_name = "router.proj",
       .activation = GeluTanh}};
  for (nn::DecoderConfig::Layer& layer : decoder.layers)
    layer.parallel_experts = experts;
}

std::unique_ptr<nn::LanguageModel> BuildGemma4(ModelFields& fields,
                                               int64_t length, nn::Row row) {
  nn::DecoderConfig decoder = ReadGemma4(fields, 512);
  AddPerLayerInputs(fields, decoder);
  AddParallelExperts(fields, decoder);
  return std::make_unique<nn::Decoder>(decoder, length, row);
}

std::unique_ptr<nn::LanguageModel> BuildGemma4Unified(ModelFields& fields,
                                                      int64_t length,
                                                      nn::Row row) {
  fields.Require("hidden_size_per_layer_input", 0);
  fields.Require("enable_moe_block", false);
  return std::make_unique<nn::Decoder>(ReadGemma4(fields, 1024), length, row);
}

TensorNames Gemma4TensorNames(const Wrapper& wrapper) {
  TensorNames tensors = LlamaTensorNames();
  tensors.wrapper = wrapper;
  // Published files have these even for the layers that never use them.
  tensors.carried = {"*.self_attn.[kv]_proj.*", "*.self_attn.[kv]_norm.weight"};
  return tensors;
}

}  // namespace

ModelFamily Gemma4Family() {
  return {"gemma4_text", BuildGemma4, "Gemma4ForCausalLM",
          Gemma4TensorNames(
              {"gemma4", "Gemma4ForConditionalGeneration", /*tied=*/true})};
}

ModelFamily Gemma4UnifiedFamily() {
  return {"gemma4_unified_text", BuildGemma4Unified, "Gemma4UnifiedForCausalLM",
          Gemma4TensorNames({"gemma4_unified",
                             "Gemma4UnifiedForConditionalGeneration",
                             /*tied=*/true})};
}

}  // namespace shardwright
