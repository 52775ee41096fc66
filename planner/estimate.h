// A plan's time and memory as a sum over its weights and blocks. Changing one
// decision changes one term, so thousands of plans can be ranked quickly.

#ifndef SHARDWRIGHT_PLANNER_ESTIMATE_H_
#define SHARDWRIGHT_PLANNER_ESTIMATE_H_

#include <array>
#include <cstdint>

#include "shardwright/ir/graph.h"
#include "shardwright/ir/tier.h"

namespace shardwright {

// The seconds of work that a part of the step gives each stream. Gathers and
// reductions share one link, so both count as kGather's.
class StreamSeconds {
 public:
  double& operator[](StreamId stream) {
    return seconds_[static_cast<int>(stream)];
  }
  double operator[](StreamId stream) const {
    return seconds_[static_cast<int>(stream)];
  }

  void Add(const StreamSeconds& other, double times = 1);
  double Longest() const;
  // The longest of the streams other than compute.
  double LongestTransfer() const;

 private:
  std::array<double, kStreamCount> seconds_{};
};

struct PlanEstimate {
  struct MicroStep {
    StreamSeconds forward;
    StreamSeconds backward;
    double interference = 0;  // What transfers cost the compute stream.
  };

  void Add(const PlanEstimate& other, int times = 1);

  // A likely time for the step: each pass lasts about as long as its busiest
  // stream.
  double Seconds(int64_t micro_steps) const;
  // The work of all micro-steps together.
  StreamSeconds MicroStepTotals(int64_t micro_steps) const;
  // The device arena of the compiled plan is at least this large.
  int64_t LeastDeviceBytes() const;

  // Indexed by Section: the first, a middle and the last micro-step.
  std::array<MicroStep, 3> sections;
  StreamSeconds update;

  // State, kept weights, gradients and saved activations, in each tier.
  TierBytes bytes;
  // Not all of bytes.device is in use at once. This much is unused as a
  // backward
  // pass begins, and this much as the update does: the two fullest moments.
  int64_t free_at_backward = 0;
  int64_t free_at_update = 0;
  // The part that is gradient accumulators, which a step of one micro-batch
  // does not need.
  int64_t accumulator_bytes = 0;
};

// How often a section runs in a step of so many micro-steps.
int64_t RunsOf(Section section, int64_t micro_steps);

inline constexpr std::array kMicroStepSections = {
    Section::kFirst, Section::kMiddle, Section::kLast};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_ESTIMATE_H_
