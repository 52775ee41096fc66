#include <array>

#include "absl/strings/str_cat.h"
#include "shardwright/models/hf/family.h"

namespace shardwright::hf {
namespace {

using Activation = nn::Gpt2Config::Activation;

Activation ReadActivation(ConfigFields& fields) {
  const io::Json& name = fields.Get("activation_function");
  if (name == "gelu") return Activation::kGelu;
  if (name == "relu") return Activation::kRelu;
  if (!name.is_null() && name != "gelu_new" && name != "gelu_pytorch_tanh") {
    fields.Fail("activation_function",
                "and only gelu_new, gelu_pytorch_tanh, gelu and relu are "
                "available in this version");
  }
  return Activation::kGeluTanh;
}

}  // namespace

Architecture ReadGpt2(ConfigFields& fields) {
  fields.Alias("hidden_size", "n_embd");
  fields.Alias("max_position_embeddings", "n_positions");
  fields.Alias("num_attention_heads", "n_head");
  fields.Alias("num_hidden_layers", "n_layer");
  fields.RequireNeutral("add_cross_attention", false);
  if (!fields.Get("pruned_heads").empty()) {
    fields.RequireNeutral("pruned_heads", io::Json::object());
  }
  // A language model reads none of these. Its softmax is always in fp32.
  for (const char* name :
       {"n_ctx", "reorder_and_upcast_attn", "summary_activation",
        "summary_first_dropout", "summary_proj_to_labels", "summary_type",
        "summary_use_proj", "task_specific_params"}) {
    fields.Get(name);
  }
  fields.OptionalInteger("pad_token_id", -1, kMaxInt);

  nn::Gpt2Config c;
  c.vocab_size = fields.Size("vocab_size", 50257, kMaxVocabulary);
  c.n_positions = fields.Size("n_positions", 1024, kMaxVocabulary);
  c.n_embd = fields.Size("n_embd", 768, kMaxWidth);
  c.n_inner =
      fields.OptionalInteger("n_inner", 1, kMaxMlpWidth).value_or(4 * c.n_embd);
  c.n_layer = fields.Size("n_layer", 12, kMaxLayers);
  c.n_head = fields.Size("n_head", 12, kMaxHeads);
  if (c.n_embd % c.n_head != 0 || c.n_embd / c.n_head > kMaxHeadSize) {
    fields.Fail("n_embd",
                absl::StrCat("and must be n_head (", c.n_head,
                             ") times a head size of at most ", kMaxHeadSize));
  }
  c.activation_function = ReadActivation(fields);
  c.embd_pdrop = fields.Rate("embd_pdrop", 0.1);
  c.attn_pdrop = fields.Rate("attn_pdrop", 0.1);
  c.resid_pdrop = fields.Rate("resid_pdrop", 0.1);
  c.layer_norm_epsilon = fields.Number("layer_norm_epsilon", 1e-5, 0, 1);
  c.initializer_range = fields.Number("initializer_range", 0.02, 0, 1);
  c.scale_attn_weights = fields.Flag("scale_attn_weights", true);
  c.scale_attn_by_inverse_layer_idx =
      fields.Flag("scale_attn_by_inverse_layer_idx");
  c.tie_word_embeddings = fields.Flag("tie_word_embeddings", true);
  return c;
}

io::Json Describe(const nn::Gpt2Config& c) {
  // In the order of Activation.
  constexpr std::array kActivations = {"gelu_new", "gelu", "relu"};
  return {
      {"vocab_size", c.vocab_size},
      {"n_positions", c.n_positions},
      {"n_embd", c.n_embd},
      {"n_inner", c.n_inner},
      {"n_layer", c.n_layer},
      {"n_head", c.n_head},
      {"activation_function",
       kActivations[static_cast<size_t>(c.activation_function)]},
      {"embd_pdrop", c.embd_pdrop},
      {"attn_pdrop", c.attn_pdrop},
      {"resid_pdrop", c.resid_pdrop},
      {"layer_norm_epsilon", c.layer_norm_epsilon},
      {"scale_attn_weights", c.scale_attn_weights},
      {"scale_attn_by_inverse_layer_idx", c.scale_attn_by_inverse_layer_idx},
      {"tie_word_embeddings", c.tie_word_embeddings}};
}

}  // namespace shardwright::hf
