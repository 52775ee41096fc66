#include "shardwright/engine/planner.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/engine/kept_gradients.h"
#include "shardwright/engine/refusal.h"
#include "shardwright/engine/report.h"
#include "shardwright/passes/compiler.h"
#include "shardwright/planner/search.h"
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

std::unique_ptr<Optimizer> OptimizerOf(const EngineOptions& options) {
  std::unique_ptr<Optimizer> optimizer = nn::MakeOptimizer(options.optimizer);
  if (options.keep_gradients) return KeepingGradients(std::move(optimizer));
  return optimizer;
}

// One setting's search. It owns the optimizer that the passes refer to.
class Planner {
 public:
  Planner(const Tracer& tracer, const Setting& setting,
          const Pipeline& pipeline)
      : tracer_(tracer),
        setting_(setting),
        pipeline_(pipeline),
        optimizer_(OptimizerOf(setting.options)),
        search_(MakeProblem(), pipeline) {}

  absl::StatusOr<Search::Choice> Smallest() { return search_.Smallest(); }

  // The largest arena that the budget allows.
  int64_t room() const {
    return setting_.budget() - setting_.machine.target.reserved_bytes;
  }

  bool Fits() { return Fits(room()); }

  std::optional<Price> PriceAt(int64_t budget) {
    const int64_t reserved = setting_.machine.target.reserved_bytes;
    if (!Fits(budget - reserved)) return std::nullopt;
    const absl::StatusOr<Search::Choice> choice =
        search_.Fastest(budget - reserved);
    if (!choice.ok()) return std::nullopt;
    return Price{choice->trial.bytes.device + reserved, choice->trial.seconds};
  }

  absl::StatusOr<TrainingPlan> Plan() {
    SW_ASSIGN_OR_RETURN(const Search::Choice smallest, Smallest());
    SW_ASSIGN_OR_RETURN(const Search::Choice choice, search_.Fastest(room()));
    TrainingPlan plan{.target = setting_.machine.target,
                      .micro_batch = choice.micro_batch,
                      .decisions = choice.trial.decisions};
    SW_ASSIGN_OR_RETURN(plan.training_trace,
                        tracer_({choice.micro_batch, setting_.options.trains}));
    SW_ASSIGN_OR_RETURN(plan.evaluation_trace,
                        tracer_({choice.micro_batch, false}));

    PassContext context = Context();
    context.micro_steps = choice.micro_steps;
    context.decisions = plan.decisions;
    SW_ASSIGN_OR_RETURN(CompiledStep step,
                        Compile(plan.training_trace, context, "train"));
    plan.state = step.state;
    SW_ASSIGN_OR_RETURN(
        plan.evaluation,
        CompileEvaluation(plan, context, step.program.arena_bytes.device));
    for (const Tier tier : kTiers) {
      plan.arena_bytes[tier] = std::max(step.program.arena_bytes[tier],
                                        plan.evaluation.arena_bytes[tier]);
    }

    plan.summary = Summarize(plan, step, context);
    plan.summary.options = setting_.options;
    plan.summary.options.earlier.reset();
    plan.summary.options.batch.micro = choice.micro_batch;
    ResolveBudgets(plan.summary);
    plan.summary.machine = setting_.profile.name;
    plan.summary.notes = setting_.notes;
    NoteSurprises(plan.summary);
    plan.summary.min_device_bytes =
        smallest.trial.bytes.device + plan.target.reserved_bytes;
    plan.training = std::move(step.program);
    plan.costs = context.costs;
    plan.scratch = std::move(step.scratch);
    return plan;
  }

 private:
  bool Fits(int64_t arena_bytes) {
    const absl::StatusOr<Search::Choice> smallest = Smallest();
    return smallest.ok() && smallest->trial.bytes.device <= arena_bytes &&
           setting_.backing().Holds(smallest->trial.bytes);
  }

  void NoteSurprises(PlanSummary& summary) const {
    const EngineOptions& options = setting_.options;
    if (summary.disk_bytes > 0 && !setting_.is_described) {
      const absl::Status room =
          CheckDiskSpace(options.memory.disk.path, summary.disk_bytes,
                         setting_.ranks_per_machine());
      if (!room.ok()) summary.notes.emplace_back(room.message());
    }
    if (pipeline_.strategy() == Strategy::kDeepCompile &&
        options.offload.optimizer == Tier::kHost &&
        summary.moved == TierTraffic()) {
      summary.notes.emplace_back(
          "the deepcompile pipeline offloads only the optimizer state that "
          "does not fit, and all of it fits");
    }
  }

