#include "shardwright/models/hf/config.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "shardwright/base/status.h"
#include "shardwright/models/family/config_document.h"
#include "shardwright/models/registry.h"

namespace shardwright::hf {
namespace {

// A config that names none is a Llama's.
const ModelFamily& FindFamily(ConfigDocument& fields) {
  const io::Json& type = fields.Get("model_type");
  const std::vector<const ModelFamily*> families = ModelFamilies();
  const io::Json& classes = fields.Get("architectures");
  if (type.is_null() && classes.empty()) return *families.front();
  std::string known;
  for (const ModelFamily* candidate : families) {
    const ModelFamily& family = *candidate;
    const std::string quoted = absl::StrCat("\"", family.model_type, "\"");
    if (type.is_null() ? !family.architecture.empty() &&
                             absl::StrContainsIgnoreCase(io::Show(classes),
                                                         family.architecture)
                       : absl::EqualsIgnoreCase(io::Show(type), quoted)) {
      return family;
    }
    absl::StrAppend(&known, known.empty() ? "" : ", ", family.model_type);
  }
  fields.Fail(type.is_null() ? "architectures" : "model_type",
              "and the families available in this version are " + known);
  return *families.front();
}

// Fields of any family that change what transformers computes.
void RefuseMissingFeatures(ConfigDocument& fields) {
  fields.Require("is_causal", true);
  fields.Require("quantization_config", nullptr);
}

// Unless it is told to trust a folder's code, transformers runs its own for a
// family that it knows. The export does not have that code.
void DropCustomCode(ConfigDocument& fields) {
  if (!fields.Get("auto_map").empty()) {
    fields.Warn("auto_map",
                "names Python code, which is not run; this is the model that "
                "transformers loads without trust_remote_code");
  }
  fields.Drop("auto_map");
}

// Fields that only go into the export, where transformers checks their types.
void CheckCarriedFields(ConfigDocument& fields) {
  fields.OptionalInteger("bos_token_id", -1, kMaxInt);
  const io::Json& eos = fields.Get("eos_token_id");
  if (!eos.is_array() ||
      !std::ranges::all_of(eos, &io::Json::is_number_integer)) {
    fields.OptionalInteger("eos_token_id", -1, kMaxInt);
  }
  if (!fields.Get("use_cache").is_null()) fields.Flag("use_cache");
  for (const char* name :
       {"dtype", "torch_dtype", "transformers_version", "_name_or_path"}) {
    fields.Get(name);
  }
}

}  // namespace

absl::StatusOr<ModelConfig> ModelConfig::Read(
    const std::string& path, std::span<const ConfigField> overrides) {
  SW_ASSIGN_OR_RETURN(ConfigDocument fields,
                      ConfigDocument::Load(path, overrides));
  ModelConfig config;
  const ModelFamily& family = FindFamily(fields);
  config.family_ = &family;
  RefuseMissingFeatures(fields);
  DropCustomCode(fields);
  CheckCarriedFields(fields);
  config.given_ = std::make_shared<ConfigDocument>(fields);

  ModelFields reader(fields);
  const bool built =
      family.build(reader, /*length=*/1, nn::Row::kSequence) != nullptr;
  config.identity_ = reader.Identity();
  config.identity_["model_type"] = JsonValue(family.model_type).text();
  if (!built) {
    fields.Fail("model_type", "and that family built no model");
  } else if (!config.identity_.contains("vocab_size") ||
             fields.Get("vocab_size").is_null()) {
    fields.Fail("model_type", "and that family does not read vocab_size");
  }
  config.vocab_size_ = fields.Size("vocab_size", 1, kMaxVocabulary);
  config.traits_ = reader.traits();
  if (!config.traits_.length_limit) {
    if (const auto positions =
            fields.OptionalInteger("max_position_embeddings", 1, kMaxInt)) {
      config.traits_.length_limit = LengthLimit{*positions};
    }
  }
  config.warnings_ = fields.warnings();
  SW_ASSIGN_OR_RETURN(const io::Json json, std::move(fields).Finish());
  config.fields_ = json.dump();
  return config;
}

bool ModelConfig::is_tied() const {
  const auto tied = identity_.find("tie_word_embeddings");
  return tied != identity_.end() && tied->second == "true" &&
         !family_->tensors.embedding.empty();
}

std::optional<int64_t> ModelConfig::positions() const {
  if (!traits_.length_limit) return std::nullopt;
  return traits_.length_limit->positions;
}

absl::Status ModelConfig::CheckLength(int64_t length, nn::Row row) const {
  const std::optional<LengthLimit>& limit = traits_.length_limit;
  if (!limit || length <= limit->positions) return absl::OkStatus();
  if (limit->kind == LengthLimit::Kind::kDynamicRotary) {
    if (row == nn::Row::kSequence) return absl::OkStatus();
    return Invalid("is ", length, ", and beyond ", limit->positions,
                   " positions dynamic rotary scaling changes with each "
                   "sequence's length, so it takes only a stream of text or "
                   "tokens; shorten it, or use linear or yarn scaling");
  }
  return Invalid("is ", length, ", and the model has only ", limit->positions,
                 " positions (", limit->field, " in its config); shorten it",
                 limit->kind == LengthLimit::Kind::kRaisable
                     ? ", or raise that field in model.config"
                     : "");
}

std::unique_ptr<nn::LanguageModel> ModelConfig::Build(int64_t length,
                                                      nn::Row row) const {
  ConfigDocument document = *given_;
  ModelFields fields(document);
  return family_->build(fields, length, row);
}

std::vector<io::TensorSpec> ModelConfig::Tensors() const {
  const std::unique_ptr<nn::LanguageModel> model = Build(/*length=*/1);
  std::vector<io::TensorSpec> tensors;
  for (const nn::Parameter* parameter : model->parameters()) {
    tensors.push_back({parameter->name(), parameter->shape()});
  }
  return tensors;
}

void ModelConfig::SetField(const ConfigField& field) {
  io::Json json = io::Json::parse(fields_);
  json[field.name] = io::Json::parse(field.json);
  fields_ = json.dump();
}

std::string ModelConfig::ToJson(DType type) const {
  io::Json json = io::Json::parse(fields_);
  if (!family_->architecture.empty()) {
    json["architectures"] = io::Json::array({family_->architecture});
  } else if (io::Member(json, "architectures") ==
             io::Json::array({family_->model_type})) {
    // Older exports and checkpoints have this, which names no class.
    json.erase("architectures");
  }
  json["model_type"] = family_->model_type;
  // transformers 5 reads the first spelling, and 4 the second.
  json["dtype"] = json["torch_dtype"] = TraitsOf(type).torch_name;
  if (io::Member(json, "rope_scaling").is_null()) json.erase("rope_scaling");
  return json.dump(2) + "\n";
}

}  // namespace shardwright::hf
