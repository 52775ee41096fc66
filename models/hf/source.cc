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
#include "shardwright/models/hf/new_rows.h"
#include "shardwright/models/hf/stored_names.h"
#include "shardwright/models/hf/tokenizer_files.h"
#include "shardwright/models/hf/weights.h"

namespace shardwright::hf {
namespace {

namespace fs = std::filesystem;

absl::Status CheckTensors(const fs::path& folder, const FileTensors& tensors,
                          std::span<const StoredPart> wanted,
                          const ModelConfig& config) {
  const std::string& head = config.family().tensors.head;
  std::set<std::string_view> names;
  for (const StoredPart& part : wanted) {
    const io::TensorSpec& spec = part.tensor;
    const auto found = tensors.find(spec.name);
    if (found == tensors.end()) {
      return Invalid(folder.native(), ": the weights lack tensor ",
                     io::Show(spec.name),
                     config.is_wrapped() ? " of the text model" : "",
                     ", which the config calls for",
                     spec.name == head ? "; if it is the embedding, set "
                                         "model.config.tie_word_embeddings=true"
                                       : "");
    }
    const FileTensor& tensor = found->second;
    if (tensor.shape() != spec.shape) {
      return Invalid(tensor.path, ": tensor ", io::Show(tensor.stored.name),
                     " has shape ", ToString(tensor.shape()),
                     ", and the config calls for ", ToString(spec.shape));
    }
    names.insert(spec.name);
  }
  for (const auto& [name, tensor] : tensors) {
    if (!names.contains(name)) {
      return Invalid(tensor.path, ": tensor ", io::Show(tensor.stored.name),
                     " has no place in the model that the config describes");
    }
  }
  return absl::OkStatus();
}

DType CommonestType(const FileTensors& tensors) {
  std::map<DType, int64_t> elements;
  for (const auto& [name, tensor] : tensors) {
    elements[*tensor.stored.type.AsFloat()] += Elements(tensor.shape());
  }
  return std::ranges::max_element(
             elements, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

absl::Status AttachWeights(const fs::path& folder, const FileTensors& found,
                           ModelSource& source) {
  const ModelConfig& config = source.config;
  SW_ASSIGN_OR_RETURN(SortedTensors tensors, SortTensors(config, found));
  const std::vector<StoredPart> parts = PartsIn(config, tensors.own);
  SW_RETURN_IF_ERROR(CheckTensors(folder, tensors.own, parts, config));
  source.weight_type = CommonestType(tensors.own);
  source.weights = ParameterReader(parts, tensors.own);
  source.carried = std::move(tensors.carried);
  return absl::OkStatus();
}

// Opens the weights beside `config_path`. If they decide whether the head is
// tied, `options` and `config` then say so.
absl::StatusOr<FileTensors> OpenTensors(const fs::path& config_path,
                                        ModelOptions& options,
                                        ModelConfig& config) {
  SW_ASSIGN_OR_RETURN(const io::RawTensors raw, OpenWeights(options.from));
  SW_ASSIGN_OR_RETURN(FileTensors tensors,
                      Dequantize(raw, config.quantization()));
  if (!config.files_decide_tie()) return tensors;
  SW_ASSIGN_OR_RETURN(const bool is_untied,
                      HoldsOwnHead(config.family().tensors, tensors));
  options.config.push_back(
      {"tie_word_embeddings", is_untied ? "false" : "true"});
  SW_ASSIGN_OR_RETURN(config, ModelConfig::Read(config_path, options.config));
  return tensors;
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

// The config.json that `options` name, or an empty path for none.
absl::StatusOr<fs::path> FindConfig(const ModelOptions& options) {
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
                   ") beside its model; move the adapter's files to a folder "
                   "of their own, and name that in model.adapter");
  }
  return is_folder ? from / kConfigFile : from;
}

absl::StatusOr<ModelConfig> WithVocabulary(const fs::path& path,
                                           const ModelOptions& options,
                                           int64_t size) {
  std::vector<ConfigField> fields = options.config;
  fields.push_back({"vocab_size", absl::StrCat(size), "model.add_tokens"});
  return ModelConfig::Read(path, fields);
}

// The parameters of `config` that have a row for each token. They are those
// that differ in `larger`, which has a larger vocabulary.
absl::StatusOr<std::vector<io::TensorSpec>> TokenTables(
    const ModelConfig& config, const ModelConfig& larger) {
  std::map<std::string, Shape> shapes;
  for (const io::TensorSpec& tensor : larger.Tensors())
    shapes[tensor.name] = tensor.shape;
  std::vector<io::TensorSpec> tables;
  for (const io::TensorSpec& tensor : config.Tensors()) {
    Shape shape = tensor.shape;
    if (shape == shapes[tensor.name]) continue;
    if (!shape.empty()) shape[0] = larger.vocab_size();
    if (shape != shapes[tensor.name]) {
      return Invalid("model.add_tokens: ", tensor.name,
                     " depends on vocab_size, but does not have a row for each "
                     "token, so it cannot grow");
    }
    tables.push_back(tensor);
  }
  return tables;
}

// Gives the new tokens to the tokenizer of `source`, and rows to its tables.
absl::Status AddTokens(const fs::path& config_path, const ModelOptions& options,
                       ModelSource& source) {
  SW_ASSIGN_OR_RETURN(
      MergedTokenizer merged,
      MergeTokenizerFiles(std::move(source.companions),
                          TokenizerPath(source.folder), options.add_tokens));
  source.companions = std::move(merged.files);
  if (merged.size == merged.old_size) return absl::OkStatus();
  const int64_t rows = source.config.vocab_size();
  if (source.weights) {
    if (merged.old_size == 0) {
      return Invalid("model.add_tokens: the tokenizer in ",
                     source.folder.native(), " has no vocabulary");
    }
    SW_ASSIGN_OR_RETURN(const ModelConfig larger,
                        WithVocabulary(config_path, options, rows + 1));
    SW_ASSIGN_OR_RETURN(const std::vector<io::TensorSpec> tables,
                        TokenTables(source.config, larger));
    source.weights = WithMeanRows(std::move(source.weights), tables,
                                  std::min(rows, merged.old_size), merged.size);
  }
  if (merged.size > rows) {
    SW_ASSIGN_OR_RETURN(source.config,
                        WithVocabulary(config_path, options, merged.size));
  }
  return absl::OkStatus();
}

absl::StatusOr<ModelSource> OpenSource(const fs::path& config_path,
                                       ModelOptions options,
                                       bool with_weights) {
  SW_ASSIGN_OR_RETURN(ModelConfig config,
                      ModelConfig::Read(config_path, options.config));
  ModelSource source = {.config = std::move(config),
                        .add_tokens = options.add_tokens};
  if (with_weights) {
    SW_ASSIGN_OR_RETURN(const FileTensors tensors,
                        OpenTensors(config_path, options, source.config));
    SW_RETURN_IF_ERROR(AttachWeights(options.from, tensors, source));
  }
  if (options.attach_weights) {
    SW_RETURN_IF_ERROR(options.attach_weights(source));
  }
  if (config_path.filename() == kConfigFile) {
    source.folder = config_path.parent_path();
    SW_ASSIGN_OR_RETURN(source.companions, ReadCompanions(source.folder));
  }
  if (!options.add_tokens.empty() && HasTokenizer(source.companions)) {
    SW_RETURN_IF_ERROR(AddTokens(config_path, options, source));
  }
  if (options.is_saved) {
    SW_ASSIGN_OR_RETURN(source.carried, OpenCarried(source.folder));
  } else if (!with_weights) {
    source.config.DropWrapper();
  }
  return source;
}

}  // namespace

absl::StatusOr<ModelSource> OpenModel(const ModelOptions& options) {
  SW_ASSIGN_OR_RETURN(const fs::path path, FindConfig(options));
  return OpenSource(path, options, /*with_weights=*/path != options.from);
}

absl::StatusOr<ModelConfig> ReadModelConfig(ModelOptions options) {
  SW_ASSIGN_OR_RETURN(const fs::path path, FindConfig(options));
  SW_ASSIGN_OR_RETURN(ModelConfig config,
                      ModelConfig::Read(path, options.config));
  // The config alone must do where the weights are absent or unreadable.
  if (config.files_decide_tie() && path != options.from)
    OpenTensors(path, options, config).IgnoreError();
  if (options.add_tokens.empty()) return config;
  if (std::error_code error;
      fs::exists(TokenizerPath(path.parent_path()), error)) {
    SW_ASSIGN_OR_RETURN(ModelSource source,
                        OpenSource(path, options, /*with_weights=*/false));
    return std::move(source.config);
  }
  // Fresh weights with no tokenizer of their own keep their vocab_size.
  if (path == options.from) return config;
  return WithVocabulary(path, options,
                        config.vocab_size() + std::ssize(options.add_tokens));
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
