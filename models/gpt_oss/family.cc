#include "shardwright/models/gpt_oss/family.h"

#include <limits>
#include <map>
#include <memory>
#include <string>

#include "shardwright/models/llama/fields.h"

namespace shardwright {
namespace {

constexpr LlamaDefaults kGptOssDefaults = {.vocab_size = 201088,
                                           .hidden_size = 2880,
                                           .intermediate_size = 2880,
                                           .num_hidden_layers = 36,
                                           .num_attention_heads = 64,
                                           .num_key_value_heads = 8,
                                           .head_dim = 64,
                                           .rms_norm_eps = 1e-5,
                                           .rotary = {1.5e5, 131072}};

// transformers has these two in its code.
constexpr double kSwigluLimit = 7;
constexpr double kSwigluAlpha = 1.702;

Tensor ClampedGate(Operand x) {
  const Tensor gate =
      Clamp(x, -std::numeric_limits<double>::infinity(), kSwigluLimit);
  return gate * Sigmoid(gate * kSwigluAlpha);
}

Tensor ClampedUp(Operand x) {
  return Clamp(x, -kSwigluLimit, kSwigluLimit) + 1.0;
}

void DefaultToYarn(ModelFields& fields) {
  fields.Ignore("rope_parameters");
  if (!fields.Get("rope_parameters").is_null() ||
      !fields.Get("rope_scaling").is_null()) {
    return;
  }
  fields.Set("rope_parameters",
             std::map<std::string, JsonValue>{
                 {"rope_type", "yarn"},
                 {"factor", 32.0},
                 {"truncate", false},
                 {"original_max_position_embeddings", 4096}});
}

std::unique_ptr<nn::LanguageModel> BuildGptOss(ModelFields& fields,
                                               int64_t length, nn::Row row) {
  fields.Require("swiglu_limit", kSwigluLimit);
  AcceptUnusedField(fields, "experts_per_token");
  DefaultToYarn(fields);
  nn::LlamaConfig c = ReadLlamaFields(fields, kGptOssDefaults);
  c.attention_bias = fields.Flag("attention_bias", true);
  ReadAlternatingWindows(fields, /*period=*/2, 128, c);
  c.router_aux_loss_coef = ReadBalancingCoefficient(fields);

  nn::DecoderConfig decoder = nn::DecoderConfigOf(c);
  fields.Alias("num_experts", "num_local_experts");
  const int64_t count = fields.Size("num_local_experts", 128, kMaxExpertCount);
  const nn::ExpertsOptions experts = {
      .experts = count,
      .per_token = fields.Size("num_experts_per_tok", 4, count),
      .init = decoder.init,
      .join = nn::ExpertsJoin::kInterleaved,
      .router_name = "router",
      .activation = ClampedGate,
      .up_activation = ClampedUp};
  for (nn::DecoderConfig::Layer& layer : decoder.layers) {
    layer.attention.sinks = true;
    layer.experts = experts;
  }
  return std::make_unique<nn::Decoder>(decoder, length, row);
}

}  // namespace

ModelFamily GptOssFamily() {
  return {"gpt_oss", BuildGptOss, "GptOssForCausalLM", LlamaTensorNames()};
}

}  // namespace shardwright
