#include "shardwright/planner/evaluator.h"

#include <algorithm>
#include <future>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/passes/compiler.h"
#include "shardwright/planner/simulator.h"

namespace shardwright {

PlanEvaluator::PlanEvaluator(Graph graph, Pipeline rest,
                             const PassContext& context)
    : graph_(std::move(graph)),
      rest_(std::move(rest)),
      context_(context),
      profile_(ProfileModel(graph_, context)) {}

absl::StatusOr<PlanEvaluator> PlanEvaluator::Create(
    Graph forward, const Pipeline& pipeline, const PassContext& context) {
  auto [front, rest] = pipeline.SplitAtPlan();
  SW_RETURN_IF_ERROR(front.Run(forward, context, {.trust_built_in = true}));
  return PlanEvaluator(std::move(forward), std::move(rest), context);
}

absl::StatusOr<CompiledStep> PlanEvaluator::Compile(
    const DecisionTable& decisions) const {
  PassContext context = context_;
  context.decisions = decisions;
  return CompileStep(graph_, rest_, context, {.trial = true});
}

absl::StatusOr<EvaluatedPlan> PlanEvaluator::CompileAndSimulate(
    const DecisionTable& decisions) const {
  SW_ASSIGN_OR_RETURN(const CompiledStep step, Compile(decisions));
  return EvaluatedPlan{
      decisions, MemoryOf(step.program, context_.micro_steps), step.state.bytes,
      Simulate(step.program, context_.costs, context_.micro_steps)
          .step_seconds};
}

absl::StatusOr<double> PlanEvaluator::MeanSeconds(
    const DecisionTable& decisions,
    const std::vector<int64_t>& micro_steps) const {
  SW_ASSIGN_OR_RETURN(const CompiledStep step, Compile(decisions));
  double sum = 0;
  for (const int64_t count : micro_steps) {
    const int64_t taken =
        std::clamp(count, step.program.min_micro_steps(), context_.micro_steps);
    sum += Simulate(step.program, context_.costs, taken).step_seconds;
  }
  return sum / static_cast<double>(micro_steps.size());
}

int64_t PlanEvaluator::step_nodes() const {
  return graph_.node_count() * std::min<int64_t>(context_.micro_steps, 3);
}

absl::StatusOr<EvaluatedPlan> PlanEvaluator::Evaluate(
    const DecisionTable& decisions) const {
  SW_ASSIGN_OR_RETURN(std::vector<EvaluatedPlan> plans,
                      EvaluateAll({decisions}));
  return std::move(plans.front());
}

absl::StatusOr<std::vector<EvaluatedPlan>> PlanEvaluator::EvaluateAll(
    const std::vector<DecisionTable>& tables) const {
  const auto find = [this](const DecisionTable& table) {
    return std::ranges::find(evaluated_, table, &EvaluatedPlan::decisions);
  };
  std::vector<std::future<absl::StatusOr<EvaluatedPlan>>> futures;
  for (const DecisionTable& table : tables) {
    if (find(table) != evaluated_.end()) continue;
    // This thread takes the first, any that the system has no thread for, and
    // all that run a user's pass.
    const std::launch policy = futures.empty() || !rest_.built_in()
                                   ? std::launch::deferred
                                   : std::launch::async | std::launch::deferred;
    futures.push_back(std::async(
        policy, [this, &table] { return CompileAndSimulate(table); }));
  }
  for (auto& future : futures) {
    SW_ASSIGN_OR_RETURN(EvaluatedPlan plan, future.get());
    evaluated_.push_back(std::move(plan));
  }
  std::vector<EvaluatedPlan> plans;
  plans.reserve(tables.size());
  for (const DecisionTable& table : tables) plans.push_back(*find(table));
  return plans;
}

DecisionTable PlanEvaluator::StageTable(int stage, bool recompute) const {
  DecisionTable table =
      DecisionTable::ForStage(graph_, stage, context_.target.mesh());
  if (recompute) {
    for (const ModelProfile::Block& block : profile_.blocks) {
      table.SetRecomputation(block.name, Recomputation::kFull);
    }
  }
  return table;
}

}  // namespace shardwright
