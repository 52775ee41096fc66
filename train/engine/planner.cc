#include "shardwright/train/engine/planner.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/passes/compiler.h"
#include "shardwright/passes/plan/search.h"
#include "shardwright/train/engine/report.h"

namespace shardwright {
namespace {

// One setting's search. It owns the optimizer that the passes refer to.
class Planner {
 public:
  Planner(const Tracer& tracer, const Setting& setting,
          const Pipeline& pipeline)
      : tracer_(tracer),
        setting_(setting),
        pipeline_(pipeline),
        optimizer_(nn::MakeOptimizer(setting.options.optimizer)),
        search_(MakeProblem(), pipeline) {}

  absl::StatusOr<Search::Choice> Smallest() { return search_.Smallest(); }

  // The largest arena that the budget allows.
  int64_t room() const {
    return setting_.budget() - setting_.machine.target.reserved_bytes;
  }

  bool Fits() {
    const absl::StatusOr<Search::Choice> smallest = Smallest();
    return smallest.ok() && smallest->trial.arena_bytes <= room();
  }

  absl::StatusOr<TrainingPlan> Plan() {
    SW_ASSIGN_OR_RETURN(const Search::Choice smallest, Smallest());
    SW_ASSIGN_OR_RETURN(const Search::Choice choice, search_.Fastest(room()));
    TrainingPlan plan{.target = setting_.machine.target,
                      .micro_batch = choice.micro_batch,
                      .decisions = choice.trial.decisions};
    SW_ASSIGN_OR_RETURN(plan.training_trace,
                        tracer_({choice.micro_batch, true}));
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
        CompileEvaluation(plan, context, step.program.arena_bytes));
    plan.arena_bytes =
        std::max(step.program.arena_bytes, plan.evaluation.arena_bytes);

    plan.summary = Summarize(plan, step, context);
    plan.summary.options = setting_.options;
    plan.summary.options.batch.micro = choice.micro_batch;
    plan.summary.options.memory.device = setting_.budget();
    plan.summary.machine = setting_.profile.name;
    plan.summary.notes = setting_.notes;
    plan.summary.min_device_bytes =
        smallest.trial.arena_bytes + plan.target.reserved_bytes;
    plan.training = std::move(step.program);
    return plan;
  }

 private:
  PassContext Context() const {
    const EngineOptions& options = setting_.options;
    return {.target = setting_.machine.target,
            .compute = options.precision.compute.value_or(DType::kF32),
            .costs = CostModel(setting_.profile, setting_.machine.target,
                               options.throttle.link),
            .optimizer = optimizer_.get(),
            .clip_norm = options.optimizer.clip_norm};
  }

  Search::Problem MakeProblem() const {
    const EngineOptions& options = setting_.options;
    Constraints constraints{.stage = options.sharding.stage,
                            .gather_bucket = options.sharding.gather_bucket,
                            .reduce_bucket = options.sharding.reduce_bucket};
    if (options.recompute) {
      constraints.recompute =
          options.recompute == EngineOptions::Recompute::kFull;
    }
    const auto forward = [this](int64_t samples) -> absl::StatusOr<Graph> {
      SW_ASSIGN_OR_RETURN(Trace trace, tracer_({samples, true}));
      return std::move(trace.graph);
    };
    return {forward, options.batch.global, options.batch.micro, constraints,
            Context()};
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
    if (step.program.arena_bytes > training_bytes) {
      context.decisions.transfers() = {};
      SW_ASSIGN_OR_RETURN(step,
                          Compile(plan.evaluation_trace, context, "evaluate"));
    }
    if (step.program.arena_bytes > room()) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "evaluation needs more memory than training; set memory.device to ",
          step.program.arena_bytes + plan.target.reserved_bytes));
    }
    return std::move(step.program);
  }

  const Tracer& tracer_;
  const Setting& setting_;
  const Pipeline& pipeline_;
  std::unique_ptr<Optimizer> optimizer_;
  Search search_;
};

struct Change {
  std::string text;
  std::function<void(Setting&)> make;
};

