#ifndef SHARDWRIGHT_COMM_NCCL_NCCL_COMMUNICATOR_H_
#define SHARDWRIGHT_COMM_NCCL_NCCL_COMMUNICATOR_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/runtime/communicator.h"

namespace shardwright::cuda {

// Whether the build found NCCL. Without it ConnectNccl is not defined.
inline constexpr bool kHasNccl = SW_HAS_NCCL != 0;

// Connects threads of this process through NCCL, with rank r on GPU r. One
// rank's collectives run one after another, in launch order, whichever streams
// they are on. Synchronize those streams before the communicators go.
absl::StatusOr<std::vector<std::unique_ptr<Communicator>>> ConnectNccl(
    int ranks);

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_COMM_NCCL_NCCL_COMMUNICATOR_H_
