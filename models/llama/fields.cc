#include "shardwright/models/llama/fields.h"

#include "absl/strings/str_cat.h"

namespace shardwright {
namespace {

void ReadHeads(ModelFields& fields, const LlamaDefaults& defaults,
               nn::LlamaConfig& c) {
  const int64_t heads = fields.Size("num_attention_heads",
                                    defaults.num_attention_heads, kMaxHeads);
  c.num_attention_heads = heads;
  c.num_key_value_heads =
      fields
          .OptionalInteger("num_key_value_heads", 1, kMaxHeads,
                           defaults.num_key_value_heads)
          .value_or(heads);
  if (heads % c.num_key_value_heads != 0) {
    fields.Refuse(
        "num_key_value_heads",
        absl::StrCat("and must divide num_attention_heads (", heads, ")"));
  }
  fields.Set("num_key_value_heads", c.num_key_value_heads);
  if (fields.Get("head_dim").is_null() && !defaults.head_dim &&
      c.hidden_size % (2 * heads) != 0) {
    fields.Refuse("hidden_size",
                  absl::StrCat("and must be num_attention_heads (", heads,
                               ") times an even head size"));
  }
  c.head_dim =
      fields.Size("head_dim", defaults.head_dim.value_or(c.hidden_size / heads),
                  kMaxHeadSize);
  if (c.head_dim % 2 != 0) {
    fields.Refuse("head_dim", "and rotary positions need it to be even");
  }
}

}  // namespace

nn::LlamaConfig ReadDecoderFields(ModelFields& fields,
                                  const LlamaDefaults& defaults) {
  nn::LlamaConfig c;
  c.vocab_size = fields.Size("vocab_size", defaults.vocab_size, kMaxVocabulary);
  c.hidden_size = fields.Size("hidden_size", defaults.hidden_size, kMaxWidth);
  c.intermediate_size = fields.Size("intermediate_size",
                                    defaults.intermediate_size, kMaxMlpWidth);
  c.num_hidden_layers =
      fields.Size("num_hidden_layers", defaults.num_hidden_layers, kMaxLayers);
  ReadHeads(fields, defaults, c);
  c.rms_norm_eps = fields.Number("rms_norm_eps", defaults.rms_norm_eps, 0, 1);
  c.initializer_range = fields.Number("initializer_range", 0.02, 0, 1);
  fields.Ignore("initializer_range");
  c.attention_dropout = fields.Rate("attention_dropout", 0);
  c.tie_word_embeddings =
      fields.Flag("tie_word_embeddings", defaults.tie_word_embeddings);
  c.pad_token_id = fields.OptionalInteger(
      "pad_token_id", -c.vocab_size, c.vocab_size - 1, defaults.pad_token_id);
  // As in PyTorch, a negative index counts from the end.
  if (c.pad_token_id.value_or(0) < 0) *c.pad_token_id += c.vocab_size;
  fields.Record("pad_token_id", c.pad_token_id.value_or(-1));
  return c;
}

nn::LlamaConfig ReadLlamaFields(ModelFields& fields,
                                const LlamaDefaults& defaults) {
  // "swish" is another name of the same function.
  if (!fields.Get("hidden_act").Is("swish"))
    fields.Require("hidden_act", "silu");
  fields.Ignore("hidden_act");
  fields.OptionalInteger("pretraining_tp", 1, kMaxInt);
  fields.Ignore("pretraining_tp");
  nn::LlamaConfig c = ReadDecoderFields(fields, defaults);
  const nn::Rotary rotary = ReadRotary(fields, defaults.rotary);
  c.rope_theta = rotary.theta;
  c.rope_scaling = rotary.scaling;
  c.partial_rotary_factor = rotary.fraction;
  if (rotary.RotatedSize(c.head_dim) % 2 != 0) {
    fields.Refuse(
        "partial_rotary_factor",
        absl::StrCat("and must give an even part of a head of ", c.head_dim));
  }
  return c;
}

std::optional<std::vector<int64_t>> ReadFullAttentionLayers(
    ModelFields& fields, int64_t layers, const std::string& other) {
  fields.Ignore("layer_types");
  const JsonField field = fields.Get("layer_types");
  if (field.is_null()) return std::nullopt;
  const std::vector<JsonField> types = field.Items();
  if (std::ssize(types) != layers) {
    field.Refuse(absl::StrCat("and must give full_attention or ", other,
                              " for each of the ", layers,
                              " layers, or be null"));
    return std::nullopt;
  }
  std::vector<int64_t> full;
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (types[layer].Is("full_attention")) {
      full.push_back(layer);
    } else if (!types[layer].Is(other)) {
      types[layer].Refuse("and must be full_attention or " + other);
    }
  }
  return full;
}

