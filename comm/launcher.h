#ifndef SHARDWRIGHT_COMM_LAUNCHER_H_
#define SHARDWRIGHT_COMM_LAUNCHER_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace shardwright {

// What mpiexec, srun or torchrun told this process through its environment.
struct Launcher {
  enum class Kind : uint8_t { kTorchrun, kOpenMpi, kPmi, kSlurm };

  Kind kind = Kind::kPmi;
  std::string name;  // For messages.
  int rank = 0;
  int size = 0;                   // 0 if only MPI can tell.
  std::optional<int> local_rank;  // Among the processes of this machine.
  // Whether there is a process manager for an MPI library to talk to.
  bool has_pmi = false;
  // Identifies the launch. It is the same in all processes, and can be part of
  // a file's name. Another launch usually has another id, but need not.
  std::string id;
};

// The innermost launcher that started this process as one of several, if any.
absl::StatusOr<std::optional<Launcher>> DetectLauncher();

}  // namespace shardwright

#endif  // SHARDWRIGHT_COMM_LAUNCHER_H_
