#include "shardwright/models/hf/export.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/io/output.h"
#include "shardwright/models/hf/model_folder.h"
#include "shardwright/models/hf/stored_names.h"
#include "shardwright/models/hf/weights.h"

namespace shardwright::hf {

absl::Status ExportModel(const ModelSource& source,
                         const io::TensorSource& weights,
                         const ExportOptions& options) {
  const DType type = options.type;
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
    if (std::ranges::all_of(values, [](float x) { return std::isfinite(x); })) {
      return absl::OkStatus();
    }
    return absl::AbortedError(absl::StrCat(name, " is not finite"));
  };
  const auto fill = [&](const std::filesystem::path& folder) {
    SW_RETURN_IF_ERROR(
        WriteWeights(folder, tensors, type, finite, options.max_file_bytes));
    for (const auto& [name, content] : source.companions) {
      SW_RETURN_IF_ERROR(io::MakeWritable((folder / name).parent_path()));
      SW_RETURN_IF_ERROR(io::WriteFile(folder / name, content));
    }
    return io::WriteFile(folder / kConfigFile, source.config.ToJson(type));
  };
  return WithContext(ReplaceModel(options.folder, fill),
                     "exporting to " + options.folder);
}

}  // namespace shardwright::hf
