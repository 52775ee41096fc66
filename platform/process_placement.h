#ifndef SHARDWRIGHT_PLATFORM_PROCESS_PLACEMENT_H_
#define SHARDWRIGHT_PLATFORM_PROCESS_PLACEMENT_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/platform/host.h"

namespace shardwright {

class LaunchedJob;

// Where one process of several is, and what it shares with the others.
struct ProcessPlacement {
  LaunchedJob* job = nullptr;
  // Among the processes of this machine.
  int local_rank = 0;
  int local_ranks = 1;

  // The rest is the same in all processes, so that they plan alike.
  int ranks_per_machine = 1;  // The most.
  HostLimits host;            // The least, of a machine's processes together.
  int cores_per_rank = 1;     // The least.
};

// What a process sees of its machine.
struct ProcessView {
  std::string machine;
  std::vector<int> cores;  // Its affinity mask.
  HostLimits limits;
};

// A core counts once, in equal parts for the processes that may run on it. So
// those that a launcher has bound to cores of their own keep them all.
ProcessPlacement PlaceProcess(const std::vector<ProcessView>& views, int rank);

// The same for real processes. It is an exchange.
absl::StatusOr<ProcessPlacement> PlaceProcess(LaunchedJob& job);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLATFORM_PROCESS_PLACEMENT_H_