  void ResolveBudgets(PlanSummary& summary) const {
    const Backing backing = setting_.backing();
    const bool disk_is_known = backing.disk_bytes != kNoLimit;
    summary.budget = {setting_.budget(), backing.host_bytes,
                      disk_is_known ? backing.disk_bytes : -1};
    EngineOptions::Memory& memory = summary.options.memory;
    memory.device = summary.budget.device;
    memory.host = summary.budget.host;
    if (summary.budget.disk > 0) memory.disk.size = summary.budget.disk;
  }

  PassContext Context() const {
    const EngineOptions& options = setting_.options;
    return {.target = setting_.machine.target,
            .compute = options.precision.compute.value_or(DType::kF32),
            .reduce = options.precision.reduce,
            .costs = CostModel(setting_.profile, setting_.machine.target,
                               {options.throttle.link, options.throttle.host,
                                options.throttle.disk}),
            .optimizer = options.trains ? optimizer_.get() : nullptr,
            .clip_norm = options.optimizer.clip_norm};
  }

  Search::Problem MakeProblem() const {
    const EngineOptions& options = setting_.options;
    Constraints constraints{.stage = options.sharding.stage,
                            .gather_bucket = options.sharding.gather_bucket,
                            .reduce_bucket = options.sharding.reduce_bucket,
                            .reduced_once = setting_.reduced_once,
                            .optimizer = options.offload.optimizer,
                            .parameters = options.offload.parameters,
                            .activations = options.offload.activations,
                            .update = options.offload.update,
                            .gradients = GradientTier(options),
                            .backing = setting_.backing()};
    if (options.recompute) {
      constraints.recompute =
          options.recompute == EngineOptions::Recompute::kFull;
    }
    const auto forward = [this](int64_t samples) -> absl::StatusOr<Graph> {
      SW_ASSIGN_OR_RETURN(Trace trace,
                          tracer_({samples, setting_.options.trains}));
      return std::move(trace.graph);
    };
    return {forward,   options.batch.global, options.batch.micro, constraints,
            Context(), options.batch.typical};
  }

  absl::StatusOr<CompiledStep> Compile(const Trace& trace,
                                       const PassContext& context,
                                       std::string_view name) const {
    const EngineOptions::Compile& options = setting_.options.compile;
    const std::filesystem::path folder = options.dump;
    return CompileStep(trace.graph, pipeline_, context,
                       {.dump = folder.empty() ? "" : (folder / name).string(),
                        .poison = options.poison});
  }

  // Evaluation follows the training step's decisions, and gives up its overlap
  // if that is what would make it the larger of the two.
  absl::StatusOr<Program> CompileEvaluation(const TrainingPlan& plan,
                                            PassContext context,
                                            int64_t training_bytes) const {
    context.optimizer = nullptr;
    context.state = &plan.state;
    SW_ASSIGN_OR_RETURN(CompiledStep step,
                        Compile(plan.evaluation_trace, context, "evaluate"));
    if (step.program.arena_bytes.device > training_bytes) {
      context.decisions.transfers() = {};
      SW_ASSIGN_OR_RETURN(step,
                          Compile(plan.evaluation_trace, context, "evaluate"));
    }
    if (step.program.arena_bytes.device > room()) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "evaluation needs more memory than training; set memory.device to ",
          step.program.arena_bytes.device + plan.target.reserved_bytes));
    }
    return std::move(step.program);
  }

  const Tracer& tracer_;
  const Setting& setting_;
  const Pipeline& pipeline_;
  std::unique_ptr<Optimizer> optimizer_;
  Search search_;
};

absl::StatusOr<TrainingPlan> PlanOrRefuse(const Tracer& tracer,
                                          const Setting& setting,
                                          const Pipeline& pipeline) {
  Planner planner(tracer, setting, pipeline);
  SW_ASSIGN_OR_RETURN(const Search::Choice smallest, planner.Smallest());
  if (planner.Fits()) return planner.Plan();
  const absl::Status refusal =
      Refusal(setting, smallest.trial, [&](const Setting& changed) {
        return Planner(tracer, changed, pipeline).Fits();
      });
  return setting.shortage.empty() ? refusal
                                  : WithContext(refusal, setting.shortage);
}

