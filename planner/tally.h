// A plan's time and memory as plain sums over its decisions. They are quick to
// update, which is what ordering thousands of upgrades needs.

#ifndef SHARDWRIGHT_PLANNER_TALLY_H_
#define SHARDWRIGHT_PLANNER_TALLY_H_

#include <array>
#include <cstdint>

#include "shardwright/ir/tier.h"
#include "shardwright/passes/decisions.h"
#include "shardwright/passes/pass.h"
#include "shardwright/planner/footprint.h"

namespace shardwright {

// For each stream, the seconds of work that a part of the step gives it.
// Gathers and reductions share a link, and both count as kGather's.
class Load {
 public:
  double& operator[](StreamId stream) {
    return seconds_[static_cast<int>(stream)];
  }
  double operator[](StreamId stream) const {
    return seconds_[static_cast<int>(stream)];
  }

  Load& Add(const Load& other, double times = 1);
  double Longest() const;
  // Of the streams other than compute.
  double LongestTransfer() const;

 private:
  std::array<double, kStreamCount> seconds_{};
};

struct Tally {
  // In every micro-step.
  Load forward;
  Load backward;
  // Besides those, once a step.
  Load first_forward;
  Load last_backward;
  Load update;
  double interference = 0;  // What transfers cost the compute stream, in all.

  TierBytes bytes;  // State, gradients, kept weights and saved activations.
  // Of the device's: what may be free when a forward pass ends, what is free
  // when the update begins, and what only several micro-steps need.
  int64_t uncertain_bytes = 0;
  int64_t transient_bytes = 0;
  int64_t accumulator_bytes = 0;

  void Add(const Tally& other, int times = 1);
};

// What happens to a block's activations.
struct Saving {
  Recomputation mode = Recomputation::kNone;
  bool offloaded = false;
};

class Tallier {
 public:
  // Both must outlive it.
  Tallier(const Footprint& footprint, const PassContext& context)
      : footprint_(footprint),
        context_(context),
        steps_(static_cast<double>(context.micro_steps)) {}

  // A plan's tally is Base() plus that of each weight and block.
  Tally Base() const;
  Tally Of(const Footprint::Weight& weight, const Decision& decision) const;
  Tally Of(const Footprint::Block& block, Saving saving) const;

  // Takes each pass to last about as long as its busiest stream.
  double Estimate(const Tally& t) const;
  // All micro-steps together.
  Load MicroSteps(const Tally& t) const;

  // The compiled plan can only need more. `overlap` is how many bytes of copies
  // can be left out or made early.
  double LeastSeconds(const Tally& t, int64_t overlap) const;
  static int64_t LeastBytes(const Tally& t);

 private:
  void CountState(const Footprint::Weight& weight, const Decision& decision,
                  Tally& t) const;
  void CountReads(const Footprint::Weight& weight, const Decision& decision,
                  Tally& t) const;
  void CountGradient(const Footprint::Weight& weight, const Decision& decision,
                     Tally& t) const;

  // These add `count` transfers to a part of the step that runs `runs` times.
  void Send(Tally& t, Load& part, double runs, int64_t bytes,
            double count = 1) const;
  void Copy(Tally& t, Load& part, double runs, Route route, int64_t bytes,
            double count = 1) const;

  int64_t ShareOf(int64_t bytes, const Decision& decision) const {
    return decision.sharded ? bytes / context_.target.ranks : bytes;
  }

  const Footprint& footprint_;
  const PassContext& context_;
  double steps_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_TALLY_H_
