#include "shardwright/app/trainer/model_source.h"

#include <filesystem>
#include <system_error>
#include <utility>

#include "shardwright/app/trainer/hub_model.h"
#include "shardwright/app/trainer/saved_model.h"
#include "shardwright/base/status.h"
#include "shardwright/engine/checkpoint/series.h"
#include "shardwright/hub/name.h"

namespace shardwright::trainer {

absl::StatusOr<Config::Model> LocateModel(Config::Model model, ModelParts parts,
                                          const std::stop_token& stop) {
  if (model.from.empty() || !model.snapshot.empty()) return model;
  if (model.from.starts_with(hub::kScheme)) {
    return DownloadModel(std::move(model), parts, stop);
  }
  if (std::error_code error;
      !std::filesystem::exists(model.from, error) && !error) {
    return Invalid(model.from,
                   ": No such file or directory; this is taken for a path, and "
                   "a model on the hub would be ",
                   hub::kScheme, "ORG/NAME");
  }
  SW_ASSIGN_OR_RETURN(model.from, ChooseSavedModel(model.from));
  return model;
}

absl::StatusOr<hf::ModelSource> OpenModelSource(const Config::Model& model,
                                                ModelParts parts) {
  const absl::StatusOr<Config::Model> located = LocateModel(model, parts);
  SW_RETURN_IF_ERROR(WithContext(located.status(), "model.from"));
  hf::ModelOptions options{
      located->snapshot.empty() ? located->from : located->snapshot,
      model.config, model.add_tokens};
  if (parts == ModelParts::kConfig) {
    SW_ASSIGN_OR_RETURN(hf::ModelConfig config, hf::ReadModelConfig(options));
    return hf::ModelSource{std::move(config)};
  }
  const std::filesystem::path folder = options.from;
  if (std::error_code error; std::filesystem::is_directory(folder, error)) {
    if (IsCheckpoint(folder)) {
      return OpenCheckpointModel(options, parts == ModelParts::kAll);
    }
    if (parts != ModelParts::kAll) options.from = folder / hf::kConfigFile;
  }
  return hf::OpenModel(options);
}

}  // namespace shardwright::trainer
