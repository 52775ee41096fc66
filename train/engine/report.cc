#include "shardwright/train/engine/report.h"

#include <array>
#include <map>
#include <string>

#include "shardwright/ir/op.h"
#include "shardwright/passes/simulator.h"

namespace shardwright {
namespace {

void CountTraffic(const Program& program, PlanSummary& summary) {
  for (const Instruction& instruction : program.instructions) {
    if (instruction.op->kind != OpKind::kCollective) continue;
    const int64_t runs = instruction.metadata.section == Section::kMiddle
                             ? summary.micro_steps - 2
                             : 1;
    const bool gathers = instruction.op->name == "all_gather";
    for (const Slot& whole :
         gathers ? instruction.outputs : instruction.inputs) {
      (gathers ? summary.gathered_bytes : summary.reduced_bytes) +=
          runs * whole.type.bytes();
    }
  }
}

PlanSummary::Memory Itemize(const TrainingPlan& plan,
                            const CompiledStep& step) {
  const auto peak = [&](Purpose purpose) {
    return step.peak[static_cast<int>(purpose)];
  };
  PlanSummary::Memory memory{.gathered_weights = peak(Purpose::kWeights),
                             .gradients = peak(Purpose::kGradients),
                             .activations = peak(Purpose::kActivations),
                             .temporaries = peak(Purpose::kTemporaries),
                             .gaps = plan.arena_bytes,
                             .reserved = plan.target.reserved_bytes};
  for (const int64_t bytes : step.peak) memory.gaps -= bytes;
  for (const auto& [key, entry] : step.state.entries) {
    memory.gaps -= entry.type.bytes();
    if (key.second == kMasterSlot) {
      memory.masters += entry.type.bytes();
    } else if (key.second == kWorkingSlot) {
      memory.working_copies += entry.type.bytes();
    } else {
      memory.optimizer += entry.type.bytes();
    }
  }
  return memory;
}

void CountParameters(const TrainingPlan& plan, PlanSummary& summary) {
  constexpr std::array kModes = {"none", "cheap", "full"};
  const Graph& graph = plan.training_trace.graph;
  std::map<std::string, size_t> indices;
  for (const Node& node : graph.nodes()) {
    if (!node.Is("parameter")) continue;
    const std::string& name = node.attributes.String("block");
    if (indices.emplace(name, summary.blocks.size()).second) {
      summary.blocks.push_back(
          {.name = name,
           .recompute =
               kModes[static_cast<int>(plan.decisions.recomputation(name))]});
    }
    PlanSummary::Block& block = summary.blocks[indices[name]];
    const int64_t count = graph.type(node.outputs[0]).elements();
    const Decision decision =
        plan.decisions.Get(node.attributes.String("name")).value_or(Decision());
    summary.parameters += count;
    block.parameters += count;
    if (decision.sharded) block.sharded += count;
    if (decision.residency == Residency::kStep) block.gathered_once += count;
    if (decision.reduction == Reduction::kOnce || summary.micro_steps == 1) {
      block.reduced_once += count;
    }
  }
}

}  // namespace

PlanSummary Summarize(const TrainingPlan& plan, const CompiledStep& step,
                      const PassContext& context) {
  const Simulation simulation =
      Simulate(step.program, context.costs, context.micro_steps);
  PlanSummary summary{
      .micro_steps = context.micro_steps,
      .device_bytes = plan.arena_bytes + plan.target.reserved_bytes,
      .host_bytes = StagingOf(step.program, context.micro_steps).bytes +
                    StagingOf(plan.evaluation, context.micro_steps).bytes,
      .memory = Itemize(plan, step),
      .step_seconds = simulation.step_seconds,
      .compute_seconds = simulation.compute_seconds,
      .link_seconds = simulation.link_seconds};
  CountTraffic(step.program, summary);
  CountParameters(plan, summary);
  for (const PassTime& time : step.times) {
    summary.pass_seconds.emplace_back(time.pass, time.seconds);
  }
  return summary;
}

}  // namespace shardwright
