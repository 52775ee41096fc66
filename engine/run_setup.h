#ifndef SHARDWRIGHT_ENGINE_RUN_SETUP_H_
#define SHARDWRIGHT_ENGINE_RUN_SETUP_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/engine/options.h"
#include "shardwright/passes/costs.h"
#include "shardwright/passes/machine.h"
#include "shardwright/planner/constraints.h"
#include "shardwright/platform/platform.h"
#include "shardwright/platform/process_placement.h"

namespace shardwright {

class Job;

// The options and the machine that a plan is made for.
struct RunSetup {
  EngineOptions options;  // With device, ranks, threads and precision resolved.
  Machine machine;
  MachineProfile profile;
  // The bytes that the ranks of one machine share.
  int64_t host_capacity = 0;
  int64_t disk_capacity = 0;  // 0 with no disk.
  bool disk_is_ram = false;
  // Whether the machine is the one that the profile describes, and not the one
  // that we run on.
  bool is_described = false;
  std::vector<std::string> notes;
  // Why the budget is less than was asked for or is installed, if it is.
  std::string shortage;
  // These pin an earlier run's deferred reductions, and its choice of stage 0.
  std::optional<std::set<std::string>> reduced_once;
  bool keeps_replicas = false;
  // Empty if this process has all the ranks.
  std::optional<ProcessPlacement> placement;

  Job& job() const;

  // Bytes per rank.
  int64_t budget() const {
    return std::min(options.memory.device.value_or(machine.capacity_bytes),
                    machine.capacity_bytes);
  }
  OffloadCapacity capacity() const;
  // `target` is the machine's, on some mesh.
  CostModel CostsOn(const Target& target) const;

  int ranks_per_machine() const {
    if (placement) return placement->ranks_per_machine;
    return is_described ? RanksPerNode(profile, machine.target)
                        : machine.target.ranks;
  }
};

// Checks the options, and resolves them against this machine. Unless the plan
// is `to_run`, a profile stands in for a device that is named or is not here.
absl::StatusOr<RunSetup> Resolve(const EngineOptions& options, bool to_run);

// Does the same for one process of a job. All the processes call it together.
// It refuses options that differ between them, and gives each the smallest of
// their capacities.
absl::StatusOr<RunSetup> Resolve(const EngineOptions& options,
                                 LaunchedJob& job);

// Lowers the ranks' capacity to what is free on the fullest device, now that
// they are open and connected. All of a job's processes call it together.
absl::Status FitToFreeMemory(RunSetup& setup);

// What `ranks` and `precision.compute` will resolve to, before any job is
// joined.
absl::StatusOr<int> ChooseRanks(const EngineOptions& options);
DType ChooseComputeType(const EngineOptions& options);

// Resolves `device`.
DeviceKind ChooseDevice(const EngineOptions& options);

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_RUN_SETUP_H_
