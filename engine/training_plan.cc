#include "shardwright/engine/training_plan.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/engine/kept_gradients.h"
#include "shardwright/engine/kernel_times.h"
#include "shardwright/engine/mesh_tracer.h"
#include "shardwright/engine/quantized_weights.h"
#include "shardwright/engine/refusal.h"
#include "shardwright/engine/report.h"
#include "shardwright/nn/muon.h"
#include "shardwright/passes/compiler.h"
#include "shardwright/planner/mesh_search.h"
#include "shardwright/planner/meshes.h"
#include "shardwright/runtime/disk.h"

namespace shardwright {
namespace {

// Gradients travel on every micro-step, so even with the optimizer's state away
// they stay if they fit. But the CPU's budget is all of RAM unless it is set,
// and whoever names the disk there means to free RAM.
std::optional<Tier> GradientTier(const EngineOptions& options) {
  const EngineOptions::Offload& offload = options.offload;
  const bool follows =
      offload.optimizer == Tier::kDevice ||
      (offload.optimizer == Tier::kDisk && options.device == DeviceKind::kCpu);
  return !offload.gradients && follows ? offload.optimizer : offload.gradients;
}

// The result is empty unless the run trains with Muon.
absl::StatusOr<nn::ParameterNames> MuonMatrices(const Tracer& tracer,
                                                const EngineOptions& options) {
  if (options.optimizer.type != nn::OptimizerType::kMuon ||
      tracer.programs.front() != ProgramKind::kTrain) {
    return nn::ParameterNames();
  }
  SW_ASSIGN_OR_RETURN(
      const Trace trace,
      tracer.trace(ProgramKind::kTrain, options.batch.micro.value_or(1)));
  return nn::ChooseMuonMatrices(trace.graph, options.optimizer.muon);
}

// PlanTraining reports a failure to choose Muon's matrices.
std::unique_ptr<Optimizer> OptimizerOf(const Tracer& tracer,
                                       const EngineOptions& options) {
  nn::ParameterNames matrices =
      MuonMatrices(tracer, options).value_or(nn::ParameterNames());
  std::unique_ptr<Optimizer> optimizer =
      matrices.empty() ? nn::MakeOptimizer(options.optimizer)
                       : nn::MakeMuon(options.optimizer, std::move(matrices));
  if (options.keep_gradients) return KeepingGradients(std::move(optimizer));
  return optimizer;
}

// Runs the search for one RunSetup. It owns the optimizer that the passes refer
// to.
class StepPlanner {
 public:
  StepPlanner(const Tracer& tracer, const RunSetup& setup,
              const Pipeline& pipeline)
      : tracer_(tracer),
        setup_(setup),
        pipeline_(pipeline),
        optimizer_(OptimizerOf(tracer, setup.options)),
        mesh_tracer_(tracer, setup.options, *optimizer_),
        search_(MakeSearch()) {}

  absl::StatusOr<MeshSearch::Choice> Smallest() {
    SW_RETURN_IF_ERROR(search_.status());
    return search_->Smallest();
  }

  bool Fits() { return Fits(setup_.budget()); }

  std::optional<Price> PriceAt(int64_t budget) {
    if (!Fits(budget)) return std::nullopt;
    const absl::StatusOr<MeshSearch::Choice> choice = search_->Fastest(budget);
    if (!choice.ok()) return std::nullopt;
    return Price{choice->device_bytes(), choice->plan.seconds};
  }

