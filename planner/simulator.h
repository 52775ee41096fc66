#ifndef SHARDWRIGHT_PLANNER_SIMULATOR_H_
#define SHARDWRIGHT_PLANNER_SIMULATOR_H_

#include <cstdint>
#include <vector>

#include "shardwright/ir/program.h"
#include "shardwright/passes/costs.h"

namespace shardwright {

struct Simulation {
  double step_seconds = 0;
  // The time that the compute stream is busy. For the rest of the step it waits
  // for transfers and for the host.
  double compute_seconds = 0;
  double link_seconds = 0;  // Of the busier level of link.
  // The time that copies take in each direction.
  double upload_seconds = 0;
  double download_seconds = 0;
  double read_seconds = 0;
  double write_seconds = 0;
};

// Replays a program's launches over its streams and waits. Collectives
// take turns on each level of link, in launch order. Once the middle section
// has settled into its pace the rest is extrapolated, so the cost does not grow
// with `micro_steps`.
Simulation Simulate(const Program& program, const CostModel& costs,
                    int64_t micro_steps);

// One run of an instruction. Times are from the start of the step.
struct SimulatedLaunch {
  int instruction = 0;
  int64_t micro_step = 0;
  double begin = 0;
  double end = 0;
  double waited = 0;  // For other streams, just before it began.
};

// Every launch of the same replay, in order, with nothing extrapolated.
std::vector<SimulatedLaunch> SimulateLaunches(const Program& program,
                                              const CostModel& costs,
                                              int64_t micro_steps);

Signature SignatureOf(const Instruction& instruction);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_SIMULATOR_H_
