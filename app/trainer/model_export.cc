#include "shardwright/app/trainer/model_export.h"

#include <algorithm>
#include <array>
#include <sstream>
#include <system_error>
#include <utility>
#include <vector>

#include "shardwright/app/config/load/load.h"
#include "shardwright/app/trainer/disk_space.h"
#include "shardwright/app/trainer/model_source.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/resume.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/app/trainer/saved_model.h"
#include "shardwright/base/status.h"
#include "shardwright/comm/job.h"
#include "shardwright/engine/checkpoint/series.h"
#include "shardwright/io/input.h"
#include "shardwright/io/json.h"
#include "shardwright/models/hf/export.h"
#include "shardwright/models/hf/model_folder.h"
#include "shardwright/models/hf/weights.h"

namespace shardwright::trainer {
namespace {

namespace fs = std::filesystem;
using Export = Config::Export;

constexpr std::string_view kPurpose = "exporting the model";

struct ExportType {
  Export key;
  DType type;
};

constexpr auto kExportTypes =
    std::to_array<ExportType>({{Export::kF32, DType::kF32},
                               {Export::kBF16, DType::kBF16},
                               {Export::kF16, DType::kF16}});

absl::Status Write(const hf::ModelSource& source, const WeightSource& weights,
                   const fs::path& folder, DType type) {
  absl::Status status = hf::ExportModel(source, weights, {folder, type});
  if (!absl::IsOutOfRange(status)) return status;
  Warn(absl::StrCat(status.message(), "; writing the model in fp32 instead"));
  return hf::ExportModel(source, weights, {folder, DType::kF32});
}

// Joins in each read that the leader announces, until it announces none.
absl::Status FollowReads(Engine& engine) {
  std::vector<float> values;
  while (true) {
    SW_ASSIGN_OR_RETURN(const std::string request,
                        engine.job().Broadcast(kPurpose, ""));
    std::istringstream words(request);
    int64_t offset = 0;
    size_t count = 0;
    std::string name;
    if (!(words >> offset >> count >> name)) return absl::OkStatus();
    values.resize(count);
    SW_RETURN_IF_ERROR(engine.ReadParameter(name, offset, values, kNoCallSite));
  }
}

absl::StatusOr<Checkpoint> OpenWhole(const fs::path& folder) {
  absl::StatusOr<Checkpoint> checkpoint = Checkpoint::Open(folder);
  if (!absl::IsDataLoss(checkpoint.status())) return checkpoint;
  return Invalid(folder.string(),
                 " is not a whole checkpoint: ", checkpoint.status().message());
}

absl::StatusOr<Checkpoint> OpenNamed(const fs::path& path) {
  for (const CheckpointSeries& series :
       {CheckpointSeries(path), CheckpointsOf(path)}) {
    const fs::path run = (series.folder() / "..").lexically_normal();
    if (const int64_t best = FinishedModelStep(run);
        best < FinishedSteps(run) && !series.Steps().empty()) {
      return OpenWhole(series.PathOf(best));
    }
    SW_ASSIGN_OR_RETURN(const CheckpointSeries::Latest latest,
                        series.OpenLatest());
    if (!latest.whole && latest.later.empty()) continue;
    if (!latest.whole) return Invalid(latest.later.front().cause);
    for (const CheckpointSeries::Damaged& damaged : latest.later) {
      Warn("passing over a damaged checkpoint: " + damaged.cause);
    }
    if (const int64_t steps = FinishedSteps(run);
        steps > latest.whole->manifest().counts.steps) {
      return Invalid(path.string(), ": the run finished at step ", steps,
                     " and has no checkpoint of it; its model is in ",
                     ModelFolderIn(run).string(),
                     ". For an earlier step, name ",
                     latest.whole->folder().string());
    }
    return *latest.whole;
  }
  return OpenWhole(path);
}

absl::Status CheckTarget(const fs::path& folder, bool overwrite,
                         hf::FolderKind kind) {
  SW_RETURN_IF_ERROR(hf::CheckModelFolder(folder, kind));
  if (IsCheckpoint(folder) || IsRunFolder(folder)) {
    return Invalid(folder.string(), " is a ",
                   IsCheckpoint(folder) ? "checkpoint" : "run's folder",
                   "; name a new folder");
  }
  if (overwrite || hf::ListModelFiles(folder, kind).empty())
    return absl::OkStatus();
  return Invalid(folder.string(), " holds ",
                 kind == hf::FolderKind::kModel ? "a model" : "an adapter",
                 "; name a new folder, or add --overwrite");
}

// A checkpoint has the files of its PEFT folder, so the base is not needed.
absl::Status WriteSavedAdapter(const Checkpoint& saved, const fs::path& folder,
                               DType type) {
  SW_ASSIGN_OR_RETURN(const hf::Adapter adapter,
                      OpenSavedAdapter(saved.folder(), /*with_weights=*/false));
  SW_ASSIGN_OR_RETURN(hf::Companions files,
                      ReadSavedCompanions(saved.folder()));
  for (const char* name : {hf::kAdapterConfig, hf::kAdapterBaseFile}) {
    SW_ASSIGN_OR_RETURN(files[name],
                        io::ReadText(saved.folder() / name, io::kMaxJsonBytes));
  }
  return hf::ExportAdapter(adapter, files, saved.weights(), {folder, type});
}

// A finished run's adapter/ is what `sample` and `eval` read, with any edits.
// Its checkpoint comes first only where output.export has rounded that.
absl::StatusOr<fs::path> FindAdapterToMerge(const fs::path& path) {
  if (hf::IsAdapterFolder(path)) return path;
  const absl::StatusOr<Checkpoint> saved = OpenNamed(path);
  if (saved.ok() && (FinishedSteps(path) == 0 ||
                     TypeNamed(SavedExportType(*saved)) != DType::kF32)) {
    return saved->folder();
  }
  return ChooseSavedModel(path);
}

absl::Status ExportMerged(const ExportRequest& request, const fs::path& from,
                          const fs::path& to) {
  SW_ASSIGN_OR_RETURN(const fs::path adapter, FindAdapterToMerge(from));
  Config::Model model{.from = adapter};
  if (request.base) {
    SW_ASSIGN_OR_RETURN(model, ResolveModelArgument(*request.base));
    model.adapter = adapter;
  }
  SW_ASSIGN_OR_RETURN(const hf::ModelSource source, OpenModelSource(model));
  SW_ASSIGN_OR_RETURN(const hf::AdapterConfig config,
                      hf::ReadAdapterConfig(adapter));
  if (std::error_code error;
      fs::equivalent(request.base ? model.from : config.base.name, to, error)) {
    return Invalid(to.string(),
                   " is the adapter's base, without which the adapter is lost; "
                   "name a new folder");
  }
  const DType type = request.type.value_or(DType::kF32);
  if (type != DType::kF32) {
    Note(
        "--type rounds the merged weights, and may undo small updates; without "
        "it they are kept, in fp32");
  }
  SW_RETURN_IF_ERROR(CheckSpaceForModel(source, type, to));
  SW_RETURN_IF_ERROR(Write(source, source.weights, to, type));
  return Print(absl::StrCat("Merged ", adapter.string(),
                            "\nModel: ", to.string(), "\n"));
}

}  // namespace

Export ChooseExport(DType loaded, DType compute) {
  const ExportType& own =
      *std::ranges::find(kExportTypes, loaded, &ExportType::type);
  return loaded == compute ? own.key : Export::kF32;
}

bool LosesPrecision(Export type, DType compute) {
  return type != Export::kNone && type != Export::kF32 &&
         std::ranges::find(kExportTypes, type, &ExportType::key)->type !=
             compute;
}

std::optional<DType> ExportTypeOf(const Config& resolved) {
  const Export type = resolved.output.export_type.value_or(Export::kNone);
  if (type == Export::kNone) return std::nullopt;
  return std::ranges::find(kExportTypes, type, &ExportType::key)->type;
}

std::optional<DType> TypeNamed(std::string_view name) {
  for (const ExportType& known : kExportTypes) {
    if (TraitsOf(known.type).config_name == name) return known.type;
  }
  return std::nullopt;
}

absl::Status BackUpEditedFiles(const hf::ModelSource& source, DType type,
                               const fs::path& folder) {
  hf::Companions ours = hf::ExportedTextFiles(source, type);
  const hf::FolderKind kind =
      source.adapter ? hf::FolderKind::kAdapter : hf::FolderKind::kModel;
  for (const std::string& name : hf::ListModelFiles(folder, kind)) {
    const fs::path path = folder / name;
    const std::string& content = ours[name];
    if (hf::IsWeightFile(name) || name == hf::kAdapterWeights ||
        (!content.empty() &&
         io::ReadText(path, std::ssize(content)).value_or("") == content)) {
      continue;
    }
    std::error_code error;
    fs::path copy = fs::path(path) += ".replaced";
    for (int i = 2; fs::exists(copy, error); ++i) {
      copy = fs::path(path) += absl::StrCat(".replaced-", i);
    }
    if (!fs::copy_file(path, copy, error)) {
      return Internal("cannot copy ", path.string(), ": ", error.message());
    }
    Note(absl::StrCat(path.string(),
                      " is not as this run has it, so it is now ",
                      copy.filename().string()));
  }
  return absl::OkStatus();
}

absl::Status ExportEngine(Engine& engine, const hf::ModelSource& source,
                          const fs::path& folder, DType type) {
  Job& job = engine.job();
  absl::Status written;
  if (job.leads()) {
    const WeightSource weights = [&](std::string_view name, int64_t offset,
                                     std::span<float> values) {
      SW_RETURN_IF_ERROR(
          job.Broadcast(kPurpose,
                        absl::StrCat(offset, " ", values.size(), " ", name))
              .status());
      return engine.ReadParameter(name, offset, values, kNoCallSite);
    };
    written = Write(source, weights, folder, type);
    SW_RETURN_IF_ERROR(job.Broadcast(kPurpose, "").status());
  } else {
    SW_RETURN_IF_ERROR(FollowReads(engine));
  }
  return job.Agree(kPurpose, written);
}

absl::Status ExportSaved(const Checkpoint& checkpoint, Job& job,
                         const hf::ModelSource& source, const fs::path& folder,
                         DType type) {
  return job.Agree(
      kPurpose, job.leads() ? Write(source, checkpoint.weights(), folder, type)
                            : absl::OkStatus());
}

absl::Status ExportCheckpoint(const ExportRequest& request) {
  SW_ASSIGN_OR_RETURN(const fs::path from, ResolveArgument(request.checkpoint));
  SW_ASSIGN_OR_RETURN(const fs::path to, ResolveArgument(request.folder));
  const bool adapts = LeadsToAdapter(from);
  SW_RETURN_IF_ERROR(CheckTarget(to, request.overwrite,
                                 adapts && !request.merge
                                     ? hf::FolderKind::kAdapter
                                     : hf::FolderKind::kModel));
  if (request.merge) {
    if (adapts) return ExportMerged(request, from, to);
    return Invalid("--merge: ", from.string(),
                   " is not an adapter, nor a run or a checkpoint of one");
  }
  if (hf::IsAdapterFolder(from) && !IsCheckpoint(from)) {
    return Invalid(from.string(),
                   " is a PEFT folder already; add --merge for a whole model");
  }
  SW_ASSIGN_OR_RETURN(const Checkpoint saved, OpenNamed(from));
  const DType type = request.type.value_or(
      TypeNamed(SavedExportType(saved)).value_or(DType::kF32));
  if (adapts) {
    SW_RETURN_IF_ERROR(WriteSavedAdapter(saved, to, type));
  } else {
    SW_ASSIGN_OR_RETURN(const hf::ModelSource source,
                        ModelOf({saved.folder()}, saved.manifest()));
    SW_RETURN_IF_ERROR(CheckSpaceForModel(source, type, to));
    SW_RETURN_IF_ERROR(Write(source, saved.weights(), to, type));
  }
  return Print(absl::StrCat("Exported step ", saved.manifest().counts.steps,
                            adapts ? "\nAdapter: " : "\nModel: ", to.string(),
                            "\n"));
}

}  // namespace shardwright::trainer
