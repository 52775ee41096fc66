// planner.h for a build that found no cuDNN.

#include "shardwright/base/status.h"
#include "shardwright/kernels/cuda/cudnn/planner.h"

namespace shardwright::cuda::cudnn {

absl::StatusOr<std::string> LocateLibrary() {
  return Invalid("this program was built without cuDNN");
}

absl::StatusOr<int64_t> LoadedVersion() { return LocateLibrary().status(); }

absl::StatusOr<Planner> OpenPlanner() { return LocateLibrary().status(); }

}  // namespace shardwright::cuda::cudnn
