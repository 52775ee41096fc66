#include "shardwright/app/trainer/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/strings/match.h"
#include "shardwright/app/config/compare.h"
#include "shardwright/app/config/load/load.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/base/status.h"
#include "shardwright/io/json.h"
#include "shardwright/io/output.h"
#include "shardwright/models/hf/model_folder.h"

namespace shardwright::trainer {
namespace {

namespace fs = std::filesystem;

bool HasContent(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && !fs::is_empty(path, error);
}

std::string FirstLine(const fs::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

// A kill or a full disk may have cut the line short.
bool IsLineOfMetrics(const std::string& line) {
  constexpr std::string_view kStart = R"({"step":)";
  return line.ends_with('}') ? line.starts_with(kStart) &&
                                   absl::StrContains(line, R"("grad_norm":)")
                             : line.starts_with(kStart) ||
                                   (!line.empty() && kStart.starts_with(line));
}

// Refuses a config.yaml, metrics.jsonl or summary.json that a run did not
// write. Not even output.overwrite replaces those.
absl::Status CheckOwnFiles(const Config& config) {
  const fs::path folder = config.output.dir;
  const auto refuse = [&](std::string_view name) {
    return Invalid("output.dir: ", (folder / name).string(),
                   " was not written by a run, and this one would write over "
                   "it; rename that, or choose another folder");
  };
  if (HasContent(folder / kConfigFile) && !IsRunFolder(folder)) {
    if (std::error_code error;
        fs::equivalent(folder / kConfigFile, config.path, error)) {
      return Invalid("output.dir: the run would write over its own config, ",
                     config.path, "; rename that, or choose another folder");
    }
    return refuse(kConfigFile);
  }
  if (HasContent(folder / kMetricsFile) &&
      !IsLineOfMetrics(FirstLine(folder / kMetricsFile))) {
    return refuse(kMetricsFile);
  }
  if (HasContent(folder / kSummaryFile) &&
      !io::ReadJsonObject(folder / kSummaryFile)
           .value_or(io::Json())
           .contains("plan")) {
    return refuse(kSummaryFile);
  }
  return absl::OkStatus();
}

// Returns the first key in which the run of `old` is not the one that `given`
// asks for.
std::optional<std::string> Difference(Config given, int64_t steps,
                                      const Config& old) {
  // `auto` stands for any type, and never for `none`.
  if (!given.output.export_type && !Exports(old)) return "output.export";
  // A run's config.yaml has its length in steps, even if it was given in
  // epochs.
  given.epochs.reset();
  given.engine.steps = steps;
  return config::FirstDifference(given, old);
}

std::optional<int64_t> ReadFinalField(const fs::path& run_folder,
                                      std::string_view field) {
  const io::Json summary =
      io::ReadJsonObject(run_folder / kSummaryFile).value_or(io::Json());
  return io::AsInteger(io::Member(io::Member(summary, kFinalSection), field));
}

// Whether the run of `old` stopped early, where `given` would have gone on.
bool IsMorePatient(const Config& given, int64_t steps, const Config& old) {
  const int64_t taken = FinishedSteps(given.output.dir);
  return taken < std::min(steps, old.engine.steps) && old.evaluate_patience &&
         (!given.evaluate_patience ||
          given.evaluate_patience > old.evaluate_patience);
}

// Decides what to do with a folder that holds a model or a summary.
absl::StatusOr<FolderState::Verdict> CompareWithResults(const Config& config,
                                                        int64_t steps,
                                                        bool has_model,
                                                        bool finished,
                                                        bool has_checkpoints) {
  const fs::path folder = config.output.dir;
  const absl::StatusOr<Config> old = LoadConfig(folder / kConfigFile, {});
  const bool is_longer =
      old.ok() && (steps > old->engine.steps ||
                   (finished && IsMorePatient(config, steps, *old)));
  if (has_checkpoints && is_longer) return FolderState::kResume;
  if (config.output.overwrite) return FolderState::kFresh;
  if (has_model && (!old.ok() || !finished)) {
    return OverwriteError(ModelFolder(config).string() +
                          " holds another run's model");
  }
  if (!old.ok()) {
    return OverwriteError(folder.string() + " holds another run's results");
  }
  if (const std::optional<std::string> key = Difference(config, steps, *old)) {
    return OverwriteError(absl::StrCat(
        folder.string(), " holds a finished run that differs in '", *key, "'",
        is_longer ? ", and has no checkpoint to go on from" : ""));
  }
  if (!Exports(*old) ||
      hf::HoldsWholeModel(ModelFolder(config), ExportKind(config))) {
    return FolderState::kFinished;
  }
  // A run whose model was taken away makes it again.
  return has_checkpoints ? FolderState::kResume : FolderState::kFresh;
}

}  // namespace

CheckpointSeries CheckpointsOf(const fs::path& run_folder) {
  return CheckpointSeries(run_folder / "checkpoints");
}

hf::FolderKind ExportKind(const Config& config) {
  return config.lora.rank > 0 ? hf::FolderKind::kAdapter
                              : hf::FolderKind::kModel;
}

fs::path ModelFolder(const Config& config) {
  return fs::path(config.output.dir) /
         (config.lora.rank > 0 ? kAdapterFolder : kModelFolder);
}

fs::path ModelFolderIn(const fs::path& run_folder) {
  const fs::path adapter = run_folder / kAdapterFolder;
  std::error_code error;
  if (!fs::exists(adapter, error)) return run_folder / kModelFolder;
  const absl::StatusOr<Config> config =
      LoadConfig(run_folder / kConfigFile, {});
  const bool adapts = config.ok()
                          ? config->lora.rank > 0
                          : !fs::exists(run_folder / kModelFolder, error);
  return adapts ? adapter : run_folder / kModelFolder;
}

bool Exports(const Config& config) {
  return config.output.export_type != Config::Export::kNone;
}

std::vector<fs::path> OutputsOf(const fs::path& run_folder) {
  std::vector<fs::path> paths = {CheckpointsOf(run_folder).folder()};
  for (const std::string_view name :
       {kConfigFile, kMetricsFile, kSummaryFile, kNativeFile, kReferenceFile,
        kModelFolder, kAdapterFolder, kKeptFolder, kTraceFolder,
        kTensorBoardFolder}) {
    paths.push_back(run_folder / name);
  }
  return paths;
}

int64_t FinishedSteps(const fs::path& run_folder) {
  if (!HasContent(run_folder / kSummaryFile)) return 0;
  if (const auto steps = ReadFinalField(run_folder, kStepsField)) return *steps;
  const absl::StatusOr<Config> config =
      LoadConfig(run_folder / kConfigFile, {});
  return config.ok() ? config->engine.steps : 0;
}

int64_t FinishedModelStep(const fs::path& run_folder) {
  const int64_t steps = FinishedSteps(run_folder);
  if (steps == 0) return 0;
  return ReadFinalField(run_folder, kModelStepField).value_or(steps);
}

bool HasLogged(const fs::path& run_folder, int64_t step) {
  if (!HasContent(run_folder / kMetricsFile)) return false;
  const std::string start = absl::StrCat(R"({"step":)", step, ",");
  std::ifstream metrics(run_folder / kMetricsFile);
  for (std::string line; std::getline(metrics, line);) {
    if (line.starts_with(start)) return true;
  }
  return false;
}

bool IsRunFolder(const fs::path& folder) {
  return FirstLine(folder / kConfigFile) == kConfigHeader;
}

FolderLock::~FolderLock() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status FolderLock::Take(const fs::path& folder) {
  if (descriptor_ >= 0) return absl::OkStatus();
  const int descriptor =
      open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return absl::OkStatus();
  // Any other failure is a file system without locks, which must stay usable.
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(descriptor);
    return Invalid("output.dir: another run is using ", folder.string(),
                   "; wait for it, or choose another output.dir");
  }
  descriptor_ = descriptor;
  return absl::OkStatus();
}

absl::StatusOr<FolderState> InspectFolder(const Config& config, int64_t steps,
                                          FolderLock& lock) {
  const fs::path folder = config.output.dir;
  SW_RETURN_IF_ERROR(WithContext(io::CheckWritable(folder), "output.dir"));
  SW_RETURN_IF_ERROR(lock.Take(folder));

  SW_RETURN_IF_ERROR(CheckOwnFiles(config));
  SW_RETURN_IF_ERROR(WithContext(
      io::CheckWritable(CheckpointsOf(folder).folder()), "output.dir"));
  if (Exports(config)) {
    SW_RETURN_IF_ERROR(WithContext(
        hf::CheckModelFolder(ModelFolder(config), ExportKind(config)),
        "output.dir"));
  }

  FolderState state{
      .has_model =
          !hf::ListModelFiles(ModelFolder(config), ExportKind(config)).empty(),
      .finished_steps = FinishedSteps(folder)};
  const bool finished = HasContent(folder / kSummaryFile);
  const bool has_checkpoints = !CheckpointsOf(folder).Steps().empty();
  if (has_checkpoints && !finished) {
    state.verdict = FolderState::kResume;
  } else if (state.has_model || finished) {
    SW_ASSIGN_OR_RETURN(state.verdict,
                        CompareWithResults(config, steps, state.has_model,
                                           finished, has_checkpoints));
  }
  return state;
}

absl::StatusOr<FolderState> ClaimFolder(const Config& config, int64_t steps,
                                        FolderLock& lock) {
  SW_RETURN_IF_ERROR(
      WithContext(io::MakeWritable(config.output.dir), "output.dir"));
  return InspectFolder(config, steps, lock);
}

absl::Status WriteNativeConfig(const Config& given) {
  constexpr std::string_view kHeader =
      "# The settings that `shardwright train` was given, with the imported "
      "ones.";
  const fs::path path = fs::path(given.output.dir) / kNativeFile;
  std::error_code error;
  if (fs::equivalent(path, given.path, error) ||
      (HasContent(path) && FirstLine(path) != kHeader)) {
    if (!given.imported_keys.empty())
      Warn(path.string() + " is yours, and stays as it is");
    return absl::OkStatus();
  }
  if (given.imported_keys.empty()) {
    fs::remove(path, error);  // It is an earlier run's.
    return absl::OkStatus();
  }
  SW_RETURN_IF_ERROR(
      io::WriteFile(path, absl::StrCat(kHeader, "\n", ToNativeYaml(given))));
  Log("The same run as one file: " + path.string());
  return absl::OkStatus();
}

absl::Status OverwriteError(std::string_view what) {
  return Invalid("output.dir: ", what,
                 "; choose another output.dir, or set output.overwrite=true");
}

}  // namespace shardwright::trainer
