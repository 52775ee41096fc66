// Communicators through NCCL. A rank's gathers run one after another, in launch
// order, whichever streams they are on, and so do its reductions. The two
// overlap from NCCL 2.26 on. Synchronize the streams before the communicators
// go. Each collective, and connecting, may take `timeout`.

#ifndef SHARDWRIGHT_COMM_NCCL_NCCL_COMMUNICATOR_H_
#define SHARDWRIGHT_COMM_NCCL_NCCL_COMMUNICATOR_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/comm/deadline.h"
#include "shardwright/comm/job.h"
#include "shardwright/runtime/backend.h"
#include "shardwright/runtime/communicator.h"

namespace shardwright::cuda {

// Whether the build found NCCL. Without it nothing in this folder is defined.
inline constexpr bool kHasNccl = SW_HAS_NCCL != 0;

// Connects threads of this process, with rank r on GPU r.
absl::StatusOr<std::vector<std::unique_ptr<Communicator>>> ConnectNccl(
    int ranks, Seconds timeout);

// Connects the processes of a job, which all call it together, and gives this
// one's device and communicator. The device's memory is in symmetric windows if
// every process has them, so all must allocate alike.
absl::StatusOr<Backend> ConnectNccl(Job& job, int gpu, Seconds timeout);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_COMM_NCCL_NCCL_COMMUNICATOR_H_
