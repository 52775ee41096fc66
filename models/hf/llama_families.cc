// The configs of the families that nn::Llama computes.

#include <algorithm>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "shardwright/models/hf/family.h"
#include "shardwright/models/hf/rotary_fields.h"

namespace shardwright::hf {
namespace {

struct Defaults {
  int64_t vocab_size = 32000;
  int64_t intermediate_size = 11008;
  std::optional<int64_t> num_key_value_heads;
  std::optional<int64_t> head_dim;
  double rms_norm_eps = 1e-6;
  double rope_theta = 10000;
  int64_t max_position_embeddings = 2048;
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

// For a field that other programs act on, and transformers does not.
void PassOver(ConfigFields& fields, const std::string& name) {
  if (fields.Get(name) != false) {
    fields.NoteIdle(name, "transformers does not read it for this family");
  }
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
  const RotarySettings rotary =
      ReadRotary(fields, defaults.rope_theta, defaults.max_position_embeddings);
  c.rope_theta = rotary.theta;
  c.rope_scaling = rotary.scaling;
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
  const io::Json& types = fields.Get("layer_types");
  const auto is_known = [](const io::Json& type) {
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
                            .num_key_value_heads = 32,
                            .max_position_embeddings = 32768};

}  // namespace

Architecture ReadLlama(ConfigFields& fields) {
  nn::LlamaConfig c = ReadDecoder(fields, {});
  c.attention_bias = fields.Flag("attention_bias");
  c.mlp_bias = fields.Flag("mlp_bias");
  PassOver(fields, "sliding_window");
  return c;
}

Architecture ReadMistral(ConfigFields& fields) {
  nn::LlamaConfig c = ReadDecoder(fields, {.intermediate_size = 14336,
                                           .num_key_value_heads = 8,
                                           .max_position_embeddings = 131072});
  c.sliding_window = Nullable(fields, "sliding_window", 4096, kMaxInt);
  fields.RequireNeutral("layer_types", nullptr);
  return c;
}

Architecture ReadMixtral(ConfigFields& fields) {
  nn::LlamaConfig c = ReadDecoder(fields, {.intermediate_size = 14336,
                                           .num_key_value_heads = 8,
                                           .rms_norm_eps = 1e-5,
                                           .rope_theta = 1e6,
                                           .max_position_embeddings = 131072});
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
  PassOver(fields, "use_mrope");
  PassOver(fields, "dual_chunk_attention_config");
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

io::Json Describe(const nn::LlamaConfig& c) {
  return {{"vocab_size", c.vocab_size},
          {"hidden_size", c.hidden_size},
          {"intermediate_size", c.intermediate_size},
          {"num_hidden_layers", c.num_hidden_layers},
          {"num_attention_heads", c.num_attention_heads},
          {"num_key_value_heads", c.num_key_value_heads},
          {"head_dim", c.head_dim},
          {"rms_norm_eps", c.rms_norm_eps},
          {"rope_theta", c.rope_theta},
          {"rope_scaling", DescribeScaling(c.rope_scaling)},
          {"tie_word_embeddings", c.tie_word_embeddings},
          {"attention_bias", c.attention_bias},
          {"attention_dropout", c.attention_dropout},
          {"mlp_bias", c.mlp_bias},
          {"pad_token_id", c.pad_token_id.value_or(-1)},
          {"sliding_window",
           c.sliding_window ? io::Json(*c.sliding_window) : io::Json()},
          {"full_attention_layers", c.full_attention_layers},
          {"num_local_experts", c.num_local_experts},
          {"num_experts_per_tok", c.num_experts_per_tok},
          {"router_aux_loss_coef", c.router_aux_loss_coef}};
}

}  // namespace shardwright::hf
