#ifndef SHARDWRIGHT_COMM_THROTTLED_H_
#define SHARDWRIGHT_COMM_THROTTLED_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "shardwright/runtime/communicator.h"
#include "shardwright/runtime/device.h"

namespace shardwright {

// In bytes a second. An empty rate is no limit.
struct LinkLimits {
  std::optional<double> inside_node;
  std::optional<double> between_nodes;
  int ranks_per_node = 1;
};

// Paces a CPU rank's collectives, to try slower links. On each level of link
// they go one at a time, in launch order, and each takes at least its load of
// ir/links.h over the rate. A stream that is being paced sleeps, and leaves its
// core to the computation.
absl::StatusOr<std::unique_ptr<Communicator>> Throttle(
    std::unique_ptr<Communicator> communicator, Device& device,
    const LinkLimits& limits);

}  // namespace shardwright

#endif  // SHARDWRIGHT_COMM_THROTTLED_H_
