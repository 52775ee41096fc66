#ifndef SHARDWRIGHT_COMM_MPI_MPI_JOB_H_
#define SHARDWRIGHT_COMM_MPI_MPI_JOB_H_

#include <string>

#include "absl/status/statusor.h"
#include "shardwright/comm/launched_job.h"
#include "shardwright/comm/launcher.h"

namespace shardwright::mpi {

// Joins the processes of MPI_COMM_WORLD, once for the life of this one. It is
// null if they turn out to be only one. kUnavailable says why there is no MPI
// behind the launcher.
//
// An MPI that the program has initialised is the program's to finalise. It
// needs MPI_THREAD_SERIALIZED. Otherwise the job ends with the process.
absl::StatusOr<LaunchedJob*> Join(const Launcher& launcher, Seconds timeout);

// Returns the file that MPI is loaded from, without initialising MPI.
absl::StatusOr<std::string> LocateLibrary();

}  // namespace shardwright::mpi

#endif  // SHARDWRIGHT_COMM_MPI_MPI_JOB_H_