  absl::StatusOr<TrainingPlan> Plan() {
    SW_ASSIGN_OR_RETURN(const MeshSearch::Choice smallest, Smallest());
    SW_ASSIGN_OR_RETURN(const MeshSearch::Choice choice,
                        search_->Fastest(setup_.budget()));
    TrainingPlan plan;
    plan.target = choice.target;
    plan.micro_batch = choice.micro_batch;
    plan.decisions = choice.plan.decisions;
    PassContext context = Context(plan.target);
    context.micro_steps = choice.micro_steps;
    context.decisions = plan.decisions;
    CompiledProgram& main = plan.programs[main_kind()];
    SW_ASSIGN_OR_RETURN(const Trace* trace,
                        mesh_tracer_.Whole(plan.micro_batch));
    main.trace = *trace;
    SW_ASSIGN_OR_RETURN(
        MeshTracer::Part part,
        mesh_tracer_.OnMesh(plan.target.mesh(), plan.micro_batch));
    plan.split_parameters = std::move(part.partitioning.parameters);
    SW_ASSIGN_OR_RETURN(CompiledStep step,
                        Compile(part.graph, context, main_kind()));
    plan.state = step.state;
    plan.arena_bytes = step.program.arena_bytes;
    for (const ProgramKind kind : tracer_.programs | std::views::drop(1))
      SW_RETURN_IF_ERROR(AddProgram(kind, context, plan));

    plan.summary = Summarize(plan, step, context);
    plan.summary.options = setup_.options;
    plan.summary.options.earlier.reset();
    plan.summary.options.batch.micro = choice.micro_batch;
    plan.summary.options.parallel = PinnedDegrees::All(plan.target.degrees);
    for (const auto& [degrees, seconds, simulated] : choice.next_best)
      plan.summary.next_best.push_back(
          {{plan.target.ranks, degrees}, seconds, simulated});
    plan.summary.order.chose_replicas =
        !setup_.options.sharding.stage && plan.target.ranks > 1 &&
        std::ranges::count(plan.summary.blocks, 0,
                           &PlanSummary::Block::sharded) ==
            std::ssize(plan.summary.blocks);
    ResolveBudgets(plan.summary);
    plan.summary.machine = setup_.profile.name;
    plan.summary.notes = setup_.notes;
    std::ranges::move(part.partitioning.notes,
                      std::back_inserter(plan.summary.notes));
    NoteFullDisk(plan.summary);
    if (const auto note = UntunedNote(step.program, context.costs))
      plan.summary.notes.push_back(*note);
    if (!choice.plan.note.empty())
      plan.summary.notes.push_back(choice.plan.note);
    plan.summary.min_device_bytes = smallest.device_bytes();
    main.program = std::move(step.program);
    plan.costs = context.costs;
    plan.scratch = std::move(step.scratch);
    return plan;
  }

 private:
  ProgramKind main_kind() const { return tracer_.programs.front(); }

  bool Fits(int64_t budget) { return search_.ok() && search_->Fits(budget); }

  // A pinned stage asks for ZeRO as it is, and the baselines stand for trainers
  // with one axis. A user's own passes were written for the graph of one.
  PinnedDegrees Pinned() const {
    const PinnedDegrees& given = setup_.options.parallel;
    const bool is_free = !setup_.options.sharding.stage &&
                         pipeline_.built_in() &&
                         pipeline_.planner() == kDefaultPlanner;
    return is_free ? given : PinnedDegrees::All(given.Or({}));
  }

  absl::StatusOr<MeshSearch> MakeSearch() {
    const Target& target = setup_.machine.target;
    const EngineOptions::Batch& batch = setup_.options.batch;
    // A model may suit only the pinned micro-batch, or a rank's share below it.
    SW_ASSIGN_OR_RETURN(
        const Trace* trace,
        mesh_tracer_.Whole(std::min(batch.micro.value_or(1),
                                    CeilDiv(batch.global, target.ranks))));
    SW_ASSIGN_OR_RETURN(
        const std::vector<Degrees> meshes,
        ListMeshes(Pinned(), PartitionLimits::Of(trace->graph), target.ranks,
                   setup_.CostsOn(target).ranks_per_node()));
    return MeshSearch(
        meshes,
        [&](const Degrees& degrees) {
          return MakeProblem(OnMesh(target, degrees));
        },
        pipeline_, trace->graph.node_count());
  }

  void NoteFullDisk(PlanSummary& summary) const {
    const EngineOptions& options = setup_.options;
    if (summary.disk_bytes > 0 && !setup_.is_described) {
      const absl::Status room =
          CheckDiskSpace(options.memory.disk.path, summary.disk_bytes,
                         setup_.ranks_per_machine());
      if (!room.ok()) summary.notes.emplace_back(room.message());
    }
  }

  void ResolveBudgets(PlanSummary& summary) const {
    const OffloadCapacity capacity = setup_.capacity();
    const bool disk_is_known = capacity.disk_bytes != kNoLimit;
    summary.budget = {setup_.budget(), capacity.host_bytes,
                      disk_is_known ? capacity.disk_bytes : -1};
    EngineOptions::Memory& memory = summary.options.memory;
    memory.device = summary.budget.device;
    memory.host = summary.budget.host;
    if (summary.budget.disk > 0) memory.disk.size = summary.budget.disk;
  }

  PassContext Context(const Target& target) const {
    const EngineOptions& options = setup_.options;
    return {.target = target,
            .compute = options.precision.compute.value_or(DType::kF32),
            .reduce = options.precision.reduce,
            .master = options.precision.master,
            .moments = options.precision.moments,
            .costs = setup_.CostsOn(target),
            .optimizer =
                main_kind() == ProgramKind::kTrain ? optimizer_.get() : nullptr,
            .clip_norm = options.optimizer.clip_norm};
  }

