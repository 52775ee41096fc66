#ifndef SHARDWRIGHT_PLANNER_WORKING_PLAN_H_
#define SHARDWRIGHT_PLANNER_WORKING_PLAN_H_

#include <cstddef>
#include <variant>
#include <vector>

#include "shardwright/passes/decisions.h"
#include "shardwright/planner/constraints.h"
#include "shardwright/planner/estimate.h"
#include "shardwright/planner/evaluator.h"
#include "shardwright/planner/weight_prices.h"

namespace shardwright {

// What happens to a block's activations.
struct ActivationPolicy {
  Recomputation mode = Recomputation::kNone;
  bool offloaded = false;
};

// A new choice for the weight or the block at `index` in the model's profile.
struct PlanChange {
  size_t index = 0;
  std::variant<Decision, ActivationPolicy> choice;
};

// A decision table that keeps its estimate up to date as it is changed.
class WorkingPlan {
 public:
  // Starts from a ZeRO stage, with the tiers that `constraints` pin. It refers
  // to its first three arguments.
  WorkingPlan(const PlanEvaluator& evaluator, WeightPrices& prices,
              const Constraints& constraints, int stage, bool recompute);

  const Decision& decision(size_t weight) const { return decisions_[weight]; }
  ActivationPolicy policy(size_t block) const { return policies_[block]; }
  const DecisionTable& table() const { return table_; }
  const PlanEstimate& estimate() const { return estimate_; }

  // The estimate as it would be after a change.
  PlanEstimate After(const PlanChange& change) const;
  void Make(const PlanChange& change);

 private:
  const PlanEstimate& PriceOf(size_t weight, const Decision& decision) const;
  PlanEstimate PriceOf(size_t block, ActivationPolicy policy) const;
  // Fills in the residency and the place of the update, which follow from a
  // decision's tiers.
  Decision WithDerivedChoices(size_t weight, Decision decision) const;

  const ModelProfile& profile_;
  const PassContext& context_;
  WeightPrices& prices_;
  const Constraints& constraints_;
  DecisionTable table_;
  std::vector<Decision> decisions_;
  std::vector<ActivationPolicy> policies_;
  PlanEstimate estimate_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_WORKING_PLAN_H_