// The pinned options that could be costing memory.
std::vector<Change> Relaxations(const EngineOptions& options) {
  std::vector<Change> changes;
  if (options.batch.micro.value_or(1) > 1) {
    changes.push_back(
        {"batch.micro=auto", [](Setting& s) { s.options.batch.micro = {}; }});
  }
  if (options.recompute) {
    changes.push_back(
        {"recompute=auto", [](Setting& s) { s.options.recompute = {}; }});
  }
  if (options.sharding.stage.value_or(3) < 3) {
    changes.push_back({"sharding.stage=auto",
                       [](Setting& s) { s.options.sharding.stage = {}; }});
  }
  if (options.sharding.gather_bucket || options.sharding.reduce_bucket) {
    changes.push_back({"buckets of auto size", [](Setting& s) {
                         s.options.sharding = {s.options.sharding.stage};
                       }});
  }
  return changes;
}

// Changes that have been tried, and do make the smallest plan fit.
std::vector<std::string> Remedies(const Tracer& tracer, const Setting& setting,
                                  const Pipeline& pipeline, int64_t needed) {
  const auto fits = [&](const Setting& changed) {
    return Planner(tracer, changed, pipeline).Fits();
  };
  std::vector<std::string> remedies;
  Setting relaxed = setting;
  std::vector<std::string> all;
  for (const Change& change : Relaxations(setting.options)) {
    Setting changed = setting;
    change.make(changed);
    if (fits(changed)) remedies.push_back(change.text);
    change.make(relaxed);
    all.push_back(change.text);
  }
  if (remedies.empty() && all.size() > 1 && fits(relaxed)) {
    remedies.push_back(absl::StrJoin(all, " and "));
  }
  if (setting.options.precision.compute == DType::kF32) {
    Setting changed = setting;
    changed.options.precision.compute = DType::kBF16;
    if (fits(changed)) remedies.emplace_back("precision.compute=bf16");
  }
  // CPU ranks divide one machine's memory, and GPUs each bring their own.
  const bool on_cpu = setting.machine.target.device == DeviceKind::kCpu;
  for (Setting more = setting; 2 * more.machine.target.ranks <= kMaxRanks;) {
    more.machine.target.ranks *= 2;
    more.machine.target.threads = std::max(1, more.machine.target.threads / 2);
    if (on_cpu) more.machine.capacity_bytes /= 2;
    if (more.budget() < setting.budget()) break;
    if (fits(more)) {
      remedies.push_back(absl::StrCat("ranks=", more.machine.target.ranks,
                                      on_cpu ? "" : ", a GPU each"));
      break;
    }
  }
  if (needed <= setting.machine.capacity_bytes) {
    remedies.push_back(absl::StrCat("memory.device=", needed));
  }
  return remedies;
}

absl::Status Refusal(const Tracer& tracer, const Setting& setting,
                     const Pipeline& pipeline, const Trial& least) {
  const int64_t reserved = setting.machine.target.reserved_bytes;
  const int64_t needed = least.arena_bytes + reserved;
  const std::vector<std::string> remedies =
      Remedies(tracer, setting, pipeline, needed);
  return absl::ResourceExhaustedError(absl::StrCat(
      setting.budget() == setting.machine.capacity_bytes
          ? "this machine's memory allows "
          : "memory.device is ",
      FormatBytes(setting.budget()), " per rank, and the smallest plan needs ",
      FormatBytes(needed), " (", needed, " bytes: weights and optimizer state ",
      FormatBytes(least.state_bytes),
      ", gradients, activations and gathered weights ",
      FormatBytes(least.arena_bytes - least.state_bytes),
      reserved > 0 ? ", reserved for the driver " + FormatBytes(reserved) : "",
      "). ",
      remedies.empty()
          ? "Use a smaller model, or shorter samples"
          : "It fits with " + absl::StrJoin(remedies, ", or with "),
      "."));
}

}  // namespace

absl::StatusOr<TrainingPlan> PlanTraining(const Tracer& tracer,
                                          const Setting& setting,
                                          Pipeline pipeline) {
  SW_RETURN_IF_ERROR(WithContext(
      pipeline.Disable(setting.options.compile.disable), "compile.disable"));
  Planner planner(tracer, setting, pipeline);
  SW_ASSIGN_OR_RETURN(const Search::Choice smallest, planner.Smallest());
  if (!planner.Fits())
    return Refusal(tracer, setting, pipeline, smallest.trial);
  return planner.Plan();
}

}  // namespace shardwright