  PlanSearch::Problem MakeProblem(const Target& target) {
    const EngineOptions& options = setup_.options;
    Constraints constraints{
        .stage = setup_.keeps_replicas ? 0 : options.sharding.stage,
        .gather_bucket = options.sharding.gather_bucket,
        .reduce_bucket = options.sharding.reduce_bucket,
        .reduced_once = setup_.reduced_once,
        .optimizer = options.offload.optimizer,
        .parameters = options.offload.parameters,
        .activations = options.offload.activations,
        .update = options.offload.update,
        .gradients = GradientTier(options),
        .capacity = setup_.capacity()};
    if (options.recompute) {
      constraints.recompute =
          options.recompute == EngineOptions::Recompute::kFull;
    }
    const auto forward =
        [this, mesh = target.mesh()](int64_t samples) -> absl::StatusOr<Graph> {
      SW_ASSIGN_OR_RETURN(MeshTracer::Part part,
                          mesh_tracer_.OnMesh(mesh, samples));
      return std::move(part.graph);
    };
    return {forward,     options.batch.global, options.batch.micro,
            constraints, Context(target),      options.batch.typical};
  }

  absl::StatusOr<CompiledStep> Compile(const Graph& graph,
                                       const PassContext& context,
                                       ProgramKind kind) const {
    const EngineOptions::Compile& options = setup_.options.compile;
    const std::filesystem::path folder = options.dump;
    return CompileStep(
        graph, pipeline_, context,
        {.dump = folder.empty() ? "" : (folder / Name(kind)).string(),
         .poison = options.poison});
  }

  // A program other than the main one follows the main one's decisions. It
  // gives up its overlap if that would make it the larger of the two.
  absl::Status AddProgram(ProgramKind kind, PassContext context,
                          TrainingPlan& plan) const {
    context.optimizer = nullptr;
    context.state = &plan.state;
    SW_ASSIGN_OR_RETURN(Trace trace, tracer_.trace(kind, plan.micro_batch));
    Graph graph = trace.graph;
    SW_RETURN_IF_ERROR(
        Partition(graph, plan.target.mesh(), &plan.split_parameters).status());
    SW_ASSIGN_OR_RETURN(CompiledStep step, Compile(graph, context, kind));
    if (step.program.arena_bytes.device > plan.arena_bytes.device) {
      context.decisions.transfers() = {};
      SW_ASSIGN_OR_RETURN(step, Compile(graph, context, kind));
    }
    if (step.program.arena_bytes.device >
        setup_.budget() - plan.target.reserved_bytes) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "it takes more memory to ", Name(kind), " than to ",
          Name(main_kind()), "; set memory.device to ",
          step.program.arena_bytes.device + plan.target.reserved_bytes));
    }
    for (const Tier tier : kTiers)
      plan.arena_bytes[tier] =
          std::max(plan.arena_bytes[tier], step.program.arena_bytes[tier]);
    plan.programs[kind] = {std::move(trace), std::move(step.program)};
    return absl::OkStatus();
  }

  const Tracer& tracer_;
  const RunSetup& setup_;
  const Pipeline& pipeline_;
  std::unique_ptr<Optimizer> optimizer_;
  MeshTracer mesh_tracer_;
  absl::StatusOr<MeshSearch> search_;
};

absl::StatusOr<TrainingPlan> PlanOrRefuse(const Tracer& tracer,
                                          const RunSetup& setup,
                                          const Pipeline& pipeline) {
  StepPlanner planner(tracer, setup, pipeline);
  SW_ASSIGN_OR_RETURN(const MeshSearch::Choice smallest, planner.Smallest());
  if (planner.Fits()) return planner.Plan();
  const absl::Status refusal =
      Refusal(setup, smallest.plan, smallest.target.reserved_bytes,
              [&](const RunSetup& changed) {
                return StepPlanner(tracer, changed, pipeline).Fits();
              });
  return setup.shortage.empty() ? refusal
                                : WithContext(refusal, setup.shortage);
}

// Takes from `earlier` the mesh and the micro-batch, and then the deferred
// reductions, if each is `auto` and fits.
absl::StatusOr<TrainingPlan> PlanLike(const SumOrder& earlier,
                                      const Tracer& tracer, RunSetup setup,
                                      const Pipeline& pipeline) {
  if (earlier.ranks != setup.machine.target.ranks) {
    return PlanOrRefuse(tracer, setup, pipeline);
  }
  const std::optional<int64_t> micro = setup.options.batch.micro;
  setup.options.batch.micro = micro.value_or(earlier.micro_batch);
  const PinnedDegrees parallel = setup.options.parallel;
  if (!setup.options.sharding.stage &&
      parallel.Or(earlier.degrees) == earlier.degrees)
    setup.options.parallel = PinnedDegrees::All(earlier.degrees);
  StepPlanner planner(tracer, setup, pipeline);
  if (!planner.Fits()) {
    setup.options.parallel = parallel;
    setup.options.batch.micro = micro;
    return PlanOrRefuse(tracer, setup, pipeline);
  }
  SW_ASSIGN_OR_RETURN(TrainingPlan plan, planner.Plan());
  const SumOrder& order = plan.summary.order;
  if ((order.reduced_once == earlier.reduced_once &&
       order.chose_replicas == earlier.chose_replicas) ||
      plan.micro_batch != earlier.micro_batch ||
      order.degrees != earlier.degrees || setup.options.sharding.stage) {
    return plan;
  }
  RunSetup pinned = setup;
  pinned.reduced_once = earlier.reduced_once;
  pinned.keeps_replicas = earlier.chose_replicas;
  StepPlanner again(tracer, pinned, pipeline);
  return again.Fits() ? again.Plan() : std::move(plan);
}

