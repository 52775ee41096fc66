#include "shardwright/train/hf/export.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <span>
#include <string_view>

#include "shardwright/base/status.h"
#include "shardwright/train/files/output.h"
#include "shardwright/train/hf/model_folder.h"
#include "shardwright/train/hf/weights.h"

namespace shardwright::hf {

absl::Status ExportModel(const ModelSource& source, const WeightSource& weights,
                         const ExportOptions& options) {
  const WeightType type = options.type;
  const WeightSource finite = [&](std::string_view name, int64_t offset,
                                  std::span<float> values) {
    SW_RETURN_IF_ERROR(weights(name, offset, values));
    if (std::ranges::all_of(values, [](float x) { return std::isfinite(x); })) {
      return absl::OkStatus();
    }
    return absl::AbortedError(absl::StrCat(name, " is not finite"));
  };
  const auto fill = [&](const std::filesystem::path& folder) {
    SW_RETURN_IF_ERROR(WriteWeights(folder, source.config.Tensors(), type,
                                    finite, options.max_file_bytes));
    for (const auto& [name, content] : source.companions) {
      SW_RETURN_IF_ERROR(files::MakeWritable((folder / name).parent_path()));
      SW_RETURN_IF_ERROR(files::WriteFile(folder / name, content));
    }
    return files::WriteFile(folder / kConfigFile, source.config.ToJson(type));
  };
  return WithContext(ReplaceModel(options.folder, fill),
                     "exporting to " + options.folder);
}

}  // namespace shardwright::hf