void ReadLayerPattern(ModelFields& fields, int64_t period,
                      nn::LlamaConfig& config, const std::string& other) {
  const int64_t layers = config.num_hidden_layers;
  std::vector<int64_t> periodic;
  for (int64_t i = period - 1; i < layers; i += period) periodic.push_back(i);
  config.full_attention_layers =
      ReadFullAttentionLayers(fields, layers, other).value_or(periodic);
  fields.Record("full_attention_layers", config.full_attention_layers);
}

void ReadAlternatingWindows(ModelFields& fields, int64_t period,
                            int64_t default_window, nn::LlamaConfig& config) {
  ReadLayerPattern(fields, period, config);
  config.sliding_window =
      fields.OptionalInteger("sliding_window", 1, kMaxInt, default_window);
  if (!config.sliding_window)
    fields.Refuse("sliding_window", "and this family needs a size");
}

std::optional<double> ReadSoftCap(ModelFields& fields, const std::string& name,
                                  std::optional<double> absent) {
  return fields.OptionalNumber(name, 1e-3, 1e6, absent);
}

std::optional<int64_t> ReadSwitchedWindow(ModelFields& fields) {
  std::optional<int64_t> window =
      fields.OptionalInteger("sliding_window", 1, kMaxInt, 4096);
  if (!fields.Flag("use_sliding_window")) {
    fields.WarnIfSet("sliding_window", "use_sliding_window is false");
    window.reset();
  }
  fields.Ignore("use_sliding_window");
  fields.Record("sliding_window", window);
  return window;
}

void ReadWindowedLayers(ModelFields& fields, nn::LlamaConfig& config) {
  const int64_t layers = config.num_hidden_layers;
  config.sliding_window = ReadSwitchedWindow(fields);
  const int64_t first =
      fields.OptionalInteger("max_window_layers", 0, kMaxInt).value_or(28);
  fields.Ignore("max_window_layers");
  const std::optional<std::vector<int64_t>> listed =
      ReadFullAttentionLayers(fields, layers);
  std::vector<int64_t>& full = config.full_attention_layers;
  if (fields.Flag("use_sliding_window")) {
    full = listed.value_or(std::vector<int64_t>());
    for (int64_t layer = 0; !listed && layer < first && layer < layers;
         ++layer) {
      full.push_back(layer);
    }
  }
  if (std::ssize(full) == layers) {
    fields.WarnIfSet(
        "use_sliding_window",
        "layer_types, or else max_window_layers, leaves no layer to slide");
  }
  fields.Record("full_attention_layers", full);
}

double ReadBalancingCoefficient(ModelFields& fields) {
  double coefficient = fields.Number("router_aux_loss_coef", 0.001, 0, 1e3);
  if (!fields.Flag("output_router_logits") && coefficient != 0) {
    fields.WarnIfSet("router_aux_loss_coef", "output_router_logits is false");
    coefficient = 0;
  }
  fields.Ignore("output_router_logits");
  fields.Record("router_aux_loss_coef", coefficient);
  fields.traits().balances_experts = coefficient != 0;
  return coefficient;
}

void AcceptUnusedField(ModelFields& fields, const std::string& name) {
  fields.Ignore(name);
  if (!fields.Get(name).Is(false)) {
    fields.WarnIfSet(name, "transformers does not read it for this family");
  }
}

TensorNames LlamaTensorNames() {
  return {.embedding = "model.embed_tokens.weight",
          .head = "lm_head.weight",
          .base_prefix = "model.",
          .buffers = {".rotary_emb.inv_freq"}};
}

}  // namespace shardwright
