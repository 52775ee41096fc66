#include "shardwright/train/hf/source.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <set>
#include <string_view>
#include <system_error>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/train/files/input.h"
#include "shardwright/train/hf/json.h"
#include "shardwright/train/hf/weights.h"

namespace shardwright::hf {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEmbedding = "model.embed_tokens.weight";
constexpr std::string_view kHead = "lm_head.weight";

struct Companion {
  std::string_view name;
  bool is_vocabulary = false;
};

constexpr auto kCompanions = std::to_array<Companion>({
    {"tokenizer.json", true},
    {"tokenizer.model", true},
    {"merges.txt", true},
    {"vocab.json"},
    {"added_tokens.json"},
    {"special_tokens_map.json"},
    {"tokenizer_config.json"},
    {"chat_template.jinja"},
    {"chat_template.json"},
    {"generation_config.json"},
});
constexpr int64_t kMaxCompanionBytes = int64_t{256} << 20;

absl::Status ReadCompanions(const fs::path& folder, ModelSource& source) {
  for (const Companion& companion : kCompanions) {
    const fs::path path = folder / companion.name;
    std::error_code error;
    if (fs::file_size(path, error) == 0 || error) continue;
    SW_ASSIGN_OR_RETURN(source.companions[std::string(companion.name)],
                        files::ReadText(path, kMaxCompanionBytes));
    source.has_tokenizer |= companion.is_vocabulary;
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> SameValues(const StoredTensor& a, const StoredTensor& b) {
  if (a.shape != b.shape) return false;
  const int64_t elements = Elements(a.shape);
  std::vector<float> left;
  std::vector<float> right;
  for (int64_t offset = 0; offset < elements; offset += kPieceElements) {
    left.resize(std::min(kPieceElements, elements - offset));
    right.resize(left.size());
    SW_RETURN_IF_ERROR(a.Read(offset, left));
    SW_RETURN_IF_ERROR(b.Read(offset, right));
    if (left != right) return false;
  }
  return true;
}

// A tied table may be stored under either of its names, or under both. Leaves
// it under the embedding's.
absl::Status Tie(StoredTensors& tensors) {
  auto head = tensors.extract(std::string(kHead));
  if (head.empty()) return absl::OkStatus();
  const auto [embedding, moved] = tensors.emplace(kEmbedding, head.mapped());
  if (moved) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const bool same,
                      SameValues(embedding->second, head.mapped()));
  if (same) return absl::OkStatus();
  return Invalid(head.mapped().file.path(),
                 ": tie_word_embeddings is true, but ", kHead, " differs from ",
                 kEmbedding,
                 "; set model.config.tie_word_embeddings=false to train both");
}

absl::Status CheckTensors(const fs::path& folder, const StoredTensors& tensors,
                          std::span<const TensorSpec> wanted) {
  std::set<std::string_view> names;
  for (const TensorSpec& spec : wanted) {
    const auto found = tensors.find(spec.name);
    if (found == tensors.end()) {
      return Invalid(folder.native(), ": the weights lack tensor ",
                     Show(spec.name), ", which the config calls for",
                     spec.name == kHead
                         ? "; if it is the embedding, set "
                           "model.config.tie_word_embeddings=true"
                         : "");
    }
    const StoredTensor& tensor = found->second;
    if (tensor.shape != spec.shape) {
      return Invalid(tensor.file.path(), ": tensor ", Show(spec.name),
                     " has shape ", ToString(tensor.shape),
                     ", and the config calls for ", ToString(spec.shape));
    }
    names.insert(spec.name);
  }
  for (const auto& [name, tensor] : tensors) {
    if (!names.contains(name)) {
      return Invalid(tensor.file.path(), ": tensor ", Show(name),
                     " has no place in the Llama that the config describes");
    }
  }
  return absl::OkStatus();
}

WeightType CommonestType(const StoredTensors& tensors) {
  std::map<WeightType, int64_t> elements;
  for (const auto& [name, tensor] : tensors) {
    elements[tensor.type] += Elements(tensor.shape);
  }
  return std::ranges::max_element(
             elements, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

absl::Status AttachWeights(const fs::path& folder, ModelSource& source) {
  SW_ASSIGN_OR_RETURN(std::optional<StoredTensors> found, OpenWeights(folder));
  if (!found) return absl::OkStatus();
  auto tensors = std::make_shared<StoredTensors>(*std::move(found));
  // Older versions of transformers saved these, which follow from the config.
  std::erase_if(*tensors, [](const auto& entry) {
    return entry.first.ends_with(".rotary_emb.inv_freq");
  });
  if (source.config.llama().tie_word_embeddings) {
    SW_RETURN_IF_ERROR(Tie(*tensors));
  }
  SW_RETURN_IF_ERROR(CheckTensors(folder, *tensors, source.config.Tensors()));

  source.weight_type = CommonestType(*tensors);
  source.weights = [tensors](std::string_view name, int64_t offset,
                             std::span<float> values) {
    const auto tensor = tensors->find(name);
    if (tensor == tensors->end()) {
      return Invalid("the loaded weights have no tensor ", Show(name));
    }
    return tensor->second.Read(offset, values);
  };
  return absl::OkStatus();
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
  const fs::path config_path = is_folder ? from / kConfigFile : from;
  SW_ASSIGN_OR_RETURN(ModelConfig config,
                      ModelConfig::Read(config_path, options.config));
  ModelSource source = {std::move(config)};
  if (is_folder) SW_RETURN_IF_ERROR(AttachWeights(from, source));
  if (config_path.filename() == kConfigFile) {
    SW_RETURN_IF_ERROR(ReadCompanions(config_path.parent_path(), source));
  }
  return source;
}

}  // namespace shardwright::hf
