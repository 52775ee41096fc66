#include "shardwright/train/hf/export.h"

#include <filesystem>

#include "shardwright/base/status.h"
#include "shardwright/train/files/output.h"
#include "shardwright/train/hf/weights.h"

namespace shardwright::hf {

absl::Status ExportModel(const ModelSource& source, const WeightSource& weights,
                         const ExportOptions& options) {
  const WeightType type = options.type.value_or(source.weight_type);
  const auto fill = [&](const std::filesystem::path& folder) {
    SW_RETURN_IF_ERROR(WriteWeights(folder, source.config.Tensors(), type,
                                    weights, options.max_file_bytes));
    for (const auto& [name, content] : source.companions) {
      SW_RETURN_IF_ERROR(files::WriteFile(folder / name, content));
    }
    return files::WriteFile(folder / kConfigFile, source.config.ToJson(type));
  };
  return WithContext(files::WriteFolder(options.folder, fill),
                     "exporting to " + options.folder);
}

}  // namespace shardwright::hf
