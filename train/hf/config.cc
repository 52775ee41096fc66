#include "shardwright/train/hf/config.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "shardwright/base/status.h"
#include "shardwright/train/hf/config_fields.h"

namespace shardwright::hf {
namespace {

// Far above any published model, and low enough that no count overflows.
constexpr int64_t kMaxVocabulary = 1 << 24;
constexpr int64_t kMaxWidth = 1 << 17;
constexpr int64_t kMaxMlpWidth = 1 << 20;
constexpr int64_t kMaxLayers = 1024;
constexpr int64_t kMaxHeads = 1024;
constexpr int64_t kMaxInt = std::numeric_limits<int32_t>::max();

// What the attention kernels take.
constexpr int64_t kMaxHeadSize = 256;

void CheckFamily(ConfigFields& fields) {
  const Json& architectures = fields.Get("architectures");
  if (fields.Get("model_type").is_null() && !architectures.empty() &&
      !absl::StrContainsIgnoreCase(Show(architectures), "llama")) {
    fields.Fail("architectures", "and only Llama is available in this version");
  }
  fields.RequireNeutral("model_type", "llama");
}

void CheckPlainRope(ConfigFields& fields, const std::string& name) {
  const Json plain = {{"rope_type", "default"},
                      {"type", "default"},
                      {"partial_rotary_factor", 1}};
  const Json& rope = fields.Get(name);
  for (const auto& item : rope.items()) {
    if (!rope.is_object() || item.value() != Member(plain, item.key())) {
      fields.Fail(name,
                  "and scaled rotary positions are not available in this "
                  "version");
    }
  }
}

// Fields that change what transformers computes, in ways that we do not follow.
void RefuseMissingFeatures(ConfigFields& fields) {
  // Two names of one function.
  if (fields.Get("hidden_act") != "swish") {
    fields.RequireNeutral("hidden_act", "silu");
  }
  CheckPlainRope(fields, "rope_scaling");
  CheckPlainRope(fields, "rope_parameters");
  fields.RequireNeutral("partial_rotary_factor", 1.0);
  fields.RequireNeutral("attention_dropout", 0.0);
  fields.RequireNeutral("is_causal", true);
  for (const char* name :
       {"sliding_window", "quantization_config", "auto_map"}) {
    fields.RequireNeutral(name, nullptr);
  }
}

// Fields that only go into the export, where transformers checks their types.
void CheckCarriedFields(ConfigFields& fields) {
  fields.OptionalInteger("max_position_embeddings", 1, kMaxInt);
  fields.OptionalInteger("pretraining_tp", 1, kMaxInt);
  fields.OptionalInteger("bos_token_id", -1, kMaxInt);
  const Json& eos = fields.Get("eos_token_id");
  if (!eos.is_array() || !std::ranges::all_of(eos, &Json::is_number_integer)) {
    fields.OptionalInteger("eos_token_id", -1, kMaxInt);
  }
  if (!fields.Get("use_cache").is_null()) fields.Flag("use_cache");
  for (const char* name :
       {"dtype", "torch_dtype", "transformers_version", "_name_or_path"}) {
    fields.Get(name);
  }
}

void ReadHeads(ConfigFields& fields, nn::LlamaConfig& c) {
  const int64_t heads = fields.Size("num_attention_heads", 32, kMaxHeads);
  c.num_attention_heads = heads;
  c.num_key_value_heads = fields.Size("num_key_value_heads", heads, kMaxHeads);
  if (heads % c.num_key_value_heads != 0) {
    fields.Fail(
        "num_key_value_heads",
        absl::StrCat("and must divide num_attention_heads (", heads, ")"));
  }
  if (fields.Get("head_dim").is_null() && c.hidden_size % (2 * heads) != 0) {
    fields.Fail("hidden_size",
                absl::StrCat("and must be num_attention_heads (", heads,
                             ") times an even head size"));
  }
  c.head_dim = fields.Size("head_dim", c.hidden_size / heads, kMaxHeadSize);
  if (c.head_dim % 2 != 0) {
    fields.Fail("head_dim", "and rotary positions need it to be even");
  }
}

// The defaults are those of transformers' LlamaConfig.
nn::LlamaConfig ReadLlama(ConfigFields& fields) {
  nn::LlamaConfig c;
  c.vocab_size = fields.Size("vocab_size", 32000, kMaxVocabulary);
  c.hidden_size = fields.Size("hidden_size", 4096, kMaxWidth);
  c.intermediate_size = fields.Size("intermediate_size", 11008, kMaxMlpWidth);
  c.num_hidden_layers = fields.Size("num_hidden_layers", 32, kMaxLayers);
  ReadHeads(fields, c);
  c.rms_norm_eps = fields.Number("rms_norm_eps", 1e-6, 0, 1);
  c.rope_theta = fields.Number("rope_theta", 10000, 1, 1e30);
  c.initializer_range = fields.Number("initializer_range", 0.02, 0, 1);
  c.tie_word_embeddings = fields.Flag("tie_word_embeddings");
  c.attention_bias = fields.Flag("attention_bias");
  c.mlp_bias = fields.Flag("mlp_bias");
  c.pad_token_id =
      fields.OptionalInteger("pad_token_id", -c.vocab_size, c.vocab_size - 1);
  // As in PyTorch, a negative index counts from the end.
  if (c.pad_token_id.value_or(0) < 0) *c.pad_token_id += c.vocab_size;
  return c;
}

}  // namespace

absl::StatusOr<ModelConfig> ModelConfig::Read(
    const std::string& path, std::span<const ConfigField> overrides) {
  SW_ASSIGN_OR_RETURN(ConfigFields fields, ConfigFields::Load(path, overrides));
  CheckFamily(fields);
  RefuseMissingFeatures(fields);
  CheckCarriedFields(fields);
  ModelConfig config;
  config.llama_ = ReadLlama(fields);
  SW_ASSIGN_OR_RETURN(const Json json, std::move(fields).Finish());
  config.fields_ = json.dump();
  return config;
}

std::vector<TensorSpec> ModelConfig::Tensors() const {
  const nn::Llama model(llama_, /*sequence_length=*/1);
  std::vector<TensorSpec> tensors;
  for (const nn::Parameter* parameter : model.parameters()) {
    tensors.push_back({parameter->name(), parameter->shape()});
  }
  return tensors;
}

std::map<std::string, std::string> ModelConfig::Fields() const {
  const Json fields = {{"vocab_size", llama_.vocab_size},
                       {"hidden_size", llama_.hidden_size},
                       {"intermediate_size", llama_.intermediate_size},
                       {"num_hidden_layers", llama_.num_hidden_layers},
                       {"num_attention_heads", llama_.num_attention_heads},
                       {"num_key_value_heads", llama_.num_key_value_heads},
                       {"head_dim", llama_.head_dim},
                       {"rms_norm_eps", llama_.rms_norm_eps},
                       {"rope_theta", llama_.rope_theta},
                       {"tie_word_embeddings", llama_.tie_word_embeddings},
                       {"attention_bias", llama_.attention_bias},
                       {"mlp_bias", llama_.mlp_bias},
                       {"pad_token_id", llama_.pad_token_id.value_or(-1)}};
  std::map<std::string, std::string> texts;
  for (const auto& [name, value] : fields.items()) texts[name] = value.dump();
  return texts;
}

std::string ModelConfig::ToJson(WeightType type) const {
  // In the order of WeightType.
  constexpr std::array kTypeNames = {"float32", "bfloat16", "float16"};
  Json json = Json::parse(fields_);
  json["architectures"] = {"LlamaForCausalLM"};
  json["model_type"] = "llama";
  // transformers 5 reads the first spelling of each, and 4 the second.
  json["dtype"] = json["torch_dtype"] = kTypeNames[static_cast<size_t>(type)];
  json["rope_parameters"] = {{"rope_type", "default"},
                             {"rope_theta", llama_.rope_theta}};
  json["rope_theta"] = llama_.rope_theta;
  json.erase("rope_scaling");
  return json.dump(2) + "\n";
}

}  // namespace shardwright::hf
