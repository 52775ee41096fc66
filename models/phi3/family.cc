#include "shardwright/models/phi3/family.h"

#include <memory>
#include <variant>

#include "absl/strings/str_cat.h"
#include "shardwright/models/llama/fields.h"

namespace shardwright {
namespace {

constexpr LlamaDefaults kPhi3Defaults = {
    .vocab_size = 32064,
    .hidden_size = 3072,
    .intermediate_size = 8192,
    .rms_norm_eps = 1e-5,
    .pad_token_id = 32000,
    .rotary = {.max_position_embeddings = 4096,
               .partial_rotary_factor = 1,
               .longrope = true}};

void CheckLongRope(ModelFields& fields, const nn::DecoderConfig::Layer& layer) {
  const auto* scaling = std::get_if<nn::LongRopeScaling>(&layer.rotary.scaling);
  const int64_t pairs = layer.rotary.RotatedSize(layer.attention.head_size) / 2;
  if (scaling != nullptr && (std::ssize(scaling->short_factor) != pairs ||
                             std::ssize(scaling->long_factor) != pairs)) {
    fields.Refuse("rope_scaling",
                  absl::StrCat("and its short_factor and long_factor must have "
                               "a number for each of the ",
                               pairs, " rotating pairs of a head"));
  }
}

std::unique_ptr<nn::LanguageModel> BuildPhi3(ModelFields& fields,
                                             int64_t length, nn::Row row) {
  nn::LlamaConfig c = ReadLlamaFields(fields, kPhi3Defaults);
  c.sliding_window = fields.OptionalInteger("sliding_window", 1, kMaxInt);
  for (const char* name : {"attention_bias", "mlp_bias", "lm_head_bias"})
    fields.Require(name, false);
  AcceptUnusedField(fields, "embd_pdrop");
  const double dropout = fields.Rate("resid_pdrop", 0);

  nn::DecoderConfig decoder = nn::DecoderConfigOf(c);
  CheckLongRope(fields, decoder.layers.front());
  for (nn::DecoderConfig::Layer& layer : decoder.layers) {
    layer.attention.joined = true;
    layer.mlp.joined = true;
    layer.residual_dropout = dropout;
  }
  return std::make_unique<nn::Decoder>(decoder, length, row);
}

}  // namespace

ModelFamily Phi3Family() {
  return {"phi3", BuildPhi3, "Phi3ForCausalLM", LlamaTensorNames()};
}

}  // namespace shardwright
