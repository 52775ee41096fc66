#ifndef SHARDWRIGHT_PASSES_PASS_H_
#define SHARDWRIGHT_PASSES_PASS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/optimizer.h"
#include "shardwright/ir/state.h"
#include "shardwright/ir/target.h"
#include "shardwright/passes/costs.h"
#include "shardwright/passes/decisions.h"

namespace shardwright {

// The names by which a step talks to the host. The loss is the output that gets
// differentiated; the rest are f32 scalars of the update.
inline constexpr std::string_view kLossOutput = "loss";
inline constexpr std::string_view kGradNormOutput = "grad_norm";
inline constexpr std::string_view kRateInput = "$rate";
inline constexpr std::string_view kUpdateCountInput = "$update_count";
// Under f16 only, the reciprocal of the scale that the loss and its gradients
// carry.
inline constexpr std::string_view kUnscaleInput = "$unscale";

// All that a pass may know besides the graph.
struct PassContext {
  Target target;
  DType compute = DType::kF32;
  DType reduce = DType::kF32;  // The type that gradients travel in.
  // The types in which trained weights and the optimizer's slots are stored.
  DType master = DType::kF32;
  DType moments = DType::kF32;
  int64_t micro_steps = 1;
  CostModel costs;
  // The passes before the first that `follows_plan` must not read this table,
  // because the search runs them before there is one.
  DecisionTable decisions;

  // Null for a program that does not train.
  const Optimizer* optimizer = nullptr;
  double clip_norm = 0;

  // The state that another program laid out, which this program must use as it
  // is. Null if this program lays the state out.
  const StateLayout* state = nullptr;
};

struct Pass {
  std::string name;
  // Replaces the graph, and says whether that changed anything.
  std::function<absl::StatusOr<bool>(Graph&, const PassContext&)> run;
  // An optional pass only saves time or memory, so it can be disabled.
  bool optional = false;
  // Whether the pass reads the decision table. From the first such pass on, a
  // pipeline runs once for each plan that the search tries.
  bool follows_plan = false;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_PASS_H_
