#include "shardwright/models/hf/adapter_config.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <system_error>
#include <variant>

#include "shardwright/base/status.h"
#include "shardwright/io/json.h"
#include "shardwright/models/hf/weights.h"
#include "shardwright/models/hf/wrapper.h"

namespace shardwright::hf {
namespace {

// These say nothing of what a trained adapter computes, or matter only beside
// an option that is refused. PEFT sets fan_in_fan_out from the layer's class.
constexpr auto kIdleOptions = std::to_array<std::string_view>(
    {"auto_mapping", "ensure_weight_tying", "eva_config", "fan_in_fan_out",
     "inference_mode", "layers_pattern", "megatron_core", "peft_version",
     "qalora_group_size", "runtime_config"});

bool IsUnset(const io::Json& value) {
  return value.is_null() || value == false || value == "none" ||
         (value.is_structured() && value.empty());
}

absl::Status Needs(bool holds, std::string_view expected) {
  return holds ? absl::OkStatus() : Invalid("and must be ", expected);
}

absl::Status ReadName(const io::Json& value, std::string& name) {
  if (value.is_string()) name = value.get<std::string>();
  return Needs(value.is_null() ||
                   (value.is_string() && name.find('\0') == std::string::npos),
               "text");
}

absl::Status ReadTargets(const io::Json& value, nn::LoraTargets& targets) {
  if (value.is_string()) {
    targets = value.get<std::string>();
    return absl::OkStatus();
  }
  SW_RETURN_IF_ERROR(Needs(
      value.is_array() && std::ranges::all_of(value, &io::Json::is_string),
      "a regular expression or a list of names"));
  targets = value.get<std::vector<std::string>>();
  return absl::OkStatus();
}

// An error continues a sentence that gives the option and its value.
absl::Status ReadPeftOption(const std::string& name, const io::Json& value,
                            AdapterConfig& config) {
  nn::LoraOptions& lora = config.lora;
  const double number = value.is_number() ? value.get<double>() : -1;
  if (name == "r") {
    lora.rank = io::AsInteger(value).value_or(0);
    return Needs(
        lora.rank >= 1 && lora.rank <= nn::LoraOptions::kMaxRank,
        absl::StrCat("an integer from 1 to ", nn::LoraOptions::kMaxRank));
  }
  if (name == "lora_alpha") {
    lora.alpha = number;
    return Needs(number > 0, "above 0");
  }
  if (name == "lora_dropout") {
    lora.dropout = number;
    return Needs(number >= 0 && number < 1, "at least 0 and below 1");
  }
  if (name == "use_rslora") {
    lora.rslora = value == true;
    return Needs(value.is_boolean() || value.is_null(), "true or false");
  }
  if (name == "target_modules")
    return value.is_null() ? absl::OkStatus()
                           : ReadTargets(value, lora.targets);
  if (name == "exclude_modules" || name == "layers_to_transform") {
    config.is_narrowed = config.is_narrowed || !IsUnset(value);
    return absl::OkStatus();
  }
  if (name == "base_model_name_or_path")
    return ReadName(value, config.base.name);
  if (name == "revision") return ReadName(value, config.base.revision);
  // The other ways to start an adapter also change the base's weights.
  const bool keeps_base =
      name == "init_lora_weights" && (value == true || value == "gaussian" ||
                                      value == "eva" || value == "orthogonal");
  if (keeps_base || name == "peft_type" || IsUnset(value) ||
      (name == "task_type" && value == "CAUSAL_LM") ||
      std::ranges::count(kIdleOptions, name) > 0) {
    return absl::OkStatus();
  }
  return Invalid(
      "which is not supported; merge the adapter with PEFT's merge_and_unload, "
      "and use that model");
}

absl::Status ReadBaseField(const std::string& name, const io::Json& value,
                           const std::string& path, AdapterBase& base) {
  if (name == "fingerprint") return ReadName(value, base.fingerprint);
  if (name == "quantize") {
    base.is_nf4 = value == "nf4";
    return Needs(base.is_nf4 || value == "none", "nf4 or none");
  }
  if (name == "seed") {
    if (value.is_number_unsigned()) base.seed = value.get<uint64_t>();
    return Needs(base.seed.has_value(), "a whole number");
  }
  if (name != "config") return Invalid("which needs a newer Shardwright");
  SW_RETURN_IF_ERROR(Needs(value.is_object(), "the fields of a config.json"));
  for (const auto& [field, content] : value.items())
    base.config.push_back({field, content.dump(), path});
  return absl::OkStatus();
}

absl::Status BlameOption(const std::string& path, const std::string& name,
                         const io::Json& value, const absl::Status& status) {
  if (status.ok()) return status;
  return Invalid(path, ": ", io::Show(name), " is ", io::Show(value), ", ",
                 status.message());
}

void UnwrapTargets(AdapterConfig& config) {
  auto* names = std::get_if<std::vector<std::string>>(&config.lora.targets);
  if (names == nullptr) return;
  for (std::string& name : *names) {
    const std::string unwrapped = UnwrappedName(name).value_or(name);
    config.is_wrapped = config.is_wrapped || unwrapped != name;
    name = unwrapped;
  }
}

std::string FileText(const io::Json& json) {
  return json.dump(2, ' ', false, io::Json::error_handler_t::replace) + "\n";
}

}  // namespace

absl::StatusOr<AdapterConfig> ReadAdapterConfig(
    const std::filesystem::path& folder) {
  const std::string path = folder / kAdapterConfig;
  SW_ASSIGN_OR_RETURN(const io::Json options, io::ReadJsonObject(path));
  const io::Json& type = io::Member(options, "peft_type");
  SW_RETURN_IF_ERROR(
      BlameOption(path, "peft_type", type, Needs(type == "LORA", "LORA")));
  AdapterConfig config{.lora = {.rank = 8, .alpha = 8}};  // As in PEFT.
  for (const auto& [name, value] : options.items()) {
    SW_RETURN_IF_ERROR(
        BlameOption(path, name, value, ReadPeftOption(name, value, config)));
  }
  // PEFT then takes the targets from a table by the model's type.
  if (io::Member(options, "target_modules").is_null())
    config.is_narrowed = true;
  UnwrapTargets(config);

  const std::string base_path = folder / kAdapterBaseFile;
  if (std::error_code error; !std::filesystem::exists(base_path, error))
    return config;
  SW_ASSIGN_OR_RETURN(const io::Json base, io::ReadJsonObject(base_path));
  for (const auto& [name, value] : base.items()) {
    SW_RETURN_IF_ERROR(
        BlameOption(base_path, name, value,
                    ReadBaseField(name, value, base_path, config.base)));
  }
  return config;
}

Companions AdapterConfigFiles(const AdapterConfig& config) {
  const auto or_null = [](const std::string& text) {
    return text.empty() ? io::Json() : io::Json(text);
  };
  const nn::LoraOptions& lora = config.lora;
  const AdapterBase& base = config.base;
  io::Json options = {{"peft_type", "LORA"},
                      {"task_type", "CAUSAL_LM"},
                      {"base_model_name_or_path", or_null(base.name)},
                      {"revision", or_null(base.revision)},
                      {"r", lora.rank},
                      {"lora_dropout", lora.dropout},
                      {"use_rslora", lora.rslora},
                      {"fan_in_fan_out", config.fan_in_fan_out},
                      {"bias", "none"},
                      {"inference_mode", true}};
  // PEFT declares alpha an integer, and some servers insist on that.
  const double alpha = lora.alpha.value_or(static_cast<double>(lora.rank));
  const auto whole = static_cast<int64_t>(std::min(alpha, 1e15));
  options["lora_alpha"] =
      static_cast<double>(whole) == alpha ? io::Json(whole) : io::Json(alpha);
  std::visit([&](const auto& targets) { options["target_modules"] = targets; },
             lora.targets);
  if (config.is_wrapped) {
    for (io::Json& target : options["target_modules"])
      target = WrappedName(target.get<std::string>());
  }

  io::Json record = {{"fingerprint", or_null(base.fingerprint)},
                     {"quantize", base.is_nf4 ? "nf4" : "none"}};
  if (base.seed) record["seed"] = *base.seed;
  for (const ConfigField& field : base.config)
    record["config"][field.name] = io::Json::parse(field.json);
  return {{kAdapterConfig, FileText(options)},
          {kAdapterBaseFile, FileText(record)}};
}

}  // namespace shardwright::hf
