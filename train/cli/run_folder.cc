#include "shardwright/train/cli/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include "nlohmann/json.hpp"
#include "shardwright/base/status.h"
#include "shardwright/train/cli/plan_json.h"
#include "shardwright/train/files/output.h"

namespace shardwright::cli {
namespace {

namespace fs = std::filesystem;
// It writes a double in its shortest exact form, and a non-finite one as null.
using Json = nlohmann::ordered_json;

constexpr std::string_view kConfigFile = "config.yaml";
constexpr std::string_view kMetricsFile = "metrics.jsonl";
constexpr std::string_view kSummaryFile = "summary.json";
// Tells a run's config.yaml from one that a person wrote.
constexpr std::string_view kConfigHeader =
    "# Written by `shardwright train`. Training from it repeats the run.";

bool HasContent(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error) && !fs::is_empty(path, error);
}

bool IsResolvedConfig(const fs::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line == kConfigHeader;
}

// Whether `folder` is, or could be made, a folder that we may write in.
absl::Status CheckWritable(fs::path folder) {
  std::error_code error;
  while (!fs::exists(fs::symlink_status(folder, error)) &&
         folder.has_relative_path()) {
    folder = folder.parent_path();
  }
  if (!fs::is_directory(folder, error)) {
    return Invalid("output.dir: ", folder.string(), " is not a folder");
  }
  if (access(folder.c_str(), W_OK | X_OK) != 0) {
    return Invalid("output.dir: cannot write in ", folder.string(), ": ",
                   std::strerror(errno));
  }
  return absl::OkStatus();
}

absl::Status WouldDestroy(std::string_view what) {
  return Invalid("output.dir: ", what,
                 "; choose another output.dir, or set output.overwrite=true");
}

// The first key in which the run of `old` is not the one that is `wanted`.
std::optional<std::string> Difference(const Config& wanted, const Config& old) {
  // `auto` stands for any type, and never for `none`.
  if (!wanted.output.export_type && !Exports(old)) return "output.export";
  return FirstDifference(wanted, old);
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

fs::path ModelFolder(const Config& config) {
  return fs::path(config.output.dir) / "model";
}

bool Exports(const Config& config) {
  return config.output.export_type != Config::Export::kNone;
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

absl::StatusOr<FolderState> InspectFolder(const Config& config,
                                          FolderLock& lock) {
  const fs::path folder = config.output.dir;
  SW_RETURN_IF_ERROR(CheckWritable(folder));
  SW_RETURN_IF_ERROR(lock.Take(folder));

  const fs::path old_config = folder / kConfigFile;
  if (HasContent(old_config) && !IsResolvedConfig(old_config)) {
    if (std::error_code error; fs::equivalent(old_config, config.path, error)) {
      return Invalid("output.dir: the run would write over its own config, ",
                     config.path, "; rename that, or choose another folder");
    }
    if (!config.output.overwrite) {
      return WouldDestroy(old_config.string() + " was not written by a run");
    }
  }

  const std::string model = ModelFolder(config);
  const bool has_model = HasContent(model);
  const bool finished = HasContent(folder / kSummaryFile);
  if (!has_model && !finished) return FolderState::kFree;
  if (config.output.overwrite) {
    return has_model ? FolderState::kReplace : FolderState::kFree;
  }
  const absl::StatusOr<Config> old = LoadConfig(old_config, {});
  if (has_model && (!old.ok() || !finished)) {
    return WouldDestroy(model + " holds another run's model");
  }
  if (!old.ok())
    return WouldDestroy(folder.string() + " holds another run's results");
  if (const std::optional<std::string> key = Difference(config, *old)) {
    return WouldDestroy(absl::StrCat(
        folder.string(), " holds a finished run that differs in '", *key, "'"));
  }
  // A run whose model was taken away makes it again.
  return has_model || !Exports(*old) ? FolderState::kFinished
                                     : FolderState::kFree;
}

absl::StatusOr<FolderState> ClaimFolder(const Config& config,
                                        FolderLock& lock) {
  std::error_code error;
  fs::create_directories(config.output.dir, error);
  if (error) {
    return Invalid("output.dir: cannot create ", config.output.dir, ": ",
                   error.message());
  }
  return InspectFolder(config, lock);
}

absl::StatusOr<RunLog> RunLog::Start(const Config& resolved) {
  RunLog log(resolved.output.dir);
  std::error_code error;
  const fs::path summary = log.folder_ / kSummaryFile;
  fs::remove(summary, error);
  if (error) {
    return Internal("cannot remove ", summary.string(), ": ", error.message());
  }
  SW_RETURN_IF_ERROR(
      files::WriteFile(log.folder_ / kConfigFile,
                       absl::StrCat(kConfigHeader, "\n", ToYaml(resolved))));
  log.metrics_.open(log.folder_ / kMetricsFile);
  SW_RETURN_IF_ERROR(log.CheckMetrics());
  return log;
}

absl::Status RunLog::Append(const StepRecord& record) {
  last_ = record.result;
  step_seconds_.push_back(record.seconds);
  Json line = {{"step", last_.step},           {"loss", last_.loss},
               {"grad_norm", last_.grad_norm}, {"lr", last_.lr},
               {"tokens", last_.targets},      {"seconds", record.seconds},
               {"skipped", last_.skipped}};
  if (record.validation_loss) line["validation_loss"] = *record.validation_loss;
  metrics_ << line.dump() << '\n' << std::flush;
  return CheckMetrics();
}

absl::Status RunLog::Finish(const PlanSummary& plan) {
  metrics_.close();
  SW_RETURN_IF_ERROR(CheckMetrics());
  Json measured =
      TrafficToJson(last_.gathered_bytes, last_.reduced_bytes, last_.moved);
  measured["step_seconds"] = Median(step_seconds_);
  const Json summary = {{"plan", PlanToJson(plan)}, {"measured", measured}};
  return files::WriteFile(folder_ / kSummaryFile, JsonText(summary));
}

absl::Status RunLog::CheckMetrics() const {
  if (metrics_.good()) return absl::OkStatus();
  const int cause = errno;
  return Internal("cannot write ", (folder_ / kMetricsFile).string(), ": ",
                  std::strerror(cause));
}

}  // namespace shardwright::cli
