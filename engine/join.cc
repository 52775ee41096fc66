#include "shardwright/engine/join.h"

#include <optional>

#include "shardwright/base/status.h"
#include "shardwright/comm/mpi/mpi_job.h"
#include "shardwright/engine/run_setup.h"

namespace shardwright {
namespace {

absl::StatusOr<LaunchedJob*> Join(const EngineOptions& options,
                                  const std::string& folder, Seconds timeout) {
  SW_ASSIGN_OR_RETURN(const std::optional<Launcher> launcher, DetectLauncher());
  if (!launcher) return nullptr;
  absl::StatusOr<LaunchedJob*> job = mpi::Join(*launcher, timeout);
  if (!absl::IsUnavailable(job.status())) return job;
  const std::string_view reason = job.status().message();
  if (launcher->size == 0) {
    return Invalid("only MPI can tell how many processes ", launcher->name,
                   " started, but ", reason);
  }
  if (ChooseDevice(options) == DeviceKind::kCuda && !folder.empty()) {
    SW_ASSIGN_OR_RETURN(const Platform* cuda,
                        RequirePlatform(DeviceKind::kCuda));
    return cuda->Join(*launcher, folder, timeout);
  }
  return Invalid(launcher->name, " started ", launcher->size,
                 " processes, and CPU ranks in several processes need MPI, "
                 "but ",
                 reason,
                 "; use the mpiexec of this program's MPI (tools/mpiexec.sh), "
                 "or start one process with ranks=",
                 launcher->size);
}

}  // namespace

absl::StatusOr<LaunchedJob*> JoinLaunch(const EngineOptions& options,
                                        const std::string& folder) {
  // Bad options are refused once the processes can agree on that.
  const Seconds timeout(CheckOptions(options).ok() ? options.timeout
                                                   : EngineOptions().timeout);
  static const auto* const job =
      new absl::StatusOr<LaunchedJob*>(Join(options, folder, timeout));
  if (job->ok() && **job != nullptr) (**job)->set_timeout(timeout);
  return *job;
}

}  // namespace shardwright
