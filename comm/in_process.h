#ifndef SHARDWRIGHT_COMM_IN_PROCESS_H_
#define SHARDWRIGHT_COMM_IN_PROCESS_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/runtime/communicator.h"
#include "shardwright/runtime/device.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright {

// What a rank's communicator works with. Both members must outlive it.
struct InProcessRank {
  Device* device = nullptr;
  KernelLibrary* kernels = nullptr;
};

// Connects ranks that are threads of this process and can read each other's
// device memory. It needs only copies, events and KernelLibrary::Sum, so it
// works on any device. Sums are in rank order, and so are the same on every
// run.
absl::StatusOr<std::vector<std::unique_ptr<Communicator>>> ConnectInProcess(
    const std::vector<InProcessRank>& ranks);

}  // namespace shardwright

#endif  // SHARDWRIGHT_COMM_IN_PROCESS_H_
