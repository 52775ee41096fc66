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
  // This process's index among those of its machine.
  int local_rank = 0;
  int local_ranks = 1;

  // The remaining members are the same in all processes, so that they plan
  // alike.
  int ranks_per_machine = 1;  // The most on any machine.
  HostLimits host;  // The least that any machine's processes have together.
  int cores_per_rank = 1;  // The least that any process has.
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

// Computes this process's placement from what each process of the job sees. All
// of them call it together.
absl::StatusOr<ProcessPlacement> PlaceProcess(LaunchedJob& job);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLATFORM_PROCESS_PLACEMENT_H_
