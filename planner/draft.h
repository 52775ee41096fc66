#ifndef SHARDWRIGHT_PLANNER_DRAFT_H_
#define SHARDWRIGHT_PLANNER_DRAFT_H_

#include <cstddef>
#include <variant>
#include <vector>

#include "shardwright/passes/decisions.h"
#include "shardwright/planner/limits.h"
#include "shardwright/planner/tally.h"
#include "shardwright/planner/workbench.h"

namespace shardwright {

// A new choice for one of the footprint's weights or blocks.
struct Change {
  size_t index = 0;
  std::variant<Decision, Saving> choice;
};

// A decision table that keeps its tally as it is changed.
class Draft {
 public:
  // Starts from a classic stage, with the tiers that `constraints` pin. It
  // refers to both.
  Draft(const Workbench& bench, const Constraints& constraints, int stage,
        bool recompute);

  const Decision& decision(size_t weight) const { return decisions_[weight]; }
  Saving saving(size_t block) const { return savings_[block]; }
  const DecisionTable& table() const { return table_; }
  const Tally& tally() const { return tally_; }
  const Tallier& tallier() const { return tallier_; }

  // The tally as it would be after a change.
  Tally After(const Change& change) const;
  void Make(const Change& change);

 private:
  // Fills in what follows from a decision's tiers.
  Decision Settled(size_t weight, Decision decision) const;

  const Footprint& footprint_;
  const Constraints& constraints_;
  Tallier tallier_;
  DecisionTable table_;
  std::vector<Decision> decisions_;
  std::vector<Saving> savings_;
  Tally tally_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_DRAFT_H_
