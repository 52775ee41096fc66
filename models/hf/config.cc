#include "shardwright/models/hf/config.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "shardwright/base/status.h"
#include "shardwright/models/hf/config_fields.h"
#include "shardwright/models/hf/family.h"
#include "shardwright/models/hf/rotary_fields.h"

namespace shardwright::hf {
namespace {

// A config that names none is a Llama's.
const Family& FindFamily(ConfigFields& fields) {
  const io::Json& type = fields.Get("model_type");
  const std::vector<const Family*> families = Families();
  const io::Json& classes = fields.Get("architectures");
  if (type.is_null() && classes.empty()) return *families.front();
  std::string known;
  for (const Family* candidate : families) {
    const Family& family = *candidate;
    const std::string quoted = absl::StrCat("\"", family.model_type, "\"");
    if (type.is_null()
            ? absl::StrContainsIgnoreCase(io::Show(classes), family.class_name)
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
void RefuseMissingFeatures(ConfigFields& fields) {
  fields.RequireNeutral("is_causal", true);
  fields.RequireNeutral("quantization_config", nullptr);
}

// Unless it is told to trust a folder's code, transformers runs its own for a
// family that it knows. The export does not have that code.
void DropCustomCode(ConfigFields& fields) {
  if (!fields.Get("auto_map").empty()) {
    fields.Warn("auto_map",
                "names Python code, which is not run; this is the model that "
                "transformers loads without trust_remote_code");
  }
  fields.Drop("auto_map");
}

// Fields that only go into the export, where transformers checks their types.
void CheckCarriedFields(ConfigFields& fields) {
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
  SW_ASSIGN_OR_RETURN(ConfigFields fields, ConfigFields::Load(path, overrides));
  ModelConfig config;
  const Family& family = FindFamily(fields);
  config.family_ = &family;
  RefuseMissingFeatures(fields);
  DropCustomCode(fields);
  CheckCarriedFields(fields);
  config.architecture_ = family.custom != nullptr
                             ? ReadCustom(*family.custom, fields)
                             : family.read(fields);
  config.positions_ =
      fields.OptionalInteger(std::string(family.positions_field), 1, kMaxInt);
  if (const auto* llama = std::get_if<nn::LlamaConfig>(&config.architecture_)) {
    const nn::RotaryScaling& scaling = llama->rope_scaling;
    if (const auto* dynamic = std::get_if<nn::DynamicScaling>(&scaling)) {
      config.positions_ = dynamic->max_position_embeddings;
    } else if (config.positions_) {
      config.positions_ = ScaledPositions(scaling, *config.positions_);
    }
  }
  config.warnings_ = fields.warnings();
  SW_ASSIGN_OR_RETURN(const io::Json json, std::move(fields).Finish());
  config.fields_ = json.dump();
  return config;
}

int64_t ModelConfig::vocab_size() const {
  return std::visit([](const auto& c) { return c.vocab_size; }, architecture_);
}

bool ModelConfig::is_tied() const {
  return std::visit([](const auto& c) { return c.tie_word_embeddings; },
                    architecture_);
}

bool ModelConfig::balances_experts() const {
  const auto* llama = std::get_if<nn::LlamaConfig>(&architecture_);
  return llama != nullptr && llama->router_aux_loss_coef != 0;
}

absl::Status ModelConfig::CheckLength(int64_t length, nn::Row row) const {
  if (!positions_ || length <= *positions_) return absl::OkStatus();
  if (const auto* llama = std::get_if<nn::LlamaConfig>(&architecture_);
      llama != nullptr &&
      std::holds_alternative<nn::DynamicScaling>(llama->rope_scaling)) {
    if (row == nn::Row::kSequence) return absl::OkStatus();
    return Invalid("is ", length, ", and beyond ", *positions_,
                   " positions dynamic rotary scaling changes with each "
                   "sequence's length, so it takes only a stream of text or "
                   "tokens; shorten it, or use linear or yarn scaling");
  }
  return Invalid("is ", length, ", and the model has only ", *positions_,
                 " positions (", family_->positions_field,
                 " in its config); shorten it",
                 std::holds_alternative<nn::LlamaConfig>(architecture_)
                     ? ", or raise that field in model.config"
                     : "");
}

std::unique_ptr<nn::LanguageModel> ModelConfig::Build(int64_t length,
                                                      nn::Row row) const {
  if (const auto* custom = std::get_if<CustomConfig>(&architecture_)) {
    return BuildCustom(*family_->custom, *custom, length, row);
  }
  if (const auto* gpt2 = std::get_if<nn::Gpt2Config>(&architecture_)) {
    return std::make_unique<nn::Gpt2>(*gpt2, length, row);
  }
  return std::make_unique<nn::Llama>(llama(), length, row);
}

std::vector<io::TensorSpec> ModelConfig::Tensors() const {
  const std::unique_ptr<nn::LanguageModel> model = Build(/*length=*/1);
  std::vector<io::TensorSpec> tensors;
  for (const nn::Parameter* parameter : model->parameters()) {
    tensors.push_back({parameter->name(), parameter->shape()});
  }
  return tensors;
}

std::map<std::string, std::string> ModelConfig::Fields() const {
  io::Json fields =
      std::visit([](const auto& c) { return Describe(c); }, architecture_);
  fields["model_type"] = family_->model_type;
  std::map<std::string, std::string> texts;
  for (const auto& [name, value] : fields.items()) texts[name] = value.dump();
  return texts;
}

void ModelConfig::SetField(const ConfigField& field) {
  io::Json json = io::Json::parse(fields_);
  json[field.name] = io::Json::parse(field.json);
  fields_ = json.dump();
}

std::string ModelConfig::ToJson(DType type) const {
  io::Json json = io::Json::parse(fields_);
  json["architectures"] = io::Json::array({family_->class_name});
  json["model_type"] = family_->model_type;
  // transformers 5 reads the first spelling, and 4 the second.
  json["dtype"] = json["torch_dtype"] = TraitsOf(type).torch_name;
  if (io::Member(json, "rope_scaling").is_null()) json.erase("rope_scaling");
  return json.dump(2) + "\n";
}

}  // namespace shardwright::hf
