#include "shardwright/models/hf/export.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/io/json.h"
#include "shardwright/io/output.h"
#include "shardwright/models/hf/model_folder.h"
#include "shardwright/models/hf/stored_names.h"
#include "shardwright/models/hf/weights.h"

namespace shardwright::hf {
namespace {

absl::Status CheckFinite(std::string_view name, std::span<const float> values) {
  if (std::ranges::all_of(values, [](float x) { return std::isfinite(x); })) {
    return absl::OkStatus();
  }
  return absl::AbortedError(absl::StrCat(name, " is not finite"));
}

absl::Status WriteTextFiles(const std::filesystem::path& folder,
                            const Companions& files) {
  for (const auto& [name, content] : files) {
    SW_RETURN_IF_ERROR(io::MakeWritable((folder / name).parent_path()));
    SW_RETURN_IF_ERROR(io::WriteFile(folder / name, content));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ExportModel(const ModelSource& source,
                         const io::TensorSource& weights,
                         const ExportOptions& options) {
  const DType type = options.type;
  if (source.adapter) {
    return ExportAdapter(source.adapter->tensors,
                         ExportedTextFiles(source, type), weights, options);
  }
  std::vector<io::TensorSpec> tensors;
  std::map<std::string, StoredPart, std::less<>> parts;
  for (const StoredPart& part : StoredParts(source.config)) {
    tensors.push_back(part.tensor);
    parts.emplace(part.tensor.name, part);
  }
  const io::TensorSource finite = [&](std::string_view name, int64_t offset,
                                      std::span<float> values) {
    const StoredPart& part = parts.find(name)->second;
    SW_RETURN_IF_ERROR(weights(part.parameter, part.offset + offset, values));
    return CheckFinite(name, values);
  };
  const auto fill = [&](const std::filesystem::path& folder) {
    SW_RETURN_IF_ERROR(
        WriteWeights(folder, tensors, type, finite, options.max_file_bytes));
    SW_RETURN_IF_ERROR(WriteTextFiles(folder, source.companions));
    return io::WriteFile(folder / kConfigFile, source.config.ToJson(type));
  };
  return WithContext(ReplaceModel(options.folder, fill),
                     "exporting to " + options.folder);
}

Companions ExportedTextFiles(const ModelSource& source, DType type) {
  Companions files = source.companions;
  if (!source.adapter) {
    files[std::string(kConfigFile)] = source.config.ToJson(type);
    return files;
  }
  files.merge(AdapterConfigFiles(source.adapter->config));
  // An adapter has no config.json to say which tokens end its text.
  if (const std::vector<int64_t> stops = StopTokens(source); !stops.empty()) {
    files.try_emplace(kGenerationFile,
                      io::Json{{"eos_token_id", stops}}.dump(2) + "\n");
  }
  return files;
}

absl::Status ExportAdapter(std::span<const io::TensorSpec> tensors,
                           const Companions& files,
                           const io::TensorSource& weights,
                           const ExportOptions& options) {
  std::vector<io::TensorSpec> stored;
  for (const auto& [name, shape] : tensors)
    stored.push_back({absl::StrCat(kPeftPrefix, name), shape});
  const io::TensorSource finite = [&](std::string_view name, int64_t offset,
                                      std::span<float> values) {
    SW_RETURN_IF_ERROR(
        weights(name.substr(kPeftPrefix.size()), offset, values));
    return CheckFinite(name, values);
  };
  const auto fill = [&](const std::filesystem::path& folder) {
    SW_RETURN_IF_ERROR(io::WriteSafetensors(folder / kAdapterWeights, stored,
                                            options.type, finite));
    return WriteTextFiles(folder, files);
  };
  return WithContext(ReplaceModel(options.folder, fill, FolderKind::kAdapter),
                     "exporting to " + options.folder);
}

}  // namespace shardwright::hf
