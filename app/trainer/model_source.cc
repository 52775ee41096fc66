#include "shardwright/app/trainer/model_source.h"

#include <filesystem>
#include <system_error>

namespace shardwright::trainer {

absl::StatusOr<hf::ModelSource> OpenModelSource(const Config::Model& model,
                                                ModelParts parts) {
  std::filesystem::path from = model.from;
  if (std::error_code error;
      parts != ModelParts::kAll && std::filesystem::is_directory(from, error)) {
    from /= hf::kConfigFile;
  }
  return hf::OpenModel({from, model.config, model.add_tokens});
}

}  // namespace shardwright::trainer
