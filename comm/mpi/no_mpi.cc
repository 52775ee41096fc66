#include "shardwright/comm/mpi/mpi_job.h"

namespace shardwright::mpi {

absl::StatusOr<std::string> LocateLibrary() {
  return absl::UnavailableError("this program was built without MPI");
}

absl::StatusOr<LaunchedJob*> Join(const Launcher& /*launcher*/,
                                  Seconds /*timeout*/) {
  return LocateLibrary().status();
}

}  // namespace shardwright::mpi
