#include "shardwright/models/hf/source.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <string_view>
#include <system_error>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/io/json.h"
#include "shardwright/models/hf/stored_names.h"
#include "shardwright/models/hf/weights.h"

namespace shardwright::hf {
namespace {

namespace fs = std::filesystem;

absl::Status CheckTensors(const fs::path& folder,
                          const io::StoredTensors& tensors,
                          std::span<const StoredPart> wanted,
                          std::string_view head) {
  std::set<std::string_view> names;
  for (const StoredPart& part : wanted) {
    const io::TensorSpec& spec = part.tensor;
    const auto found = tensors.find(spec.name);
    if (found == tensors.end()) {
      return Invalid(folder.native(), ": the weights lack tensor ",
                     io::Show(spec.name), ", which the config calls for",
                     spec.name == head ? "; if it is the embedding, set "
                                         "model.config.tie_word_embeddings=true"
                                       : "");
    }
    const io::StoredTensor& tensor = found->second;
    if (tensor.shape != spec.shape) {
      return Invalid(tensor.file.path(), ": tensor ", io::Show(spec.name),
                     " has shape ", ToString(tensor.shape),
                     ", and the config calls for ", ToString(spec.shape));
    }
    names.insert(spec.name);
  }
  for (const auto& [name, tensor] : tensors) {
    if (!names.contains(name)) {
      return Invalid(tensor.file.path(), ": tensor ", io::Show(name),
                     " has no place in the model that the config describes");
    }
  }
  return absl::OkStatus();
}

DType CommonestType(const io::StoredTensors& tensors) {
  std::map<DType, int64_t> elements;
  for (const auto& [name, tensor] : tensors) {
    elements[tensor.type] += Elements(tensor.shape);
  }
  return std::ranges::max_element(
             elements, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

absl::Status AttachWeights(const fs::path& folder, ModelSource& source) {
  SW_ASSIGN_OR_RETURN(const io::StoredTensors found, OpenWeights(folder));
  const ModelConfig& config = source.config;
  SW_ASSIGN_OR_RETURN(const io::StoredTensors tensors,
                      AsExported(config, found));
  const std::vector<StoredPart> parts = StoredParts(config);
  SW_RETURN_IF_ERROR(
      CheckTensors(folder, tensors, parts, config.family().tensors.head));
  source.weight_type = CommonestType(tensors);
  source.weights = ParameterReader(parts, tensors);
  return absl::OkStatus();
}

std::vector<int64_t> EndTokensOf(const io::Json& file) {
  std::vector<int64_t> ids;
  // A number iterates as a list of itself.
  for (const io::Json& id : io::Member(file, "eos_token_id")) {
    if (const std::optional<int64_t> value = io::AsInteger(id))
      ids.push_back(*value);
  }
  return ids;
}

// Null if the model has none that is a JSON object.
io::Json GenerationConfig(const ModelSource& source) {
  const auto file = source.companions.find(kGenerationFile);
  if (file == source.companions.end()) return {};
  io::Json json = io::ParseJson(file->second).value_or(io::Json());
  return json.is_object() ? json : io::Json();
}

io::Json FieldsOf(const ModelSource& source) {
  return io::Json::parse(source.config.ToJson(source.weight_type));
}

}  // namespace

absl::StatusOr<ModelSource> OpenModel(const ModelOptions& options) {
  if (options.from.empty() && options.config.empty()) {
    return Invalid(
        "no model is given; set model.from to a Hugging Face folder, or "
        "model.config to the fields of a config.json");
  }
  const fs::path from = options.from;
  std::error_code error;
  const bool is_folder = fs::is_directory(from, error);
  if (error && !from.empty()) {
    return Invalid("model.from: ", options.from, ": ", error.message(),
                   "; it must be a folder or a config.json on this machine, so "
                   "download a model of the hub first");
  }
  if (!is_folder && (from.extension() == ".safetensors" ||
                     from.native().ends_with(".index.json"))) {
    return Invalid("model.from: ", options.from,
                   ": name the folder that holds this file and config.json");
  }
  if (is_folder && fs::exists(from / kAdapterConfig, error)) {
    return Invalid("model.from: ", options.from, " has an adapter (",
                   kAdapterConfig,
                   "), and adapters are not available in this version; merge "
                   "it with PEFT's merge_and_unload, or move it away to take "
                   "the base model");
  }
  const fs::path config_path = is_folder ? from / kConfigFile : from;
  SW_ASSIGN_OR_RETURN(ModelConfig config,
                      ModelConfig::Read(config_path, options.config));
  ModelSource source = {std::move(config)};
  if (is_folder) SW_RETURN_IF_ERROR(AttachWeights(from, source));
  if (config_path.filename() == kConfigFile) {
    source.folder = config_path.parent_path();
    SW_ASSIGN_OR_RETURN(source.companions, ReadCompanions(source.folder));
  }
  return source;
}

std::vector<int64_t> StopTokens(const ModelSource& source) {
  const std::vector<int64_t> ids = EndTokensOf(GenerationConfig(source));
  return ids.empty() ? EndTokensOf(FieldsOf(source)) : ids;
}

void AdoptEndToken(int32_t id, bool replaced, ModelSource& source) {
  const auto extended = [&](std::vector<int64_t> ids) {
    if (std::ranges::count(ids, id) == 0) {
      if (replaced) ids.clear();
      ids.push_back(id);
    }
    return ids.size() == 1 ? io::Json(id) : io::Json(ids);
  };
  // transformers reads only the first of these files, and other programs only
  // the second.
  if (io::Json generation = GenerationConfig(source);
      !generation.is_null() &&
      std::ranges::count(EndTokensOf(generation), id) == 0) {
    generation["eos_token_id"] = extended(StopTokens(source));
    source.companions[kGenerationFile] = generation.dump(2) + "\n";
  }
  source.config.SetField(
      {"eos_token_id", extended(EndTokensOf(FieldsOf(source))).dump()});
}

}  // namespace shardwright::hf
