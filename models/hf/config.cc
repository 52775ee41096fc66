#include "shardwright/models/hf/config.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/models/family/config_document.h"
#include "shardwright/models/registry.h"

namespace shardwright::hf {
namespace {

constexpr const char* kTextConfig = "text_config";
constexpr const char* kTie = "tie_word_embeddings";
constexpr const char* kEndTokens = "eos_token_id";

bool NamesType(const io::Json& type, const std::string& model_type) {
  return type.is_string() &&
         absl::EqualsIgnoreCase(type.get<std::string>(), model_type);
}

// The family that the wrapper of this model_type holds, or null.
const ModelFamily* FindWrapped(const io::Json& type) {
  for (const ModelFamily* family : ModelFamilies()) {
    const std::optional<Wrapper>& wrapper = family->tensors.wrapper;
    if (wrapper && NamesType(type, wrapper->model_type)) return family;
  }
  return nullptr;
}

std::string ListFamilies() {
  std::vector<std::string> families;
  std::vector<std::string> wrappers;
  for (const ModelFamily* family : ModelFamilies()) {
    families.push_back(family->model_type);
    if (family->tensors.wrapper)
      wrappers.push_back(family->tensors.wrapper->model_type);
  }
  return absl::StrCat(
      "the families available in this version are ",
      absl::StrJoin(families, ", "), ", and the text models inside ",
      absl::StrJoin(wrappers, ", "),
      "; a C++ program adds another with RegisterModelFamily, as \"Adding a "
      "family\" in docs/models.md shows");
}

// A config that names none is a Llama's.
const ModelFamily& FindFamily(ConfigDocument& fields) {
  const io::Json& type = fields.Get("model_type");
  const std::vector<const ModelFamily*> families = ModelFamilies();
  const io::Json& classes = fields.Get("architectures");
  if (type.is_null() && classes.empty()) return *families.front();
  for (const ModelFamily* candidate : families) {
    const ModelFamily& family = *candidate;
    if (type.is_null() ? !family.architecture.empty() &&
                             absl::StrContainsIgnoreCase(io::Show(classes),
                                                         family.architecture)
                       : NamesType(type, family.model_type)) {
      return family;
    }
  }
  fields.Fail(type.is_null() ? "architectures" : "model_type",
              "and " + ListFamilies());
  return *families.front();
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
  const io::Json& eos = fields.Get(kEndTokens);
  if (!eos.is_array() ||
      !std::ranges::all_of(eos, &io::Json::is_number_integer)) {
    fields.OptionalInteger(kEndTokens, -1, kMaxInt);
  }
  if (!fields.Get("use_cache").is_null()) fields.Flag("use_cache");
  for (const char* name :
       {"dtype", "torch_dtype", "transformers_version", "_name_or_path"}) {
    fields.Get(name);
  }
}

// The overrides of a wrapper's config, by the fields that they apply to.
struct SplitOverrides {
  std::vector<ConfigField> wrapper;
  std::vector<ConfigField> text;
};

// A text_config among them changes only the fields that it names.
SplitOverrides Split(std::span<const ConfigField> overrides) {
  SplitOverrides split;
  for (const ConfigField& field : overrides) {
    const io::Json value = io::ParseJson(field.json).value_or(io::Json());
    if (field.name == kTextConfig && value.is_object()) {
      for (const auto& [name, member] : value.items())
        split.text.push_back({name, member.dump(), field.origin});
    } else if (field.name == kTextConfig || field.name == "model_type" ||
               field.name == "quantization_config") {
      split.wrapper.push_back(field);
    } else {
      split.text.push_back(field);
    }
  }
  return split;
}

// transformers 5 reads the first spelling, and 4 the second.
void SetType(DType type, io::Json& json) {
  json["dtype"] = json["torch_dtype"] = TraitsOf(type).torch_name;
}

}  // namespace

absl::StatusOr<ModelConfig> ModelConfig::Read(
    const std::string& path, std::span<const ConfigField> overrides) {
  SW_ASSIGN_OR_RETURN(ConfigDocument fields,
                      ConfigDocument::Load(path, overrides));
  const ModelFamily* wrapped = FindWrapped(fields.Get("model_type"));
  return wrapped != nullptr ? ReadWrapped(*wrapped, path, overrides)
                            : ReadText(std::move(fields));
}

absl::StatusOr<ModelConfig> ModelConfig::ReadWrapped(
    const ModelFamily& family, const std::string& path,
    std::span<const ConfigField> overrides) {
  const Wrapper& wrapper = *family.tensors.wrapper;
  const SplitOverrides split = Split(overrides);
  SW_ASSIGN_OR_RETURN(ConfigDocument outer,
                      ConfigDocument::Load(path, split.wrapper));
  if (const io::Json& given = outer.Get(kTextConfig);
      !given.is_object() && !(given.is_null() && path.empty())) {
    outer.Fail(kTextConfig, "and must hold the fields of the text model");
  }
  SW_ASSIGN_OR_RETURN(ConfigDocument text,
                      outer.Nested(kTextConfig, split.text));
  if (const io::Json& type = text.Get("model_type");
      type.is_null() || NamesType(type, wrapper.model_type)) {
    text.Set("model_type", family.model_type);
  }
  // transformers takes these two from the wrapper, if it has them.
  CheckCarriedFields(outer);
  const bool states_tie = !outer.Get(kTie).is_null();
  const bool ties = outer.Flag(kTie, wrapper.tied);
  const bool is_tie_given = text.IsOverride(kTie);
  if (states_tie && !is_tie_given) text.Set(kTie, ties);
  if (!outer.Get(kEndTokens).is_null() && !text.IsOverride(kEndTokens))
    text.Set(kEndTokens, outer.Get(kEndTokens));

  const Quantization quantization = TakeQuantization(outer);
  DropCustomCode(outer);
  outer.Set("model_type", wrapper.model_type);
  outer.Set("architectures", io::Json::array({wrapper.architecture}));
  const std::vector<std::string> warnings = outer.warnings();
  SW_ASSIGN_OR_RETURN(const io::Json json, std::move(outer).Finish());
  SW_ASSIGN_OR_RETURN(ModelConfig config, ReadText(std::move(text)));
  config.wrapper_ = json.dump();
  config.files_decide_tie_ = !is_tie_given && (ties || config.is_tied());
  if (quantization.method != Quantization::Method::kNone)
    config.quantization_ = quantization;
  config.warnings_.insert(config.warnings_.end(), warnings.begin(),
                          warnings.end());
  return config;
}

absl::StatusOr<ModelConfig> ModelConfig::ReadText(ConfigDocument fields) {
  ModelConfig config;
  const ModelFamily& family = FindFamily(fields);
  config.family_ = &family;
  fields.Require("is_causal", true);
  config.quantization_ = TakeQuantization(fields);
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
  const auto tied = identity_.find(kTie);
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
  const bool is_long_rope = limit->kind == LengthLimit::Kind::kLongRope;
  if (is_long_rope && length <= limit->longest) return absl::OkStatus();
  return Invalid("is ", length, ", and the model has only ",
                 is_long_rope ? limit->longest : limit->positions,
                 " positions (", limit->field, " in its config); shorten it",
                 limit->kind == LengthLimit::Kind::kRaisable
                     ? ", or raise that field in model.config"
                     : "");
}

absl::Status ModelConfig::CheckContext(int64_t length) const {
  const std::optional<LengthLimit>& limit = traits_.length_limit;
  if (limit && limit->kind == LengthLimit::Kind::kLongRope &&
      length > limit->positions) {
    return Invalid("is ", length, ", and beyond ", limit->positions,
                   " positions LongRoPE changes the frequencies of all earlier "
                   "tokens, which cached generation cannot do; shorten it");
  }
  return CheckLength(length, nn::Row::kPacked);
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
  SetType(type, json);
  if (io::Member(json, "rope_scaling").is_null()) json.erase("rope_scaling");
  if (!is_wrapped()) return json.dump(2) + "\n";

  io::Json outer = io::Json::parse(wrapper_);
  SetType(type, outer);
  outer[kTie] = is_tied();
  if (json.contains(kEndTokens)) outer[kEndTokens] = json[kEndTokens];
  json.erase("architectures");
  outer[kTextConfig] = std::move(json);
  return outer.dump(2) + "\n";
}

}  // namespace shardwright::hf
