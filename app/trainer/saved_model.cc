#include "shardwright/app/trainer/saved_model.h"

#include <map>
#include <string>
#include <system_error>
#include <vector>

#include "shardwright/app/trainer/model_export.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/resume.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/base/status.h"
#include "shardwright/engine/checkpoint/series.h"

namespace shardwright::trainer {
namespace {

bool HasModelConfig(const std::filesystem::path& folder) {
  std::error_code error;
  return std::filesystem::exists(folder / hf::kConfigFile, error) ||
         hf::IsAdapterFolder(folder);
}

// A damaged checkpoint is a bad input to a command that starts from it.
absl::Status BlameCheckpoint(const absl::Status& status,
                             const std::string& folder) {
  if (!absl::IsDataLoss(status)) return status;
  return Invalid(folder, " is not a whole checkpoint: ", status.message(),
                 "; name another step");
}

// model.config may describe another model than the one that was saved.
absl::Status CheckParameters(const Checkpoint& checkpoint,
                             const hf::ModelConfig& config) {
  const std::string folder = checkpoint.folder();
  std::map<std::string, Shape> saved;
  for (const ParameterState& parameter : checkpoint.manifest().parameters) {
    saved[parameter.name] = parameter.shape;
  }
  for (const io::TensorSpec& wanted : config.Tensors()) {
    const auto found = saved.extract(wanted.name);
    if (found.empty()) {
      return Invalid(folder, " has no '", wanted.name,
                     "', which the config calls for");
    }
    if (found.mapped() != wanted.shape) {
      return Invalid(folder, ": '", wanted.name, "' has shape ",
                     ToString(found.mapped()), ", and the config calls for ",
                     ToString(wanted.shape));
    }
  }
  if (saved.empty()) return absl::OkStatus();
  return Invalid(folder, ": '", saved.begin()->first,
                 "' has no place in the model that the config describes");
}

absl::StatusOr<std::filesystem::path> FindSavedModel(
    const std::filesystem::path& path) {
  if (HasModelConfig(path)) return path;
  const CheckpointSeries series = CheckpointSeries(path).Steps().empty()
                                      ? CheckpointsOf(path)
                                      : CheckpointSeries(path);
  const std::vector<int64_t> steps = series.Steps();
  const int64_t finished = FinishedSteps(path);
  std::filesystem::path model = ModelFolderIn(path);
  if (HasModelConfig(model) && (finished > 0 || !IsRunFolder(path)))
    return model;
  if (!steps.empty()) return series.PathOf(steps.front());
  if (!IsRunFolder(path)) return path;
  return Invalid("the run in ", path.native(),
                 " has no checkpoint, and no model of its last step");
}

}  // namespace

absl::StatusOr<std::filesystem::path> ChooseSavedModel(
    const std::filesystem::path& path) {
  SW_ASSIGN_OR_RETURN(std::filesystem::path chosen, FindSavedModel(path));
  if (chosen != path) Log("Taking the model in " + chosen.native());
  return chosen;
}

bool LeadsToAdapter(const std::filesystem::path& path) {
  return !path.empty() &&
         hf::IsAdapterFolder(FindSavedModel(path).value_or(""));
}

absl::StatusOr<hf::Adapter> OpenSavedAdapter(
    const std::filesystem::path& folder, bool with_weights) {
  if (!IsCheckpoint(folder)) return hf::OpenAdapter(folder);
  hf::Adapter adapter;
  if (with_weights) {
    const absl::StatusOr<Checkpoint> checkpoint = Checkpoint::Open(folder);
    SW_RETURN_IF_ERROR(BlameCheckpoint(checkpoint.status(), folder));
    adapter.weights = checkpoint->weights();
  }
  const absl::StatusOr<checkpoint::Manifest> manifest =
      Checkpoint::ReadManifest(folder);
  SW_RETURN_IF_ERROR(BlameCheckpoint(manifest.status(), folder));
  for (const ParameterState& parameter : manifest->parameters)
    adapter.tensors.push_back({parameter.name, parameter.shape});
  SW_ASSIGN_OR_RETURN(adapter.config, hf::ReadAdapterConfig(folder));
  return adapter;
}

absl::StatusOr<hf::Companions> ReadSavedCompanions(
    const std::filesystem::path& folder) {
  SW_ASSIGN_OR_RETURN(hf::Companions files, hf::ReadCompanions(folder));
  if (!IsCheckpoint(folder)) return files;
  SW_ASSIGN_OR_RETURN(const checkpoint::Manifest manifest,
                      Checkpoint::ReadManifest(folder));
  SW_RETURN_IF_ERROR(ReadSavedTemplates(folder, manifest, files));
  return files;
}

absl::StatusOr<hf::ModelSource> OpenCheckpointModel(hf::ModelOptions options,
                                                    bool with_weights) {
  const absl::StatusOr<checkpoint::Manifest> manifest =
      Checkpoint::ReadManifest(options.from);
  SW_RETURN_IF_ERROR(BlameCheckpoint(manifest.status(), options.from));
  if (!with_weights) return ModelOf(options, *manifest);

  const absl::StatusOr<Checkpoint> checkpoint = Checkpoint::Open(options.from);
  SW_RETURN_IF_ERROR(BlameCheckpoint(checkpoint.status(), options.from));
  options.attach_weights = [&](hf::ModelSource& source) {
    source.weights = checkpoint->weights();
    source.weight_type =
        TypeNamed(SavedExportType(*checkpoint)).value_or(DType::kF32);
    return CheckParameters(*checkpoint, source.config);
  };
  return ModelOf(options, *manifest);
}

}  // namespace shardwright::trainer
