#include "shardwright/comm/mpi/mpi_job.h"

namespace shardwright::mpi {

absl::StatusOr<LaunchedJob*> Join(const Launcher& /*launcher*/,
                                  Seconds /*timeout*/) {
  return absl::UnavailableError("this program was built without MPI");
}

}  // namespace shardwright::mpi