void CompareWithAuto(const Tracer& tracer, RunSetup setup,
                     const Pipeline& pipeline, PlanSummary& pinned) {
  constexpr double kClearly = 1.1;
  const std::optional<int> stage =
      std::exchange(setup.options.sharding.stage, std::nullopt);
  if (!stage || setup.machine.target.ranks == 1 ||
      tracer.programs.front() != ProgramKind::kTrain)
    return;
  const std::optional<Price> price =
      StepPlanner(tracer, setup, pipeline).PriceAt(setup.budget());
  if (!price) return;
  const double gain = pinned.step_seconds / price->seconds;
  if (gain < kClearly) return;
  pinned.notes.push_back(
      absl::StrFormat("sharding.stage=auto is predicted to be %.1fx as fast as "
                      "stage %d, with the same gradients",
                      gain, *stage));
}

std::string Departure(const SumOrder& now, const SumOrder& earlier) {
  const auto from = [](const char* key, int64_t before, int64_t after) {
    return absl::StrCat(key, " was ", before, " and is ", after);
  };
  if (now.ranks != earlier.ranks)
    return from("ranks", earlier.ranks, now.ranks);
  if (now.degrees != earlier.degrees) {
    return absl::StrCat("the mesh was ", ToString(earlier.mesh()), " and is ",
                        ToString(now.mesh()));
  }
  if (now.micro_batch != earlier.micro_batch) {
    return from("batch.micro", earlier.micro_batch, now.micro_batch);
  }
  if (now.threads != earlier.threads) {
    return from("threads", earlier.threads, now.threads);
  }
  if (now.chose_replicas != earlier.chose_replicas)
    return "the sharding stage is not what it was";
  return "the deferred reductions are not what they were";
}

}  // namespace

absl::StatusOr<Pipeline> NamedPipeline(const EngineOptions& options) {
  absl::StatusOr<Pipeline> pipeline =
      FindPipeline(options.compile.pipeline, kNoCallSite);
  SW_RETURN_IF_ERROR(WithContext(pipeline.status(), "compile.pipeline"));
  return pipeline;
}

absl::StatusOr<TrainingPlan> PlanModel(const nn::Model& model,
                                       const RunSetup& setup) {
  SW_RETURN_IF_ERROR(nn::CheckGroups(setup.options.optimizer.groups, model));
  SW_ASSIGN_OR_RETURN(Pipeline pipeline, NamedPipeline(setup.options));
  SW_ASSIGN_OR_RETURN(const Tracer tracer, TracerFor(model, setup.options));
  return PlanTraining(tracer, setup, std::move(pipeline));
}

BudgetProbe ProbeBudgets(const Tracer& tracer, const RunSetup& setup,
                         const Pipeline& pipeline) {
  return std::bind_front(&StepPlanner::PriceAt, std::make_shared<StepPlanner>(
                                                    tracer, setup, pipeline));
}

absl::StatusOr<TrainingPlan> PlanTraining(const Tracer& tracer,
                                          const RunSetup& setup,
                                          Pipeline pipeline) {
  SW_RETURN_IF_ERROR(WithContext(
      pipeline.Disable(setup.options.compile.disable), "compile.disable"));
  SW_RETURN_IF_ERROR(MuonMatrices(tracer, setup.options).status());
  const std::optional<SumOrder>& earlier = setup.options.earlier;
  SW_ASSIGN_OR_RETURN(TrainingPlan plan,
                      earlier ? PlanLike(*earlier, tracer, setup, pipeline)
                              : PlanOrRefuse(tracer, setup, pipeline));
  if (setup.options.sharding.compare_with_auto)
    CompareWithAuto(tracer, setup, pipeline, plan.summary);
  if (earlier && plan.summary.order != *earlier) {
    plan.summary.notes.push_back(
        absl::StrCat(Departure(plan.summary.order, *earlier),
                     ", so sums round differently than in an unbroken run"));
  }
  return plan;
}

}  // namespace shardwright
