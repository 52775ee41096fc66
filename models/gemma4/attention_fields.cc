#include "shardwright/models/gemma4/attention_fields.h"

#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "shardwright/models/family/rotary_fields.h"

namespace shardwright {
namespace {

// Newer files list what differs in each global layer.
void ReadListedHeads(const JsonField& listed, const nn::DecoderConfig& decoder,
                     nn::SelfAttentionOptions& global) {
  std::set<int64_t> layers;
  std::set<std::pair<int64_t, int64_t>> shapes;
  for (const std::string& key : listed.Keys()) {
    int64_t layer = -1;
    layers.insert(absl::SimpleAtoi(key, &layer) ? layer : -1);
    const JsonField own = listed[key];
    for (const std::string& name : own.Keys()) {
      if (name != "head_dim" && name != "num_key_value_heads")
        own[name].Refuse("and cannot differ between layers in this version");
    }
    shapes.emplace(
        own["head_dim"].Integer(2, kMaxHeadSize).value_or(global.head_size),
        own["num_key_value_heads"]
            .Integer(1, kMaxHeads)
            .value_or(global.kv_heads));
  }
  if (layers.empty()) return;
  std::set<int64_t> globals;
  for (int64_t i = 0; i < std::ssize(decoder.layers); ++i) {
    if (!decoder.layers[i].attention.window) globals.insert(i);
  }
  if (layers != globals || shapes.size() != 1) {
    listed.Refuse(
        "and must have the same settings for each layer with full attention, "
        "and none for the others");
  }
  std::tie(global.head_size, global.kv_heads) = *shapes.begin();
}

nn::SelfAttentionOptions ReadGlobalHeads(ModelFields& fields,
                                         const nn::DecoderConfig& decoder) {
  constexpr const char* kListed = "per_layer_config";
  constexpr const char* kSize = "global_head_dim";
  constexpr const char* kHeads = "num_global_key_value_heads";
  nn::SelfAttentionOptions global = decoder.layers.back().attention;
  global.keys_are_values = fields.Flag("attention_k_eq_v");
  for (const char* name : {kListed, kSize, kHeads}) fields.Ignore(name);
  const bool is_listed = fields.Has(kListed);
  if (is_listed) {
    ReadListedHeads(fields.Get(kListed), decoder, global);
    for (const char* name : {kSize, kHeads})
      fields.WarnIfSet(name, "per_layer_config is given");
  } else {
    global.head_size = fields.Size(kSize, 512, kMaxHeadSize);
    if (global.keys_are_values) {
      global.kv_heads = fields.OptionalInteger(kHeads, 1, kMaxHeads)
                            .value_or(global.kv_heads);
    } else {
      fields.WarnIfSet(kHeads, "attention_k_eq_v is false");
    }
  }
  if (global.head_size % 2 != 0) {
    fields.Refuse(is_listed ? kListed : kSize,
                  "and rotary positions need an even head size");
  }
  if (global.heads % global.kv_heads != 0) {
    fields.Refuse(is_listed ? kListed : kHeads,
                  absl::StrCat("and the heads of keys must divide "
                               "num_attention_heads (",
                               global.heads, ")"));
  }
  fields.Record(kSize, global.head_size);
  fields.Record(kHeads, global.kv_heads);
  return global;
}

// Each of the last num_kv_shared_layers layers reads the keys and values of the
// last layer of its type that comes before all of them.
void ShareKeysAndValues(ModelFields& fields, nn::DecoderConfig& decoder) {
  constexpr const char* kShared = "num_kv_shared_layers";
  const int64_t layers = std::ssize(decoder.layers);
  const int64_t first =
      layers - fields.OptionalInteger(kShared, 0, layers - 1, 0).value_or(0);
  std::map<bool, std::optional<int64_t>> last;  // By whether it has a window.
  for (int64_t i = 0; i < layers; ++i) {
    nn::DecoderConfig::Layer& layer = decoder.layers[i];
    std::optional<int64_t>& source = last[layer.attention.window.has_value()];
    if (i < first) {
      source = i;
    } else if (source) {
      layer.kv_layer = source;
    } else {
      fields.Refuse(kShared, absl::StrCat("and leaves layer ", i,
                                          " no layer of its type to read"));
    }
  }
}

}  // namespace

void ReadGemma4Attention(ModelFields& fields, nn::DecoderConfig& decoder) {
  const nn::SelfAttentionOptions global = ReadGlobalHeads(fields, decoder);
  const RotaryByLayerType rotary = ReadProportionalRotary(
      fields, {.full_attention = {1e6, nn::ProportionalScaling{0.25}},
               .sliding_attention = {1e4}});
  for (nn::DecoderConfig::Layer& layer : decoder.layers) {
    const bool is_global = !layer.attention.window;
    if (is_global) layer.attention = global;
    layer.rotary = is_global ? rotary.full_attention : rotary.sliding_attention;
    layer.attention.scale = 1;
    layer.attention.v_norm_epsilon = layer.norm.epsilon;
  }
  ShareKeysAndValues(fields, decoder);
}

}  // namespace shardwright
