#include "shardwright/comm/launcher.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "shardwright/base/status.h"

namespace shardwright {
namespace {

using Kind = Launcher::Kind;

// The names of one launcher's variables.
struct Convention {
  Kind kind;
  const char* name;
  const char* marker;
  const char* size;
  const char* rank;
  const char* local_rank;
};

// Innermost first: srun may start mpiexec or torchrun, and their processes
// inherit its variables. SLURM_NTASKS is of no use, as a batch script has it
// even if it starts one process.
constexpr std::array<Convention, 6> kConventions = {{
    {Kind::kTorchrun, "torchrun", "TORCHELASTIC_RUN_ID", "WORLD_SIZE", "RANK",
     "LOCAL_RANK"},
    {Kind::kOpenMpi, "Open MPI's mpiexec", "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_LOCAL_RANK"},
    {Kind::kPmi, "mpiexec", "MPI_LOCALRANKID", "PMI_SIZE", "PMI_RANK",
     "MPI_LOCALRANKID"},
    {Kind::kSlurm, "srun", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS",
     "SLURM_PROCID", "SLURM_LOCALID"},
    {Kind::kPmi, "mpiexec", "PMI_SIZE", "PMI_SIZE", "PMI_RANK",
     "MPI_LOCALRANKID"},
    {Kind::kTorchrun, "a launcher like torchrun", "WORLD_SIZE", "WORLD_SIZE",
     "RANK", "LOCAL_RANK"},
}};

bool IsSet(const char* name) { return std::getenv(name) != nullptr; }

std::optional<int> Count(const char* name) {
  const char* text = std::getenv(name);
  int value = 0;
  if (text == nullptr || !absl::SimpleAtoi(text, &value) || value < 0) {
    return std::nullopt;
  }
  return value;
}

bool HasPmi() {
  return std::ranges::any_of(
      std::array{"PMI_FD", "PMI_PORT", "PMI_CONTROL_PORT", "PMIX_RANK"}, IsSet);
}

// Whether this process was typed into the shell of `srun --pty`. It then has
// the variables of a step of several tasks, and no other task runs it. A step
// that such a shell starts inherits SLURM_PTY_PORT, but its tasks have no
// terminal.
bool IsInSlurmShell() {
  const std::optional<int> task = Count("SLURM_TASK_PID");
  if (!IsSet("SLURM_PTY_PORT") || Count("SLURM_PROCID") != 0 ||
      task == getpid()) {
    return false;
  }
  std::error_code error;
  const std::string input = std::filesystem::read_symlink(
      absl::StrCat("/proc/", task.value_or(0), "/fd/0"), error);
  return error || input.starts_with("/dev/pts/");
}

std::string LaunchId() {
  std::string id = "launch";
  for (const char* name :
       {"SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE",
        "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_PORT"}) {
    if (const char* value = std::getenv(name)) absl::StrAppend(&id, "-", value);
  }
  std::ranges::replace_if(
      id, [](char c) { return !absl::ascii_isalnum(c); }, '-');
  return id.substr(0, 160);
}

}  // namespace

absl::StatusOr<std::optional<Launcher>> DetectLauncher() {
  bool size_is_known = false;
  for (const Convention& convention : kConventions) {
    const std::optional<int> size = Count(convention.size);
    if (!IsSet(convention.marker) || !size) continue;
    size_is_known = true;
    if (*size <= 1) continue;
    if (convention.kind == Kind::kSlurm && IsInSlurmShell()) break;
    const std::optional<int> rank = Count(convention.rank);
    if (!rank || *rank >= *size) {
      return Invalid(convention.size, " says that a launcher started ", *size,
                     " processes, and ", convention.rank,
                     " is not a number from 0 to ", *size - 1, "; unset ",
                     convention.size, " to run as one process");
    }
    return Launcher{.kind = convention.kind,
                    .name = convention.name,
                    .rank = *rank,
                    .size = *size,
                    .local_rank = Count(convention.local_rank),
                    .has_pmi = convention.kind != Kind::kTorchrun && HasPmi(),
                    .id = LaunchId()};
  }
  if (size_is_known || !HasPmi()) return std::nullopt;
  return Launcher{.name = "mpiexec", .has_pmi = true};
}

}  // namespace shardwright
