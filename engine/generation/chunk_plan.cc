#include "shardwright/engine/generation/chunk_plan.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/base/warning.h"
#include "shardwright/engine/generation/chunk_graph.h"
#include "shardwright/passes/compiler.h"

namespace shardwright::generate {
namespace {

absl::Status CompileChunks(const RunSetup& setup, const Pipeline& pipeline,
                           std::vector<ChunkProgram>& chunks,
                           TrainingPlan& plan) {
  PassContext context{
      .target = plan.target,
      .compute = setup.options.precision.compute.value_or(DType::kF32),
      .costs = CostModel(setup.profile, plan.target),
      .decisions = plan.decisions};
  plan.arena_bytes = {};
  for (ChunkProgram& chunk : chunks) {
    SW_ASSIGN_OR_RETURN(CompiledStep step,
                        CompileStep(chunk.graph, pipeline, context));
    plan.state = std::move(step.state);
    context.state = &plan.state;
    for (const Tier tier : kTiers) {
      plan.arena_bytes[tier] =
          std::max(plan.arena_bytes[tier], step.program.arena_bytes[tier]);
    }
    chunk.program = std::move(step.program);
  }
  return absl::OkStatus();
}

// Decides to keep at least `bytes` more of the weights on the host, or all that
// are left. Returns whether any were.
bool MoveToHost(int64_t bytes, TrainingPlan& plan) {
  int64_t moved = 0;
  for (const auto& [key, entry] : plan.state.entries | std::views::reverse) {
    absl::StatusOr<Decision> decision = plan.decisions.Get(key.first);
    // The cache is no parameter, so it has no decision.
    if (moved >= bytes || !decision.ok() ||
        decision->placement.weight != Tier::kDevice) {
      continue;
    }
    decision->placement.weight = Tier::kHost;
    plan.decisions.Set(key.first, *decision);
    moved += entry.type.bytes();
  }
  return moved > 0;
}

}  // namespace

absl::StatusOr<std::vector<ChunkProgram>> TraceChunks(
    const NetworkFactory& build, const GeneratorOptions& options,
    DeviceKind device) {
  // A GPU takes hardly longer for 256 tokens than for one. A CPU's time grows
  // with the chunk, so it reads short prompts and remainders in small ones.
  std::vector<ChunkProgram> sizes = {{options.batch, 1}};
  if (device == DeviceKind::kCuda) {
    sizes.push_back({256, 1});
  } else {
    sizes.insert(sizes.end(), {{16, 1}, {128, 96}});
  }
  std::vector<ChunkProgram> chunks;
  for (ChunkProgram& chunk : sizes) {
    // A network may change with a length beyond its positions.
    chunk.tokens = std::min(chunk.tokens, options.context);
    const int64_t smaller = chunks.empty() ? 0 : chunks.back().tokens;
    if (chunk.tokens <= smaller || chunk.tokens < chunk.least_tokens) continue;
    chunk.least_tokens = std::max(chunk.least_tokens, smaller + 1);
    SW_ASSIGN_OR_RETURN(
        chunk.graph,
        TraceChunk(build, chunk.tokens, std::min(chunk.tokens, options.batch)));
    chunks.push_back(std::move(chunk));
  }
  const int64_t positions =
      IndexLimit(chunks.front().graph, nn::LanguageModel::kPositions);
  if (options.context > positions) {
    return Invalid("the context is ", options.context,
                   ", and the model has only ", positions,
                   " positions; shorten it");
  }
  return chunks;
}

absl::StatusOr<TrainingPlan> PlanChunks(const RunSetup& setup,
                                        const GeneratorOptions& options,
                                        const NarrowWeights& narrow,
                                        std::vector<ChunkProgram>& chunks) {
  SW_ASSIGN_OR_RETURN(
      const Pipeline pipeline,
      GenerationPipeline(options.batch, options.context, narrow));
  const Graph& graph = chunks.front().graph;
  TrainingPlan plan;
  plan.target = setup.machine.target;
  plan.decisions = DecisionTable::ForStage(graph, /*stage=*/0, Mesh());
  plan.programs[ProgramKind::kPredict].trace.graph = graph;
  const int64_t reserved = plan.target.reserved_bytes;
  SW_RETURN_IF_ERROR(CompileChunks(setup, pipeline, chunks, plan));
  const int64_t needed = plan.arena_bytes.device + reserved;
  const auto excess = [&] {
    return plan.arena_bytes.device + reserved - setup.budget();
  };
  while (excess() > 0 && plan.target.device == DeviceKind::kCuda &&
         MoveToHost(excess(), plan)) {
    SW_RETURN_IF_ERROR(CompileChunks(setup, pipeline, chunks, plan));
  }
  if (excess() > 0 || !setup.capacity().Holds(plan.arena_bytes)) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the model and a cache for ", Plural(options.batch, "text"), " of ",
        Plural(options.context, "token"), " need ", FormatBytes(needed),
        ", and the device has ", FormatBytes(setup.budget()),
        "; use a shorter context, fewer texts or a 16-bit precision"));
  }
  if (plan.state.bytes.host > 0) {
    WarnOnce(
        absl::StrCat("generating needs ", FormatBytes(needed),
                     " and the GPU has ", FormatBytes(setup.budget()), ", so ",
                     FormatBytes(plan.state.bytes.host),
                     " of weights are copied from the host for each token"));
  }
  return plan;
}

}  // namespace shardwright::generate
