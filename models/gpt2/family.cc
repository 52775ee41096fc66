#include "shardwright/models/gpt2/family.h"

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "shardwright/models/gpt2/gpt2.h"

namespace shardwright {
namespace {

nn::Gpt2Config::Activation ReadActivation(ModelFields& fields) {
  using enum nn::Gpt2Config::Activation;
  const JsonField name = fields.Get("activation_function");
  if (name.Is("gelu")) return kGelu;
  if (name.Is("relu")) return kRelu;
  if (!name.is_null() && !name.Is("gelu_new") &&
      !name.Is("gelu_pytorch_tanh")) {
    name.Refuse(
        "and only gelu_new, gelu_pytorch_tanh, gelu and relu are "
        "available in this version");
  }
  fields.Record("activation_function", "gelu_new");
  return kGeluTanh;
}

// Checks the fields that nn::Gpt2Config has no place for.
void CheckOtherFields(ModelFields& fields) {
  fields.Require("add_cross_attention", false);
  if (!fields.Get("pruned_heads").Is(std::vector<JsonValue>())) {
    fields.Require("pruned_heads", std::map<std::string, JsonValue>());
  }
  fields.OptionalInteger("pad_token_id", -1, kMaxInt);
  // The language model depends on none of these. Its softmax is always in fp32.
  for (const char* name :
       {"n_ctx", "pad_token_id", "pruned_heads", "reorder_and_upcast_attn",
        "summary_activation", "summary_first_dropout", "summary_proj_to_labels",
        "summary_type", "summary_use_proj", "task_specific_params"}) {
    fields.Ignore(name);
  }
}

std::unique_ptr<nn::LanguageModel> BuildGpt2(ModelFields& fields,
                                             int64_t length, nn::Row row) {
  fields.Alias("hidden_size", "n_embd");
  fields.Alias("max_position_embeddings", "n_positions");
  fields.Alias("num_attention_heads", "n_head");
  fields.Alias("num_hidden_layers", "n_layer");
  CheckOtherFields(fields);

  nn::Gpt2Config c;
  c.vocab_size = fields.Size("vocab_size", 50257, kMaxVocabulary);
  c.n_positions = fields.Size("n_positions", 1024, kMaxVocabulary);
  fields.traits().length_limit = LengthLimit{c.n_positions, "n_positions"};
  c.n_embd = fields.Size("n_embd", 768, kMaxWidth);
  c.n_inner =
      fields.OptionalInteger("n_inner", 1, kMaxMlpWidth).value_or(4 * c.n_embd);
  fields.Record("n_inner", c.n_inner);
  c.n_layer = fields.Size("n_layer", 12, kMaxLayers);
  c.n_head = fields.Size("n_head", 12, kMaxHeads);
  if (c.n_embd % c.n_head != 0 || c.n_embd / c.n_head > kMaxHeadSize) {
    fields.Refuse("n_embd", absl::StrCat("and must be n_head (", c.n_head,
                                         ") times a head size of at most ",
                                         kMaxHeadSize));
  }
  c.activation_function = ReadActivation(fields);
  c.embd_pdrop = fields.Rate("embd_pdrop", 0.1);
  c.attn_pdrop = fields.Rate("attn_pdrop", 0.1);
  c.resid_pdrop = fields.Rate("resid_pdrop", 0.1);
  c.layer_norm_epsilon = fields.Number("layer_norm_epsilon", 1e-5, 0, 1);
  c.initializer_range = fields.Number("initializer_range", 0.02, 0, 1);
  fields.Ignore("initializer_range");
  c.scale_attn_weights = fields.Flag("scale_attn_weights", true);
  c.scale_attn_by_inverse_layer_idx =
      fields.Flag("scale_attn_by_inverse_layer_idx");
  c.tie_word_embeddings = fields.Flag("tie_word_embeddings", true);
  return std::make_unique<nn::Gpt2>(c, length, row);
}

}  // namespace

ModelFamily Gpt2Family() {
  const TensorNames tensors = {.embedding = "transformer.wte.weight",
                               .head = "lm_head.weight",
                               .base_prefix = "transformer.",
                               .buffers = {".attn.bias", ".attn.masked_bias"}};
  return {"gpt2", BuildGpt2, "GPT2LMHeadModel", tensors};
}

}  // namespace shardwright
