#ifndef SHARDWRIGHT_COMM_NCCL_NCCL_JOB_H_
#define SHARDWRIGHT_COMM_NCCL_NCCL_JOB_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/comm/launched_job.h"

namespace shardwright::cuda {

// Joins a launcher's processes where there is no MPI. NCCL's id passes through
// `folder`, and the job's exchanges through `gpu`.
absl::StatusOr<std::unique_ptr<LaunchedJob>> JoinThroughNccl(
    const Launcher& launcher, int gpu, const std::string& folder,
    Seconds timeout);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_COMM_NCCL_NCCL_JOB_H_