// Takes from `earlier` the micro-batch, and then the deferred reductions, if
// each is `auto` and fits.
absl::StatusOr<TrainingPlan> PlanLike(const SumOrder& earlier,
                                      const Tracer& tracer, Setting setting,
                                      const Pipeline& pipeline) {
  if (earlier.ranks != setting.machine.target.ranks) {
    return PlanOrRefuse(tracer, setting, pipeline);
  }
  const std::optional<int64_t> micro = setting.options.batch.micro;
  setting.options.batch.micro = micro.value_or(earlier.micro_batch);
  Planner planner(tracer, setting, pipeline);
  if (!planner.Fits()) {
    setting.options.batch.micro = micro;
    return PlanOrRefuse(tracer, setting, pipeline);
  }
  SW_ASSIGN_OR_RETURN(TrainingPlan plan, planner.Plan());
  if (plan.summary.order.reduced_once == earlier.reduced_once ||
      plan.micro_batch != earlier.micro_batch ||
      setting.options.sharding.stage) {
    return plan;
  }
  Setting pinned = setting;
  pinned.reduced_once = earlier.reduced_once;
  Planner again(tracer, pinned, pipeline);
  return again.Fits() ? again.Plan() : std::move(plan);
}

void CompareWithAuto(const Tracer& tracer, Setting setting,
                     const Pipeline& pipeline, PlanSummary& pinned) {
  constexpr double kClearly = 1.1;
  const std::optional<int> stage =
      std::exchange(setting.options.sharding.stage, std::nullopt);
  if (!stage || setting.machine.target.ranks == 1 || !setting.options.trains)
    return;
  const std::optional<Price> price =
      Planner(tracer, setting, pipeline).PriceAt(setting.budget());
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
  if (now.micro_batch != earlier.micro_batch) {
    return from("batch.micro", earlier.micro_batch, now.micro_batch);
  }
  if (now.threads != earlier.threads) {
    return from("threads", earlier.threads, now.threads);
  }
  return "the deferred reductions are not what they were";
}

}  // namespace

Tracer TracerOf(const nn::Model& model) {
  return [&model](GraphBuilder::Options options) {
    return TraceModel(model, options);
  };
}

absl::StatusOr<Pipeline> NamedPipeline(const EngineOptions& options) {
  absl::StatusOr<Pipeline> pipeline =
      FindPipeline(options.compile.pipeline, kNoCallSite);
  SW_RETURN_IF_ERROR(WithContext(pipeline.status(), "compile.pipeline"));
  return pipeline;
}

absl::StatusOr<TrainingPlan> PlanModel(const nn::Model& model,
                                       const Setting& setting) {
  SW_RETURN_IF_ERROR(nn::CheckGroups(setting.options.optimizer.groups, model));
  SW_ASSIGN_OR_RETURN(Pipeline pipeline, NamedPipeline(setting.options));
  return PlanTraining(TracerOf(model), setting, std::move(pipeline));
}

BudgetProbe ProbeBudgets(const Tracer& tracer, const Setting& setting,
                         const Pipeline& pipeline) {
  return std::bind_front(&Planner::PriceAt,
                         std::make_shared<Planner>(tracer, setting, pipeline));
}

absl::StatusOr<TrainingPlan> PlanTraining(const Tracer& tracer,
                                          const Setting& setting,
                                          Pipeline pipeline) {
  SW_RETURN_IF_ERROR(WithContext(
      pipeline.Disable(setting.options.compile.disable), "compile.disable"));
  const std::optional<SumOrder>& earlier = setting.options.earlier;
  SW_ASSIGN_OR_RETURN(TrainingPlan plan,
                      earlier ? PlanLike(*earlier, tracer, setting, pipeline)
                              : PlanOrRefuse(tracer, setting, pipeline));
  if (setting.options.sharding.compare_with_auto)
    CompareWithAuto(tracer, setting, pipeline, plan.summary);
  if (earlier && plan.summary.order != *earlier) {
    plan.summary.notes.push_back(
        absl::StrCat(Departure(plan.summary.order, *earlier),
                     ", so sums round differently than in an unbroken run"));
  }
  return plan;
}

}  // namespace shardwright
