#include "shardwright/planner/workbench.h"

#include <algorithm>
#include <future>
#include <thread>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/passes/compiler.h"
#include "shardwright/planner/simulator.h"

namespace shardwright {

Workbench::Workbench(Graph graph, Pipeline rest, const PassContext& context)
    : graph_(std::move(graph)),
      rest_(std::move(rest)),
      context_(context),
      footprint_(MeasureFootprint(graph_, context)) {}

absl::StatusOr<Workbench> Workbench::Create(Graph forward,
                                            const Pipeline& pipeline,
                                            const PassContext& context) {
  auto [front, rest] = pipeline.SplitAtPlan();
  SW_RETURN_IF_ERROR(front.Run(forward, context, {.trust_built_in = true}));
  return Workbench(std::move(forward), std::move(rest), context);
}

absl::StatusOr<CompiledStep> Workbench::Compile(
    const DecisionTable& decisions) const {
  PassContext context = context_;
  context.decisions = decisions;
  return CompileStep(graph_, rest_, context, {.trial = true});
}

absl::StatusOr<Trial> Workbench::Try(const DecisionTable& decisions) const {
  SW_ASSIGN_OR_RETURN(const CompiledStep step, Compile(decisions));
  return Trial{decisions, MemoryOf(step.program, context_.micro_steps),
               step.state.bytes,
               Simulate(step.program, context_.costs, context_.micro_steps)
                   .step_seconds};
}

absl::StatusOr<double> Workbench::MeanSeconds(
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

size_t Workbench::width() const {
  // Wider, and most trials would be ones that an earlier result rules out.
  constexpr unsigned kMaxWidth = 4;
  return rest_.built_in()
             ? std::clamp(std::thread::hardware_concurrency(), 1U, kMaxWidth)
             : 1;
}

absl::StatusOr<std::vector<Trial>> Workbench::TryAll(
    const std::vector<const DecisionTable*>& tables) const {
  std::vector<std::future<absl::StatusOr<Trial>>> futures;
  for (const DecisionTable* table : tables) {
    // This thread takes the first, and any that the system has no thread for.
    const std::launch policy = futures.empty() || futures.size() >= width()
                                   ? std::launch::deferred
                                   : std::launch::async | std::launch::deferred;
    futures.push_back(
        std::async(policy, [this, table] { return Try(*table); }));
  }
  std::vector<Trial> trials;
  for (auto& future : futures) {
    SW_ASSIGN_OR_RETURN(trials.emplace_back(), future.get());
  }
  return trials;
}

DecisionTable Workbench::Classic(int stage, bool recompute) const {
  DecisionTable table =
      DecisionTable::ForStage(graph_, stage, context_.target.ranks);
  if (recompute) {
    for (const Footprint::Block& block : footprint_.blocks) {
      table.SetRecomputation(block.name, Recomputation::kFull);
    }
  }
  return table;
}

}  // namespace shardwright
