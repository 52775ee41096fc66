#include "shardwright/app/trainer/disk_space.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <limits>
#include <string_view>
#include <system_error>

#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/io/output.h"
#include "shardwright/models/hf/export.h"

namespace shardwright::trainer {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kAmple = std::numeric_limits<int64_t>::max() / 2;

// Some network file systems report no size at all.
int64_t FreeBytes(const fs::path& path) {
  std::error_code error;
  const fs::space_info space =
      fs::space(io::NearestExisting(io::FollowLinks(path)), error);
  if (error || space.capacity == 0) return kAmple;
  return static_cast<int64_t>(std::min<uintmax_t>(space.available, kAmple));
}

int64_t FileSizeLimit() {
  rlimit limit = {};
  getrlimit(RLIMIT_FSIZE, &limit);
  return static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, kAmple));
}

bool ShareDisk(const fs::path& first, const fs::path& second) {
  const auto device = [](const fs::path& path) {
    struct stat info = {};
    stat(io::NearestExisting(io::FollowLinks(path)).c_str(), &info);
    return info.st_dev;
  };
  return device(first) == device(second);
}

// The export and each checkpoint hold these bytes beside the weights.
int64_t UntrainedBytes(const hf::ModelSource& source) {
  int64_t bytes = hf::CarriedBytes(source.carried);
  for (const auto& [name, content] : source.companions)
    bytes += std::ssize(content);
  return bytes;
}

int64_t WeightBytes(const hf::ModelSource& source, DType type) {
  int64_t bytes = 0;
  for (const io::TensorSpec& tensor :
       source.adapter ? source.adapter->tensors : source.config.Tensors()) {
    bytes += Elements(tensor.shape) * SizeOf(type);
  }
  return bytes;
}

int64_t StateBytes(const hf::ModelSource& source, const Engine& engine) {
  int64_t bytes = 0;
  for (const auto& [name, shape, slots] : engine.DescribeState()) {
    if (source.adapter && !nn::IsAdapterParameter(name)) continue;
    for (const std::string& slot : slots)
      bytes += SlotSize(shape, slot) * SizeOf(engine.StateType(name, slot));
  }
  return bytes;
}

// Returns the bytes to leave for the logs, the config and the summary. The logs
// of a long run have no bound, but a real disk is never counted on to the last
// MiB.
int64_t LogBytes(const Config& config) {
  constexpr int64_t kPerStep = 400;
  constexpr int64_t kMostSteps = 2500;
  constexpr int64_t kFixed = 32 << 10;
  return kFixed + (kPerStep * std::min(config.engine.steps, kMostSteps));
}

// Returns how many checkpoints the disk holds beside the model. Existing ones
// count as free space, if a new one can be written at all, since new ones
// replace them.
int64_t CountCheckpointsThatFit(const Config& config,
                                const hf::ModelSource& source,
                                std::optional<DType> type,
                                const Engine& engine) {
  const CheckpointSeries series = CheckpointsOf(config.output.dir);
  int64_t free = FreeBytes(series.folder()) - LogBytes(config);
  if (type && ShareDisk(series.folder(), ModelFolder(config))) {
    free -= WeightBytes(source, *type) + UntrainedBytes(source);
  }
  const int64_t state = StateBytes(source, engine);
  const int64_t fresh = free / (state + UntrainedBytes(source));
  if (fresh <= 0 || state / engine.plan().order.ranks > FileSizeLimit())
    return 0;
  return fresh + std::ssize(series.Steps());
}

}  // namespace

absl::Status CheckSpaceForModel(const hf::ModelSource& source, DType type,
                                const fs::path& folder, int64_t beside) {
  const int64_t weights = WeightBytes(source, type);
  const int64_t bytes = weights + UntrainedBytes(source);
  const std::string needs = absl::StrCat("the model takes ", FormatBytes(bytes),
                                         " in ", folder.string());
  if (const int64_t free = std::max<int64_t>(0, FreeBytes(folder) - beside);
      bytes > free) {
    return absl::ResourceExhaustedError(
        absl::StrCat(needs, ", and that disk has ", FormatBytes(free),
                     " free for it; make room, or choose another folder"));
  }
  if (std::min(weights, hf::ExportOptions().max_file_bytes) > FileSizeLimit()) {
    return absl::ResourceExhaustedError(absl::StrCat(
        needs, ", and the file size limit is ", FormatBytes(FileSizeLimit()),
        "; raise it with ulimit -f"));
  }
  return absl::OkStatus();
}

absl::StatusOr<CheckpointSpace> CheckDiskSpace(const Config& config,
                                               const hf::ModelSource& source,
                                               std::optional<DType> type,
                                               const Engine& engine) {
  constexpr std::string_view kPurpose = "looking for room on the disk";
  Job& job = engine.job();
  const absl::Status fits =
      job.leads() && type
          ? CheckSpaceForModel(source, *type, ModelFolder(config),
                               LogBytes(config))
          : absl::OkStatus();
  SW_RETURN_IF_ERROR(job.Agree(kPurpose, WithContext(fits, "output.dir")));
  SW_ASSIGN_OR_RETURN(
      const int64_t room,
      MaxOverProcesses(
          job, kPurpose,
          job.leads() ? CountCheckpointsThatFit(config, source, type, engine)
                      : 0));

  const Config::Checkpoint& asked = config.checkpoint;
  const int64_t places = asked.best ? room - 1 : room;
  CheckpointSpace space{std::clamp<int64_t>(places - 1, 1, asked.keep),
                        places > 1, places > 0};
  if (places > asked.keep ||
      (asked.every == 0 && !asked.minutes && !asked.best && places > 0)) {
    return space;
  }
  const std::string has = absl::StrCat(
      "the disk has room for ", Plural(room, "checkpoint"), " of ",
      FormatBytes(StateBytes(source, engine)), type ? " beside the model" : "");
  if (asked.best && !space.replaces) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "checkpoint.best: ", has,
        ", and the run needs 3: the best, the newest, and one that is being "
        "written; make room, or set checkpoint.best=false"));
  }
  if (asked.every > 0 && places < (asked.every < config.engine.steps ? 2 : 1)) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "checkpoint.every: ", has,
        ", and an old one goes only once a new one is whole; make room, or set "
        "checkpoint.every=auto"));
  }
  if (space.replaces) {
    space.warning = absl::StrCat(has, ", so the run keeps only ", space.keep,
                                 asked.best ? " and the best" : "");
  } else if (space.holds_one) {
    space.warning =
        has +
        ", so the run saves only when it is stopped or ends, and a kill "
        "loses it";
  } else {
    space.warning = absl::StrCat(has, ", so the run keeps ",
                                 type ? "only its final model" : "no weights",
                                 ", and cannot be resumed or extended");
  }
  return space;
}

}  // namespace shardwright::trainer
