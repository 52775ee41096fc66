#ifndef SHARDWRIGHT_PLANNER_UPGRADES_H_
#define SHARDWRIGHT_PLANNER_UPGRADES_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "shardwright/planner/working_plan.h"

namespace shardwright {

// Takes a plan from the least device memory to the least time, one change
// after another:
//
//   - recompute less of a block, or keep its activations on the device;
//   - keep a gathered weight for the step, or defer a gradient's reduction;
//   - bring a weight, a gradient or optimizer state back to the device.
//
// It changes nothing that `constraints` pin.
class GreedyUpgrades {
 public:
  // It refers to all three.
  GreedyUpgrades(const PlanEvaluator& evaluator, const Constraints& constraints,
                 WorkingPlan& plan);

  // Offloads all that may be, into so much of the host and then to disk. Says
  // whether there was anything.
  bool OffloadAll(int64_t host_bytes);

  // Makes the change that saves the most time per byte. False if none is left.
  bool Step();

 private:
  // Which of a weight's tensors: the weight, its gradient or its optimizer
  // state.
  using TierField = Tier Placement::*;

  // Weights in the order in which they get one kind of change.
  struct Queue {
    std::deque<size_t> weights;
    std::function<void(Decision&)> change;
    bool goes_last = false;  // After every other change, whatever it gains.
  };

  struct RatedChange {
    PlanChange change;
    double gain_per_byte = 0;
  };

  // A change to any block of one class has the same effect. The class is
  // whether
  // a block is offloaded, its recomputation, and its index in block_kinds_.
  using BlockClass = std::tuple<bool, Recomputation, size_t>;

  double SecondsOf(const PlanEstimate& estimate) const {
    return estimate.Seconds(micro_steps_);
  }
  BlockClass ClassOf(size_t block) const;
  // Blocks on the device are ordered as in the model, and offloaded ones as in
  // spread_blocks_.
  size_t OrderOf(size_t block) const;
  void Make(const PlanChange& change);
  bool HasRoomFor(const PlanChange& change) const;
  PlanChange MoveToTier(size_t weight, TierField field, Tier tier) const;
  void OffloadEach(TierField field);
  void FillHost();

  // The seconds that a change saves for each byte of the device that it takes.
  double GainPerByte(const PlanChange& change) const;
  void AddWeightChanges(std::vector<RatedChange>& rated);
  std::vector<PlanChange> BlockChanges() const;

  const ModelProfile& profile_;
  const Constraints& constraints_;
  WorkingPlan& plan_;
  int64_t micro_steps_;
  int64_t host_bytes_;
  std::vector<Queue> queues_;
  // What is on disk for lack of host memory, in the order in which it
  // moves to the host as room appears.
  std::deque<std::pair<size_t, TierField>> on_disk_;
  // So ordered that the first few are spread evenly over the model.
  std::vector<size_t> spread_blocks_;
  // For each block, its place in that order, and a number that blocks with
  // equal
  // profiles share.
  std::vector<size_t> spread_places_;
  std::vector<size_t> block_kinds_;
  // The OrderOf each class's blocks.
  std::map<BlockClass, std::set<size_t>> block_classes_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_UPGRADES_H_
