#ifndef SHARDWRIGHT_COMM_THROTTLED_H_
#define SHARDWRIGHT_COMM_THROTTLED_H_

#include <memory>

#include "absl/status/statusor.h"
#include "shardwright/runtime/communicator.h"
#include "shardwright/runtime/device.h"

namespace shardwright {

// Paces a CPU rank's collectives, to try a slower link. They go one at a time,
// in launch order, and each takes at least its whole tensors' bytes over
// `rate`. A stream that is being paced sleeps, and leaves its core to the
// computation.
absl::StatusOr<std::unique_ptr<Communicator>> Throttle(
    std::unique_ptr<Communicator> communicator, Device& device, double rate);

}  // namespace shardwright

#endif  // SHARDWRIGHT_COMM_THROTTLED_H_
