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
  using Field = Tier Placement::*;

  // Weights in the order in which they get one kind of change.
  struct Queue {
    std::deque<size_t> weights;
    std::function<void(Decision&)> change;
    bool goes_last = false;
  };

  struct Offer {
    PlanChange change;
    double worth = 0;
  };

  // Blocks with the same policy and the same profile, so that a change to any
  // of
  // them has the same effect. The key is whether they are offloaded, their
  // recomputation, and their kind.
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
  PlanChange Placing(size_t weight, Field field, Tier tier) const;
  void OffloadKind(Field field);
  void FillHost();

  // The seconds that a change saves for each byte of the device that it takes.
  double WorthOf(const PlanChange& change) const;
  void AddWeightOffers(std::vector<Offer>& offers);
  std::vector<PlanChange> BlockChanges() const;

  const ModelProfile& profile_;
  const Constraints& constraints_;
  WorkingPlan& plan_;
  int64_t micro_steps_;
  int64_t host_bytes_;
  std::vector<Queue> queues_;
  // What is on disk for lack of host memory, the worst off first.
  std::deque<std::pair<size_t, Field>> on_disk_;
  // So ordered that the first few are spread evenly over the model.
  std::vector<size_t> spread_blocks_;
  // By block.
  std::vector<size_t> spread_places_;
  std::vector<size_t> block_kinds_;
  // The OrderOf each class's blocks.
  std::map<BlockClass, std::set<size_t>> block_classes_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_UPGRADES_H_
