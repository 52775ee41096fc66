#ifndef SHARDWRIGHT_PLANNER_WEIGHT_PRICES_H_
#define SHARDWRIGHT_PLANNER_WEIGHT_PRICES_H_

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "shardwright/passes/pass.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/planner/estimate.h"
#include "shardwright/planner/model_profile.h"

namespace shardwright {

// What a weight adds to a step under a decision.
//
// It restates nothing that the passes do. It builds a graph that only reads one
// such weight and makes its gradient, lowers that with the real passes, and
// adds up what they emit. Weights of one size and pattern of use share the
// result, so the work grows with the kinds of weight and not with their number.
class WeightPrices {
 public:
  // `lowering` has the passes that follow the plan. The context's micro-steps
  // and decisions are not used.
  WeightPrices(Pipeline lowering, PassContext context)
      : lowering_(std::move(lowering)), context_(std::move(context)) {}

  // After a failure the prices are zeros, and status() has the cause.
  const PlanEstimate& Of(const ModelProfile::Weight& weight,
                         const Decision& decision, int64_t micro_steps);
  const absl::Status& status() const { return status_; }

 private:
  // All that a weight's price depends on, besides the decision.
  struct Kind {
    int64_t elements;
    bool trains;
    bool needs_whole;  // Its update follows a MatrixRule.
    int forward_gathers;
    int backward_gathers;
    bool read_in_backward;
    bool read_narrow;
    bool read_wide;
    bool read_in_fp8;
    std::string storage;
    int64_t micro_steps;

    auto operator<=>(const Kind&) const = default;
  };

  // A null weight gives what any step has, such as the gradient norm.
  PlanEstimate Lower(const ModelProfile::Weight* weight,
                     const Decision& decision, int64_t micro_steps);

  Pipeline lowering_;
  PassContext context_;
  std::map<int64_t, PlanEstimate> empty_steps_;  // By micro-steps.
  std::map<std::pair<Kind, Decision>, PlanEstimate> prices_;
  absl::Status status_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_WEIGHT_PRICES_H_
