#include "shardwright/models/smollm3/family.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "shardwright/models/llama/fields.h"

namespace shardwright {
namespace {

constexpr LlamaDefaults kSmolLm3Defaults = {.vocab_size = 128256,
                                            .hidden_size = 2048,
                                            .num_hidden_layers = 36,
                                            .num_attention_heads = 16,
                                            .num_key_value_heads = 4,
                                            .tie_word_embeddings = true,
                                            .pad_token_id = 128004,
                                            .rotary = {2e6, 32768}};

// Despite its name, no_rope_layers has a 1 for each layer that rotates.
std::vector<int64_t> ReadRotatingLayers(ModelFields& fields, int64_t layers) {
  const int64_t interval = fields.Size("no_rope_layer_interval", 4, kMaxInt);
  const JsonField field = fields.Get("no_rope_layers");
  const std::vector<JsonField> flags = field.Items();
  if (!field.is_null()) {
    fields.WarnIfSet("no_rope_layer_interval", "no_rope_layers is given");
    if (std::ssize(flags) < layers)
      field.Refuse("and must give 0 or 1 for each layer, or be null");
  }
  std::vector<int64_t> rotating;
  for (int64_t i = 0; i < layers; ++i) {
    if (i < std::ssize(flags) ? flags[i].Integer(0, 1) == 1
                              : (i + 1) % interval != 0) {
      rotating.push_back(i);
    }
  }
  fields.Ignore("no_rope_layer_interval");
  fields.Ignore("no_rope_layers");
  fields.Record("rotating_layers", rotating);
  return rotating;
}

// Without layer_types, use_sliding_window gives the window to the layers that
// do not rotate.
void ReadWindows(ModelFields& fields, const std::vector<int64_t>& rotating,
                 nn::LlamaConfig& c) {
  const auto listed = ReadFullAttentionLayers(fields, c.num_hidden_layers);
  const bool is_on = fields.Flag("use_sliding_window");
  c.sliding_window = fields.OptionalInteger("sliding_window", 1, kMaxInt);
  c.full_attention_layers = listed.value_or(rotating);
  const bool slides =
      listed ? std::ssize(*listed) < c.num_hidden_layers : is_on;
  if (!slides) {
    fields.WarnIfSet("sliding_window",
                     "layer_types, or else use_sliding_window, leaves no layer "
                     "to slide");
    c.sliding_window.reset();
  } else if (listed && !c.sliding_window) {
    fields.Refuse("sliding_window", "and layer_types needs a size");
  }
  if (!c.sliding_window) c.full_attention_layers.clear();
  fields.Ignore("use_sliding_window");
  fields.Record("sliding_window", c.sliding_window);
  fields.Record("full_attention_layers", c.full_attention_layers);
}

std::unique_ptr<nn::LanguageModel> BuildSmolLm3(ModelFields& fields,
                                                int64_t length, nn::Row row) {
  nn::LlamaConfig c = ReadLlamaFields(fields, kSmolLm3Defaults);
  c.attention_bias = fields.Flag("attention_bias");
  c.mlp_bias = fields.Flag("mlp_bias");
  AcceptUnusedField(fields, "max_window_layers");
  const std::vector<int64_t> rotating =
      ReadRotatingLayers(fields, c.num_hidden_layers);
  ReadWindows(fields, rotating, c);
  nn::DecoderConfig decoder = nn::DecoderConfigOf(c);
  for (int64_t i = 0; i < c.num_hidden_layers; ++i) {
    if (!std::ranges::binary_search(rotating, i))
      decoder.layers[i].rotary.fraction = 0;
  }
  return std::make_unique<nn::Decoder>(decoder, length, row);
}

}  // namespace

ModelFamily SmolLm3Family() {
  return {"smollm3", BuildSmolLm3, "SmolLM3ForCausalLM", LlamaTensorNames()};
}

}  // namespace shardwright
