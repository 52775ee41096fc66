#include "shardwright/train/cli/model_export.h"

#include <algorithm>
#include <array>
#include <sstream>
#include <system_error>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/comm/job.h"
#include "shardwright/train/checkpoint/series.h"
#include "shardwright/train/cli/process.h"
#include "shardwright/train/cli/run_folder.h"
#include "shardwright/train/hf/export.h"

namespace shardwright::cli {
namespace {

namespace fs = std::filesystem;
using Export = Config::Export;

constexpr std::string_view kPurpose = "exporting the model";

struct ExportType {
  Export key;
  hf::WeightType type;
  std::string_view name;
};

constexpr auto kExportTypes =
    std::to_array<ExportType>({{Export::kF32, hf::WeightType::kF32, "fp32"},
                               {Export::kBF16, hf::WeightType::kBF16, "bf16"},
                               {Export::kF16, hf::WeightType::kF16, "fp16"}});

absl::Status Write(const hf::ModelSource& source, const WeightSource& weights,
                   const fs::path& folder, hf::WeightType type) {
  absl::Status status = hf::ExportModel(source, weights, {folder, type});
  if (!absl::IsOutOfRange(status)) return status;
  Warn(absl::StrCat(status.message(), "; writing the model in fp32 instead"));
  return hf::ExportModel(source, weights, {folder, hf::WeightType::kF32});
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

absl::StatusOr<Checkpoint> OpenNamed(const fs::path& path) {
  for (const CheckpointSeries& series :
       {CheckpointSeries(path), CheckpointsOf(path)}) {
    SW_ASSIGN_OR_RETURN(const CheckpointSeries::Latest latest,
                        series.OpenLatest());
    if (!latest.whole && latest.later.empty()) continue;
    if (!latest.whole) return Invalid(latest.later.front().cause);
    for (const CheckpointSeries::Damaged& damaged : latest.later) {
      Warn("passing over a damaged checkpoint: " + damaged.cause);
    }
    return *latest.whole;
  }
  absl::StatusOr<Checkpoint> checkpoint = Checkpoint::Open(path);
  if (!absl::IsDataLoss(checkpoint.status())) return checkpoint;
  return Invalid(path.string(),
                 " is not a whole checkpoint: ", checkpoint.status().message());
}

absl::Status CheckTarget(const fs::path& folder, bool overwrite) {
  std::error_code error;
  if (!fs::exists(folder, error)) return absl::OkStatus();
  if (!fs::is_directory(folder, error)) {
    return Invalid(folder.string(), " is not a folder");
  }
  if (fs::is_empty(folder, error)) return absl::OkStatus();
  for (const fs::directory_entry& entry :
       fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    const bool is_weights =
        name.starts_with("model") &&
        (name.ends_with(".safetensors") || name.ends_with(".index.json"));
    if (is_weights || name == hf::kConfigFile || hf::IsCompanion(name))
      continue;
    return Invalid(folder.string(), " holds ", name,
                   ", which is no part of a model; name a new folder");
  }
  if (error) return Invalid(folder.string(), ": ", error.message());
  if (overwrite) return absl::OkStatus();
  return Invalid(folder.string(),
                 " holds a model; name a new folder, or add --overwrite");
}

hf::WeightType TypeOfRun(const checkpoint::Manifest& manifest) {
  const auto key = manifest.metadata.find("output.export");
  return TypeNamed(key == manifest.metadata.end() ? "" : key->second)
      .value_or(hf::WeightType::kF32);
}

}  // namespace

Export ExportOf(hf::WeightType type) {
  return std::ranges::find(kExportTypes, type, &ExportType::type)->key;
}

std::optional<hf::WeightType> TypeOf(Export type) {
  if (type == Export::kNone) return std::nullopt;
  return std::ranges::find(kExportTypes, type, &ExportType::key)->type;
}

std::optional<hf::WeightType> TypeNamed(std::string_view name) {
  for (const ExportType& known : kExportTypes) {
    if (known.name == name) return known.type;
  }
  return std::nullopt;
}

absl::Status ExportEngine(Engine& engine, const hf::ModelSource& source,
                          const fs::path& folder, hf::WeightType type) {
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

absl::Status ExportCheckpoint(const std::string& checkpoint,
                              const std::string& folder,
                              std::optional<hf::WeightType> type,
                              bool overwrite) {
  SW_ASSIGN_OR_RETURN(const fs::path from, ResolveArgument(checkpoint));
  SW_ASSIGN_OR_RETURN(const fs::path to, ResolveArgument(folder));
  SW_RETURN_IF_ERROR(CheckTarget(to, overwrite));
  SW_ASSIGN_OR_RETURN(const Checkpoint saved, OpenNamed(from));
  const fs::path config = saved.folder() / hf::kConfigFile;
  if (std::error_code error; !fs::exists(config, error)) {
    return Invalid(saved.folder().string(), " has no ", hf::kConfigFile,
                   ", so it is not of a Hugging Face model");
  }
  SW_ASSIGN_OR_RETURN(const hf::ModelSource source, hf::OpenModel({config}));
  SW_RETURN_IF_ERROR(Write(source, saved.weights(), to,
                           type.value_or(TypeOfRun(saved.manifest()))));
  return Print(absl::StrCat("Exported step ", saved.manifest().counts.steps,
                            "\nModel: ", to.string(), "\n"));
}

}  // namespace shardwright::cli
