// The configs of the families that nn::Llama computes.

#include <algorithm>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "shardwright/train/hf/family.h"

namespace shardwright::hf {
namespace {

struct Defaults {
  int64_t vocab_size = 32000;
  int64_t intermediate_size = 11008;
  std::optional<int64_t> num_key_value_heads;
  std::optional<int64_t> head_dim;
  double rms_norm_eps = 1e-6;
  double rope_theta = 10000;
};

// For a field whose default is not what null means.
std::optional<int64_t> Nullable(ConfigFields& fields, const std::string& name,
                                std::optional<int64_t> absent, int64_t max) {
  if (!fields.Has(name) && absent) fields.Set(name, *absent);
  return fields.OptionalInteger(name, 1, max);
}

void ReadHeads(ConfigFields& fields, const Defaults& defaults,
               nn::LlamaConfig& c) {
  const int64_t heads = fields.Size("num_attention_heads", 32, kMaxHeads);
  c.num_attention_heads = heads;
  c.num_key_value_heads = Nullable(fields, "num_key_value_heads",
                                   defaults.num_key_value_heads, kMaxHeads)
                              .value_or(heads);
  if (heads % c.num_key_value_heads != 0) {
    fields.Fail(
        "num_key_value_heads",
        absl::StrCat("and must divide num_attention_heads (", heads, ")"));
  }
  fields.Set("num_key_value_heads", c.num_key_value_heads);
  if (fields.Get("head_dim").is_null() && !defaults.head_dim &&
      c.hidden_size % (2 * heads) != 0) {
    fields.Fail("hidden_size",
                absl::StrCat("and must be num_attention_heads (", heads,
                             ") times an even head size"));
  }
  c.head_dim =
      fields.Size("head_dim", defaults.head_dim.value_or(c.hidden_size / heads),
                  kMaxHeadSize);
  if (c.head_dim % 2 != 0) {
    fields.Fail("head_dim", "and rotary positions need it to be even");
  }
}

// Of the two spellings transformers prefers the older. An override of either
// beats the file, unless all it held was rope_theta.
std::string RopeField(ConfigFields& fields) {
  const bool has_old = !fields.Get("rope_scaling").empty();
  const bool has_new = !fields.Get("rope_parameters").empty();
  const bool overrides_old = fields.IsOverride("rope_scaling");
  const bool overrides_new = fields.IsOverride("rope_parameters") && has_new;
  const bool old = overrides_old == overrides_new ? has_old : overrides_old;
  return old ? "rope_scaling" : "rope_parameters";
}

std::optional<nn::Llama3Scaling> ParseLlama3(const Json& rope) {
  const auto number = [&](const char* name) {
    const Json& value = Member(rope, name);
    return value.is_number() ? value.get<double>() : 0;
  };
  const nn::Llama3Scaling scaling{
      number("factor"), number("low_freq_factor"), number("high_freq_factor"),
      AsInteger(Member(rope, "original_max_position_embeddings")).value_or(0)};
  if (scaling.factor < 1 || scaling.low_freq_factor <= 0 ||
      scaling.high_freq_factor <= scaling.low_freq_factor ||
      scaling.original_max_position_embeddings < 1) {
    return std::nullopt;
  }
  return scaling;
}

Json ToJson(const std::optional<nn::Llama3Scaling>& scaling) {
  if (!scaling) return {{"rope_type", "default"}};
  return {{"rope_type", "llama3"},
          {"factor", scaling->factor},
          {"low_freq_factor", scaling->low_freq_factor},
          {"high_freq_factor", scaling->high_freq_factor},
          {"original_max_position_embeddings",
           scaling->original_max_position_embeddings}};
}

std::optional<nn::Llama3Scaling> ReadScaling(ConfigFields& fields) {
  const std::string name = RopeField(fields);
  const Json& rope = fields.Get(name);
  if (rope.is_null()) return std::nullopt;
  const Json& type =
      Member(rope, rope.contains("rope_type") ? "rope_type" : "type");
  if (!rope.is_object() ||
      (!type.is_null() && type != "default" && type != "llama3")) {
    fields.Fail(
        name,
        "and the only rotary scaling available in this version is llama3");
    return std::nullopt;
  }
  std::optional<nn::Llama3Scaling> scaling;
  if (type == "llama3") scaling = ParseLlama3(rope);
  if (type == "llama3" && !scaling) {
    fields.Fail(
        name,
        "and needs a factor of at least 1, a positive low_freq_factor, a "
        "larger high_freq_factor, and original_max_position_embeddings");
  }
  const Json known = ToJson(scaling);
  for (const auto& item : rope.items()) {
    if (known.contains(item.key()) || item.key() == "type" ||
        (item.key() == "partial_rotary_factor" && item.value() == 1)) {
      continue;
    }
    fields.Fail(name, absl::StrCat("and its ", Show(item.key()),
                                   " is not available in this version"));
  }
  return scaling;
}

void ReadRope(ConfigFields& fields, double theta, nn::LlamaConfig& c) {
  c.rope_theta = fields.Number("rope_theta", theta, 1, 1e30);
  c.rope_scaling = ReadScaling(fields);
  fields.RequireNeutral("partial_rotary_factor", 1.0);
  // transformers 4 reads the first of these and rope_theta, and 5 the second.
  Json rope = ToJson(c.rope_scaling);
  fields.Set("rope_scaling", c.rope_scaling ? rope : Json());
  rope["rope_theta"] = c.rope_theta;
  fields.Set("rope_parameters", rope);
}

nn::LlamaConfig ReadDecoder(ConfigFields& fields, const Defaults& defaults) {
  // Two names of one function.
  if (fields.Get("hidden_act") != "swish") {
    fields.RequireNeutral("hidden_act", "silu");
  }
  fields.OptionalInteger("pretraining_tp", 1, kMaxInt);
  nn::LlamaConfig c;
  c.vocab_size = fields.Size("vocab_size", defaults.vocab_size, kMaxVocabulary);
  c.hidden_size = fields.Size("hidden_size", 4096, kMaxWidth);
  c.intermediate_size = fields.Size("intermediate_size",
                                    defaults.intermediate_size, kMaxMlpWidth);
  c.num_hidden_layers = fields.Size("num_hidden_layers", 32, kMaxLayers);
  ReadHeads(fields, defaults, c);
  ReadRope(fields, defaults.rope_theta, c);
  c.rms_norm_eps = fields.Number("rms_norm_eps", defaults.rms_norm_eps, 0, 1);
  c.initializer_range = fields.Number("initializer_range", 0.02, 0, 1);
  c.attention_dropout = fields.Rate("attention_dropout", 0);
  c.tie_word_embeddings = fields.Flag("tie_word_embeddings");
  c.pad_token_id =
      fields.OptionalInteger("pad_token_id", -c.vocab_size, c.vocab_size - 1);
  // As in PyTorch, a negative index counts from the end.
  if (c.pad_token_id.value_or(0) < 0) *c.pad_token_id += c.vocab_size;
  return c;
}

void ReadQwenWindow(ConfigFields& fields, nn::LlamaConfig& c) {
  const bool slides = fields.Flag("use_sliding_window");
  const std::optional<int64_t> window =
      Nullable(fields, "sliding_window", 4096, kMaxInt);
  const int64_t first =
      fields.OptionalInteger("max_window_layers", 0, kMaxInt).value_or(28);
  const Json& types = fields.Get("layer_types");
  const auto is_known = [](const Json& type) {
    return type == "full_attention" || type == "sliding_attention";
  };
  if (!types.is_null() &&
      (!types.is_array() || std::ssize(types) != c.num_hidden_layers ||
       !std::ranges::all_of(types, is_known))) {
    fields.Fail("layer_types",
                "and must give full_attention or sliding_attention for each "
                "layer, or be null");
    return;
  }
  if (!slides) {
    fields.NoteIdle("sliding_window", "use_sliding_window is false");
    return;
  }
  c.sliding_window = window;
  for (int64_t layer = 0; layer < c.num_hidden_layers; ++layer) {
    if (types.is_null() ? layer < first : types[layer] == "full_attention") {
      c.full_attention_layers.push_back(layer);
    }
  }
  if (std::ssize(c.full_attention_layers) == c.num_hidden_layers) {
    fields.NoteIdle(
        "use_sliding_window",
        "layer_types, or else max_window_layers, leaves no layer to slide");
  }
}

constexpr Defaults kQwen = {.vocab_size = 151936,
                            .intermediate_size = 22016,
                            .num_key_value_heads = 32};

}  // namespace

Architecture ReadLlama(ConfigFields& fields) {
  nn::LlamaConfig c = ReadDecoder(fields, {});
  c.attention_bias = fields.Flag("attention_bias");
  c.mlp_bias = fields.Flag("mlp_bias");
  fields.RequireNeutral("sliding_window", nullptr);
  return c;
}

Architecture ReadMistral(ConfigFields& fields) {
  nn::LlamaConfig c = ReadDecoder(
      fields, {.intermediate_size = 14336, .num_key_value_heads = 8});
  c.sliding_window = Nullable(fields, "sliding_window", 4096, kMaxInt);
  fields.RequireNeutral("layer_types", nullptr);
  return c;
}

Architecture ReadMixtral(ConfigFields& fields) {
  nn::LlamaConfig c = ReadDecoder(fields, {.intermediate_size = 14336,
                                           .num_key_value_heads = 8,
                                           .rms_norm_eps = 1e-5,
                                           .rope_theta = 1e6});
  c.sliding_window = fields.OptionalInteger("sliding_window", 1, kMaxInt);
  fields.Alias("num_experts", "num_local_experts");
  c.num_local_experts = fields.Size("num_local_experts", 8, kMaxExpertCount);
  c.num_experts_per_tok =
      fields.Size("num_experts_per_tok", 2, c.num_local_experts);
  fields.RequireNeutral("router_jitter_noise", 0.0);
  const double coefficient =
      fields.Number("router_aux_loss_coef", 0.001, 0, 1e3);
  if (fields.Flag("output_router_logits")) {
    c.router_aux_loss_coef = coefficient;
  } else if (coefficient != 0) {
    fields.NoteIdle("router_aux_loss_coef", "output_router_logits is false");
  }
  return c;
}

Architecture ReadQwen2(ConfigFields& fields) {
  nn::LlamaConfig c = ReadDecoder(fields, kQwen);
  c.qkv_bias = true;
  ReadQwenWindow(fields, c);
  fields.RequireNeutral("use_mrope", false);
  fields.RequireNeutral("dual_chunk_attention_config", nullptr);
  return c;
}

Architecture ReadQwen3(ConfigFields& fields) {
  Defaults defaults = kQwen;
  defaults.head_dim = 128;
  nn::LlamaConfig c = ReadDecoder(fields, defaults);
  c.qk_norm = true;
  c.attention_bias = fields.Flag("attention_bias");
  ReadQwenWindow(fields, c);
  return c;
}

Json Describe(const nn::LlamaConfig& c) {
  return {
      {"vocab_size", c.vocab_size},
      {"hidden_size", c.hidden_size},
      {"intermediate_size", c.intermediate_size},
      {"num_hidden_layers", c.num_hidden_layers},
      {"num_attention_heads", c.num_attention_heads},
      {"num_key_value_heads", c.num_key_value_heads},
      {"head_dim", c.head_dim},
      {"rms_norm_eps", c.rms_norm_eps},
      {"rope_theta", c.rope_theta},
      {"rope_scaling", ToJson(c.rope_scaling)},
      {"tie_word_embeddings", c.tie_word_embeddings},
      {"attention_bias", c.attention_bias},
      {"attention_dropout", c.attention_dropout},
      {"mlp_bias", c.mlp_bias},
      {"pad_token_id", c.pad_token_id.value_or(-1)},
      {"sliding_window", c.sliding_window ? Json(*c.sliding_window) : Json()},
      {"full_attention_layers", c.full_attention_layers},
      {"num_local_experts", c.num_local_experts},
      {"num_experts_per_tok", c.num_experts_per_tok},
      {"router_aux_loss_coef", c.router_aux_loss_coef}};
}

}  // namespace shardwright::hf
