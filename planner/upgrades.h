#ifndef SHARDWRIGHT_PLANNER_UPGRADES_H_
#define SHARDWRIGHT_PLANNER_UPGRADES_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "shardwright/planner/draft.h"

namespace shardwright {

// Takes a draft from the least device memory to the least time, one change
// after another:
//
//   - recompute less of a block, or keep its activations on the device;
//   - keep a gathered weight for the step, or defer a gradient's reduction;
//   - bring a weight, a gradient or optimizer state back to the device.
//
// It changes nothing that `constraints` pin.
class Upgrades {
 public:
  // It refers to all three.
  Upgrades(const Workbench& bench, const Constraints& constraints,
           Draft& draft);

  // Offloads all that may be, into so much of the host and then to disk. Says
  // whether there was anything.
  bool OffloadAll(int64_t host_bytes);

  // Makes the change that saves the most time per byte. False at the top.
  bool Step();

 private:
  using Field = Tier Placement::*;

  // Weights in the order in which they get one kind of change.
  struct Queue {
    std::deque<size_t> weights;
    std::function<void(Decision&)> change;
  };

  bool HasRoomFor(const Change& change) const;
  Change Placing(size_t weight, Field field, Tier tier) const;
  void OffloadKind(Field field);
  void FillHost();

  void AddWeightChanges(std::vector<Change>& changes);
  void AddBlockChanges(std::vector<Change>& changes) const;

  const Footprint& footprint_;
  const Constraints& constraints_;
  Draft& draft_;
  int64_t host_bytes_;
  std::vector<Queue> queues_;
  // What is on disk for lack of host memory, the worst off first.
  std::deque<std::pair<size_t, Field>> on_disk_;
  // So ordered that the first few are spread evenly over the model.
  std::vector<size_t> spread_blocks_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_UPGRADES_H_
