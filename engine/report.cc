#include "shardwright/engine/report.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <string>

#include "shardwright/engine/kept_gradients.h"
#include "shardwright/engine/kernel_times.h"
#include "shardwright/ir/collectives.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/shard/matrix_rounds.h"
#include "shardwright/planner/simulator.h"
#include "shardwright/runtime/communicator.h"

namespace shardwright {
namespace {

void CountTraffic(const Program& program, const Mesh& mesh,
                  PlanSummary& summary) {
  Traffic traffic;
  for (const Instruction& instruction : program.instructions) {
    const int64_t runs = instruction.metadata.section == Section::kMiddle
                             ? summary.micro_steps - 2
                             : 1;
    if (instruction.op->kind == OpKind::kMove) {
      const auto [from, to] = Route::Of(instruction.attributes);
      summary.moved.Count(from, to, runs * instruction.inputs[0].type.bytes());
    }
    if (instruction.op->kind != OpKind::kCollective) continue;
    traffic.Count(KindOf(*instruction.op),
                  mesh.Trimmed(GroupOf(instruction.attributes)),
                  runs * WholeBytes(SignatureOf(instruction)));
  }
  summary.gathered_bytes = traffic.gathered_bytes;
  summary.reduced_bytes = traffic.reduced_bytes;
  summary.exchanged_bytes = traffic.exchanged_bytes;
  for (const auto& [group, bytes] : traffic.by_group) {
    summary.axis_bytes[Name(group)] = bytes;
  }
}

void CountFlops(const Program& program, double samples, PlanSummary& summary) {
  for (const Instruction& instruction : program.instructions) {
    if (!instruction.op->flops ||
        instruction.metadata.section != Section::kFirst ||
        instruction.metadata.phase == Phase::kRecompute) {
      continue;
    }
    // One of the five products of attention's gradient computes the scores
    // again, so it does not count.
    const double own = instruction.op->code == OpCode::kAttentionGrad ? 0.8 : 1;
    const double flops =
        own *
        static_cast<double>(instruction.op->flops(SignatureOf(instruction)));
    summary.sample_flops += flops;
    if (instruction.op->family == OpFamily::kAttention) {
      summary.sample_attention_flops += flops;
    }
  }
  summary.sample_flops /= samples;
  summary.sample_attention_flops /= samples;
}

PlanSummary::Muon CountMatrices(const TrainingPlan& plan,
                                const MatrixRule& rule,
                                const CostModel& costs) {
  PlanSummary::Muon muon;
  const Graph& graph = plan.main().trace.graph;
  const Mesh mesh = plan.target.mesh();
  std::vector<MatrixParameter> matrices;
  for (const Node& node : graph.nodes()) {
    const auto parameter = AsParameter(node);
    if (!parameter || !rule.Updates(parameter->name)) continue;
    const std::string& stored = plan.StoredAs(parameter->name);
    // A matrix that the loss does not depend on has no slots.
    if (plan.state.Find(stored, rule.Slots().front()) == nullptr) continue;
    const TensorType& type = graph.type(parameter->value);
    muon.parameters += type.elements();
    muon.matrices += type.elements() / (type.dim(-2) * type.dim(-1));
    if (stored != parameter->name) continue;
    const Decision decision = plan.decisions.Get(stored).value_or(Decision());
    matrices.push_back(MatrixParameter::Of(
        PartShape(type.shape, decision.split, mesh), decision, mesh));
  }
  const std::vector<MatrixRound> rounds = DealMatrices(matrices, mesh);
  const std::vector<double> seconds = TransformSeconds(rounds, rule, costs);
  double useful = 0;
  for (size_t i = 0; i < rounds.size(); ++i) {
    const int64_t places = mesh.Size(rounds[i].kind.group) * rounds[i].batch[0];
    muon.seconds += seconds[i];
    useful += seconds[i] * (static_cast<double>(rounds[i].matrices) /
                            static_cast<double>(places));
  }
  muon.rounds = std::ssize(rounds);
  if (!rounds.empty()) muon.balance = useful / muon.seconds;
  return muon;
}

int64_t& PartFor(PlanSummary::Memory& memory, std::string_view slot) {
  if (slot == kMasterSlot) return memory.masters;
  if (slot == kWorkingSlot) return memory.working_copies;
  return slot == kGradientSlot || slot == kKeptGradientSlot ? memory.gradients
                                                            : memory.optimizer;
}

PlanSummary::Memory StateIn(Tier tier, const StateLayout& state) {
  PlanSummary::Memory memory;
  for (const auto& [key, entry] : state.entries) {
    if (entry.tier == tier) PartFor(memory, key.second) += entry.type.bytes();
  }
  return memory;
}

// `total` is the tier's arena, and what is allocated beside it for staging.
PlanSummary::Memory Itemize(const TrainingPlan& plan, const CompiledStep& step,
                            Tier tier, int64_t total) {
  PlanSummary::Memory memory = StateIn(tier, step.state);
  memory.gaps = plan.arena_bytes[tier] - memory.masters -
                memory.working_copies - memory.gradients - memory.optimizer;
  for (const int64_t bytes : step.peak[tier]) memory.gaps -= bytes;
  memory.staging = total - plan.arena_bytes[tier];
  return WithScratch(memory, step.peak[tier]);
}

// From the layout, since a decision may name a tier for a tensor that does not
// exist.
void CountTiers(const StateLayout& state, const std::string& name,
                bool trainable, const Decision& decision, int64_t count,
                PlanSummary::Block& block) {
  const StateLayout::Entry* weight = state.Find(name, kWorkingSlot);
  if (weight == nullptr) weight = state.Find(name, kMasterSlot);
  const StateLayout::Entry* gradient = state.Find(name, kGradientSlot);
  Tier optimizer = Tier::kDevice;
  for (auto it = state.entries.lower_bound({name, ""});
       it != state.entries.end() && it->first.first == name; ++it) {
    if (&it->second != weight && &it->second != gradient) {
      optimizer = it->second.tier;
    }
  }
  block.weights[weight == nullptr ? Tier::kDevice : weight->tier] += count;
  if (!trainable) return;
  block.gradients[gradient == nullptr ? Tier::kDevice : gradient->tier] +=
      count;
  block.optimizer[optimizer] += count;
  if (decision.placement.update == Tier::kHost) block.updated_on_host += count;
}

void CountParameters(const TrainingPlan& plan, PlanSummary& summary) {
  constexpr std::array kModes = {"none", "cheap", "full"};
  const Graph& graph = plan.main().trace.graph;
  std::map<std::string, size_t> indices;
  for (const Node& node : graph.nodes()) {
    const auto view = AsParameter(node);
    if (!view || plan.main().trace.buffers.contains(view->name)) continue;
    const std::string& name = view->block;
    if (indices.emplace(name, summary.blocks.size()).second) {
      summary.blocks.push_back(
          {.name = name,
           .recompute =
               kModes[static_cast<int>(plan.decisions.recomputation(name))],
           .offloads_activations = plan.decisions.offloaded(name)});
    }
    PlanSummary::Block& block = summary.blocks[indices[name]];
    const int64_t count = graph.type(node.outputs[0]).elements();
    const std::string& parameter = view->name;
    const Decision decision =
        plan.decisions.Get(plan.StoredAs(parameter)).value_or(Decision());
    CountTiers(plan.state, plan.StoredAs(parameter), view->trainable, decision,
               count, block);
    summary.parameters += count;
    block.parameters += count;
    if (decision.sharded) block.sharded += count;
    if (decision.residency == Residency::kStep || !decision.sharded) {
      block.gathered_once += count;
    }
    if (decision.reduction == Reduction::kOnce || summary.micro_steps == 1) {
      block.reduced_once += count;
    }
    // With one micro-step or one rank, deferring a reduction does not change
    // the order of sums.
    if (decision.reduction == Reduction::kOnce && summary.micro_steps > 1 &&
        plan.target.ranks > 1) {
      summary.order.reduced_once.insert(parameter);
    }
  }
}

}  // namespace

PlanSummary::Memory StateOnDevice(const TrainingPlan& plan) {
  PlanSummary::Memory memory = StateIn(Tier::kDevice, plan.state);
  memory.reserved = plan.target.reserved_bytes;
  return memory;
}

PlanSummary::Memory WithScratch(PlanSummary::Memory memory,
                                const BytesByPurpose& scratch) {
  const auto of = [&](Purpose purpose) {
    return scratch[static_cast<int>(purpose)];
  };
  memory.gathered_weights += of(Purpose::kWeights);
  memory.gradients += of(Purpose::kGradients);
  memory.activations += of(Purpose::kActivations);
  memory.temporaries += of(Purpose::kTemporaries);
  memory.staging += of(Purpose::kStaging);
  return memory;
}

std::vector<Timeline::Op> TimelineOps(const TrainingPlan& plan) {
  std::vector<Timeline::Op> ops;
  ops.reserve(plan.main().program.instructions.size());
  for (const Instruction& instruction : plan.main().program.instructions) {
    ops.push_back({instruction.op->name, instruction.metadata,
                   plan.costs.Seconds(*instruction.op, SignatureOf(instruction),
                                      instruction.metadata.stream)});
  }
  return ops;
}

PlanSummary Summarize(const TrainingPlan& plan, const CompiledStep& step,
                      const PassContext& context) {
  const Simulation simulation =
      Simulate(step.program, context.costs, context.micro_steps);
  TierBytes bytes = MemoryOf(step.program, context.micro_steps);
  bytes.device = plan.arena_bytes.device;
  // MemoryOf allows the other programs as much staging as the main one has, but
  // only they have the model's outputs.
  int64_t staging = -StagingOf(step.program, context.micro_steps).bytes;
  for (const auto& [kind, compiled] : plan.programs | std::views::drop(1))
    staging += StagingOf(compiled.program, context.micro_steps).bytes;
  bytes.host += std::max<int64_t>(staging, 0);
  PlanSummary summary{
      .micro_steps = context.micro_steps,
      .slices = plan.decisions.slices(),
      .order = {.ranks = plan.target.ranks,
                .threads = plan.target.threads,
                .micro_batch = plan.micro_batch,
                .degrees = plan.target.degrees},
      .device_bytes = plan.arena_bytes.device + plan.target.reserved_bytes,
      .host_bytes = bytes.host,
      .disk_bytes = bytes.disk,
      .memory = Itemize(plan, step, Tier::kDevice, bytes.device),
      .host_memory = Itemize(plan, step, Tier::kHost, bytes.host),
      .disk_memory = Itemize(plan, step, Tier::kDisk, bytes.disk),
      .step_seconds = simulation.step_seconds,
      .compute_seconds = simulation.compute_seconds,
      .link_seconds = simulation.link_seconds,
      .host_link_seconds =
          std::max(simulation.upload_seconds, simulation.download_seconds),
      .disk_seconds =
          std::max(simulation.read_seconds, simulation.write_seconds)};
  summary.memory.reserved = plan.target.reserved_bytes;
  CountFlops(step.program,
             static_cast<double>(plan.micro_batch) /
                 plan.target.mesh().ranks_per_batch(),
             summary);
  summary.kernels = TimeKernels(step.program, context);
  if (std::optional<std::string> warning = SlowPathWarning(summary)) {
    summary.warnings.push_back(*std::move(warning));
  }
  CountTraffic(step.program, plan.target.mesh(), summary);
  if (context.optimizer != nullptr &&
      context.optimizer->matrix_rule() != nullptr) {
    summary.muon =
        CountMatrices(plan, *context.optimizer->matrix_rule(), context.costs);
  }
  CountParameters(plan, summary);
  for (const PassTime& time : step.times) {
    summary.pass_seconds.emplace_back(time.pass, time.seconds);
  }
  return summary;
}

}  // namespace shardwright
