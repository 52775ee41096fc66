#include "shardwright/models/hf/export.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/io/json.h"
#include "shardwright/io/output.h"
#include "shardwright/models/hf/model_folder.h"
#include "shardwright/models/hf/stored_names.h"
#include "shardwright/models/hf/weights.h"
#include "shardwright/models/hf/wrapper.h"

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

Adapter AdapterToExport(const ModelSource& source) {
  return source.config.is_wrapped() ? InsideWrapper(*source.adapter)
                                    : *source.adapter;
}

// Returns `part` under the name `stored`. `weights` must outlive the result.
io::EncodedTensor FiniteTensor(const std::string& stored,
                               const StoredPart& part, DType type,
                               const io::TensorSource& weights) {
  return io::Encoded({stored, part.tensor.shape}, type,
                     [part, &weights](std::string_view name, int64_t offset,
                                      std::span<float> values) {
                       SW_RETURN_IF_ERROR(weights(
                           part.parameter, part.offset + offset, values));
                       return CheckFinite(name, values);
                     });
}

}  // namespace

absl::Status ExportModel(const ModelSource& source,
                         const io::TensorSource& weights,
                         const ExportOptions& options) {
  const DType type = options.type;
  if (source.adapter) {
    return ExportAdapter(AdapterToExport(source),
                         ExportedTextFiles(source, type), weights, options);
  }
  const WrapperLayout layout = LayoutOf(source.carried);
  std::vector<io::EncodedTensor> tensors;
  for (const StoredPart& part : StoredParts(source.config)) {
    const std::string& name = part.tensor.name;
    tensors.push_back(FiniteTensor(
        source.config.is_wrapped() ? WrappedName(name, layout) : name, part,
        type, weights));
  }
  tensors.insert(tensors.end(), source.carried.begin(), source.carried.end());
  const auto fill = [&](const std::filesystem::path& folder) {
    SW_RETURN_IF_ERROR(WriteWeights(folder, tensors, options.max_file_bytes));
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
  files.merge(AdapterConfigFiles(AdapterToExport(source).config));
  // An adapter has no config.json to say which tokens end its text.
  if (const std::vector<int64_t> stops = StopTokens(source); !stops.empty()) {
    files.try_emplace(kGenerationFile,
                      io::Json{{"eos_token_id", stops}}.dump(2) + "\n");
  }
  return files;
}

absl::Status ExportAdapter(const Adapter& adapter, const Companions& files,
                           const io::TensorSource& weights,
                           const ExportOptions& options) {
  std::vector<io::EncodedTensor> stored;
  stored.reserve(adapter.tensors.size());
  for (const io::TensorSpec& tensor : adapter.tensors) {
    const std::string& name = tensor.name;
    stored.push_back(FiniteTensor(
        absl::StrCat(kPeftPrefix,
                     adapter.config.is_wrapped ? WrappedName(name) : name),
        {tensor, name}, options.type, weights));
  }
  const auto fill = [&](const std::filesystem::path& folder) {
    SW_RETURN_IF_ERROR(
        io::WriteFile(folder / kAdapterWeights, [&](const io::Append& append) {
          return io::AppendSafetensors(stored, append);
        }));
    return WriteTextFiles(folder, files);
  };
  return WithContext(ReplaceModel(options.folder, fill, FolderKind::kAdapter),
                     "exporting to " + options.folder);
}

}  // namespace shardwright::hf
