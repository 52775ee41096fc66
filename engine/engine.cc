#include "shardwright/engine/engine.h"

#include <malloc.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/comm/job.h"
#include "shardwright/engine/agreement.h"
#include "shardwright/engine/feed.h"
#include "shardwright/engine/join.h"
#include "shardwright/engine/local_ranks.h"
#include "shardwright/engine/quantized_weights.h"
#include "shardwright/engine/report.h"
#include "shardwright/engine/training_plan.h"
#include "shardwright/engine/weights.h"
#include "shardwright/passes/pass.h"

namespace shardwright {
namespace {

using enum ProgramKind;

absl::StatusOr<RunSetup> JoinAndResolve(const EngineOptions& options) {
  SW_ASSIGN_OR_RETURN(LaunchedJob* const job, JoinLaunch(options));
  if (job == nullptr) return Resolve(options, /*to_run=*/true);
  return Resolve(options, *job);
}

// Every process gets the same plan, or the same refusal.
absl::StatusOr<TrainingPlan> PlanTogether(const Tracer& tracer,
                                          const RunSetup& setup,
                                          const Pipeline& pipeline) {
  absl::StatusOr<TrainingPlan> plan = PlanTraining(tracer, setup, pipeline);
  SW_RETURN_IF_ERROR(setup.job().Agree("planning", plan.status()));
  SW_RETURN_IF_ERROR(ComparePlans(setup.job(), *plan));
  return plan;
}

}  // namespace

class Engine::Impl {
 public:
  explicit Impl(RunSetup setup) : setup_(std::move(setup)), ranks_(setup_) {}

  absl::Status Start(const Tracer& tracer, const Pipeline& pipeline,
                     const WeightSource& source) {
    // Connecting takes memory, so it comes before the plan.
    SW_RETURN_IF_ERROR(ranks_.Open());
    SW_RETURN_IF_ERROR(FitToFreeMemory(setup_));
    SW_ASSIGN_OR_RETURN(plan_, PlanTogether(tracer, setup_, pipeline));
    if (IsLasting(source)) lasting_source_ = source;
    SW_RETURN_IF_ERROR(Load([&](const RankResources& rank) {
      return weights_.Initialize(rank, source);
    }));
    return job().Agree("quantising weights",
                       weights_.Quantize(ranks_.resources(), source));
  }

  absl::Status SetPipeline(const Pipeline& pipeline) {
    SW_RETURN_IF_ERROR(failure_);
    RunSetup setup = setup_;
    setup.options = plan_.summary.options;
    // The disabled passes were named for the old pipeline.
    setup.options.compile.disable.clear();
    Tracer recall{.trace = [&](ProgramKind kind,
                               int64_t samples) -> absl::StatusOr<Trace> {
      if (samples != plan_.micro_batch)
        return Invalid("the micro-batch is fixed");
      return TraceOf(kind);
    }};
    for (const auto& [kind, compiled] : plan_.programs)
      recall.programs.push_back(kind);
    SW_ASSIGN_OR_RETURN(TrainingPlan other,
                        PlanTogether(recall, setup, pipeline));
    SW_ASSIGN_OR_RETURN(const Weights::Snapshot snapshot,
                        weights_.Save(job(), ranks_.resources()));
    gradient_scale_.reset();
    const auto swap = [&] {
      ranks_.Unload();
      std::swap(plan_, other);
      return Load([&](const RankResources& rank) {
        return weights_.Restore(rank, Weights::SourceOf(snapshot));
      });
    };
    const absl::Status status = swap();
    if (!status.ok()) failure_ = swap();
    return status;
  }

  absl::StatusOr<StepResult> Step(const Batch& batch, Timeline* timeline) {
    const EngineOptions& options = plan_.summary.options;
    SW_RETURN_IF_ERROR(Require(kTrain));
    SW_RETURN_IF_ERROR(CheckProgress());
    SW_ASSIGN_OR_RETURN(const BatchSize size,
                        CheckBatch(plan_.main().trace.batch, batch));
    if (size.samples > options.batch.global) {
      return Invalid("the batch has ", size.samples,
                     " samples, and batch.global is ", options.batch.global);
    }
    StepResult result{
        .step = counts_.steps + 1,
        .lr = rate_.value_or(options.schedule.Rate(
            options.optimizer.lr, counts_.updates + 1, options.steps)),
        .targets = size.targets,
        .flops = plan_.summary.sample_flops * static_cast<double>(size.samples),
        .loss_scale = LossScale()};
    const double scale = result.loss_scale.value_or(1);
    ranks_.PutScalar(kRateInput, result.lr);
    ranks_.PutScalar(kUpdateCountInput,
                     static_cast<double>(counts_.updates + 1));
    ranks_.PutScalar(kUnscaleInput, 1 / scale);
    const float weight =
        size.targets == 0
            ? 0
            : static_cast<float>(scale) / static_cast<float>(size.targets);
    const BatchAssignment assignment = Assign(kTrain, 0, size.samples, weight);
    const Traffic& traffic = ranks_.traffic();
    const Traffic before = traffic;
    SW_RETURN_IF_ERROR(timeline == nullptr
                           ? Run(kTrain, batch, assignment)
                           : Time(batch, assignment, *timeline));
    gradient_scale_ = scale;

    result.loss =
        static_cast<float>(ranks_.GetScalar(kTrain, kLossOutput) / scale);
    result.grad_norm = ranks_.GetScalar(kTrain, kGradNormOutput);
    for (const std::string& name : plan_.main().trace.reports) {
      result.metrics[name] =
          ranks_.GetScalar(kTrain, absl::StrCat(kReportPrefix, name)) / scale;
    }
    result.skipped = !std::isfinite(result.grad_norm);
    result.gathered_bytes = traffic.gathered_bytes - before.gathered_bytes;
    result.reduced_bytes = traffic.reduced_bytes - before.reduced_bytes;
    result.exchanged_bytes = traffic.exchanged_bytes - before.exchanged_bytes;
    for (const auto& [group, bytes] : traffic.by_group) {
      const auto earlier = before.by_group.find(group);
      const int64_t added =
          bytes - (earlier == before.by_group.end() ? 0 : earlier->second);
      if (added > 0) result.axis_bytes[Name(group)] = added;
    }
    result.moved = ranks_.moved();
    Count(result.skipped);
    if (result.loss_scale && !CheckProgress().ok()) {
      SW_RETURN_IF_ERROR(FindOverflow(batch, assignment));
    }
    return result;
  }

  absl::Status CheckProgress() const {
    const bool stalled = counts_.skipped_in_a_row >= kMaxSkippedSteps &&
                         !precision().has_dynamic_scale();
    if (!stalled && !scale_collapsed_) return absl::OkStatus();
    const std::string what =
        stalled ? absl::StrCat("the gradient was not finite in steps ",
                               counts_.steps - counts_.skipped_in_a_row + 1,
                               " to ", counts_.steps,
                               ", so none of them changed the weights")
                : absl::StrCat("step ", counts_.steps,
                               " overflowed at the least loss scale, ",
                               precision().loss_scale.min);
    return absl::AbortedError(absl::StrCat(
        what, overflow_.empty() ? "" : "; the first tensor to overflow is ",
        overflow_, "; try ",
        precision().compute == DType::kF16 ? "precision.compute=bf16 or " : "",
        "a lower optimizer.lr, and check the data and the initial weights"));
  }

  // For kEvaluate and kPredict, which take any number of samples.
  absl::StatusOr<Evaluation> Infer(ProgramKind kind, const Batch& batch) {
    SW_RETURN_IF_ERROR(Require(kind));
    const Trace& trace = TraceOf(kind);
    SW_ASSIGN_OR_RETURN(const BatchSize size, CheckBatch(trace.batch, batch));
    const int64_t per_run = plan_.summary.micro_steps * plan_.micro_batch *
                            plan_.target.mesh().batches();
    Evaluation result{.targets = size.targets};
    for (int64_t begin = 0; begin < size.samples; begin += per_run) {
      const BatchAssignment assignment =
          Assign(kind, begin, std::min(begin + per_run, size.samples), 1);
      SW_RETURN_IF_ERROR(Run(kind, batch, assignment));
      for (const std::string& name : trace.outputs) {
        SW_ASSIGN_OR_RETURN(
            const std::vector<float> part,
            ranks_.Collect(kind, absl::StrCat(kOutputPrefix, name),
                           assignment));
        std::ranges::copy(part, std::back_inserter(result.outputs[name]));
      }
      if (kind == kPredict) continue;
      result.loss += ranks_.GetScalar(kEvaluate, kLossOutput);
      for (const std::string& name : trace.reports) {
        const std::vector<float> part =
            ranks_.Get(kEvaluate, absl::StrCat(kReportPrefix, name));
        std::vector<float>& sum = result.reports[name];
        sum.resize(part.size());
        std::ranges::transform(sum, part, sum.begin(), std::plus());
      }
    }
    result.loss =
        size.targets == 0 ? 0 : result.loss / static_cast<double>(size.targets);
    return result;
  }

  absl::Status Read(std::string_view name, int64_t offset,
                    std::span<float> values) const {
    SW_RETURN_IF_ERROR(failure_);
    return weights_.Read(job(), ranks_.resources(), name, offset, values);
  }

  absl::Status Write(std::string_view name, std::span<const float> values) {
    SW_RETURN_IF_ERROR(failure_);
    SW_ASSIGN_OR_RETURN(const int64_t size, weights_.Size(name));
    if (std::ssize(values) != size) {
      return Invalid("cannot write ", values.size(), " elements to '", name,
                     "', which has ", size);
    }
    SW_ASSIGN_OR_RETURN(const std::vector<float> words,
                        weights_.Pack(name, values));
    if (!words.empty()) values = words;
    failure_ = ranks_.Write([&](const RankResources& rank) {
      return weights_.Write(rank, name, values);
    });
    return failure_;
  }

  absl::StatusOr<std::vector<float>> ReadGradient(std::string_view name) const {
    SW_RETURN_IF_ERROR(failure_);
    if (!plan_.summary.options.keep_gradients) {
      return Invalid(
          "this engine keeps no gradients; set EngineOptions::keep_gradients "
          "before Compile");
    }
    if (!gradient_scale_) {
      return Invalid(
          "there is no gradient yet, as no step has followed Compile, "
          "SetPipeline or loading");
    }
    SW_ASSIGN_OR_RETURN(std::vector<float> values,
                        weights_.ReadGradient(job(), ranks_.resources(), name));
    for (float& value : values)
      value = static_cast<float>(value / *gradient_scale_);
    return values;
  }

  absl::Status SetRate(std::optional<double> rate) {
    if (rate && (std::isnan(*rate) || *rate < 0 ||
                 *rate > std::numeric_limits<float>::max())) {
      return Invalid("the rate is ", *rate,
                     ", and must be finite and at least 0");
    }
    rate_ = rate;
    return absl::OkStatus();
  }

  absl::Status ReadState(int rank, std::string_view name, std::string_view slot,
                         int64_t offset, std::span<float> values) const {
    SW_RETURN_IF_ERROR(failure_);
    const RankResources* resources = ranks_.Find(rank);
    if (resources == nullptr) return Invalid("this process has no rank ", rank);
    return weights_.ReadRun(*resources, name, slot, offset, values);
  }

  absl::Status WriteState(const StateSource& source, const StepCounts& counts,
                          const std::set<std::string>& kept) {
    SW_RETURN_IF_ERROR(failure_);
    counts_ = counts;
    // Skips that were lowering a scale say nothing of a run without one.
    if (counts.loss_scale && !precision().has_dynamic_scale()) {
      counts_.skipped_in_a_row = 0;
    }
    scale_collapsed_ = false;
    overflow_.clear();
    gradient_scale_.reset();
    failure_ = ranks_.Write([&](const RankResources& rank) {
      return weights_.Restore(rank, source, kept);
    });
    return failure_;
  }

  std::optional<double> PeakFlops() const {
    return FindPlatform(plan_.target.device)
        ->PeakFlops(plan_.target, precision().compute.value_or(DType::kF32),
                    setup_.placement ? &*setup_.placement : nullptr);
  }

  bool is_whole() const { return failure_.ok(); }
  Job& job() const { return setup_.job(); }
  const StepCounts& counts() const { return counts_; }
  const TrainingPlan& plan() const { return plan_; }
  const Weights& weights() const { return weights_; }

 private:
  const Trace& TraceOf(ProgramKind kind) const {
    return plan_.programs.at(kind).trace;
  }

  absl::Status Require(ProgramKind kind) const {
    if (plan_.programs.contains(kind)) return absl::OkStatus();
    if (kind == kPredict)
      return Invalid(
          "the model has nothing to predict, as it declares no Inputs::Output");
    if (!plan_.programs.contains(kEvaluate))
      return Invalid("this engine only predicts, as its model has no loss");
    return Invalid(
        "this engine only evaluates, as EngineOptions::trains is false");
  }

  // Allocates and binds for `plan_`, and has `fill` write each rank's state.
  absl::Status Load(
      const std::function<absl::Status(const RankResources&)>& fill) {
    // What the search has freed would otherwise stay resident beside the
    // arenas.
    malloc_trim(0);
    SW_ASSIGN_OR_RETURN(
        weights_, Weights::Locate(plan_, job().process(), lasting_source_));
    SW_RETURN_IF_ERROR(ranks_.Load(plan_));
    return ranks_.Write(fill);
  }

  const EngineOptions::Precision& precision() const {
    return plan_.summary.options.precision;
  }

  // A checkpoint may come from a run with another precision or minimum.
  nn::LossScale::State DynamicScale() const {
    const nn::LossScale& rule = precision().loss_scale;
    nn::LossScale::State state = counts_.loss_scale.value_or(rule.Start());
    state.scale = std::max(state.scale, rule.min);
    return state;
  }

  std::optional<double> LossScale() const {
    if (precision().compute != DType::kF16) return std::nullopt;
    return precision().loss_scale.fixed.value_or(DynamicScale().scale);
  }

  void Count(bool skipped) {
    ++counts_.steps;
    if (!skipped) ++counts_.updates;
    counts_.skipped_in_a_row = skipped ? counts_.skipped_in_a_row + 1 : 0;
    if (!precision().has_dynamic_scale()) {
      counts_.loss_scale.reset();
    } else if (const auto next =
                   precision().loss_scale.After(DynamicScale(), skipped)) {
      counts_.loss_scale = next;
    } else {
      scale_collapsed_ = true;
    }
  }

  // Repeats a step that was skipped. The NaN makes sure that it is again.
  absl::Status FindOverflow(const Batch& batch,
                            const BatchAssignment& assignment) {
    ranks_.PutScalar(kUnscaleInput, NAN);
    const absl::StatusOr<std::string> found =
        ranks_.FindOverflow(plan_.main().trace.batch, batch, assignment);
    overflow_ = found.value_or("");
    if (overflow_.empty()) overflow_ = "the norm of the scaled gradients";
    failure_ = found.status();
    return failure_;
  }

  // Divides samples `begin` to `end` among the ranks and the micro-steps.
  BatchAssignment Assign(ProgramKind kind, int64_t begin, int64_t end,
                         float sample_weight) const {
    const Program& program = plan_.programs.at(kind).program;
    const Mesh mesh = plan_.target.mesh();
    return {.begin = begin,
            .end = end,
            .micro_batch = plan_.micro_batch,
            .micro_steps = std::max(
                program.min_micro_steps(),
                CeilDiv(end - begin, plan_.micro_batch * mesh.batches())),
            .mesh = mesh,
            .sample_weight = sample_weight,
            .seed = plan_.summary.options.seed,
            .step = counts_.steps,
            .update = counts_.updates + 1};
  }

  // A failure is final, since it may leave the state half updated.
  absl::Status Run(ProgramKind kind, const Batch& batch,
                   const BatchAssignment& assignment) {
    SW_RETURN_IF_ERROR(failure_);
    failure_ = ranks_.Run(kind, TraceOf(kind).batch, batch, assignment);
    return failure_;
  }

  absl::Status Time(const Batch& batch, const BatchAssignment& assignment,
                    Timeline& timeline) {
    SW_RETURN_IF_ERROR(failure_);
    auto spans = ranks_.Time(plan_.main().program, plan_.main().trace.batch,
                             batch, assignment);
    failure_ = spans.status();
    if (spans.ok()) timeline = {TimelineOps(plan_), *std::move(spans)};
    return failure_;
  }

  RunSetup setup_;
  TrainingPlan plan_;
  WeightSource lasting_source_;  // Null unless Compile was given one.
  Weights weights_;
  LocalRanks ranks_;

  StepCounts counts_;
  std::optional<double> rate_;
  // The loss scale in the kept gradients. Empty until a step has left some.
  std::optional<double> gradient_scale_;
  bool scale_collapsed_ = false;
  std::string overflow_;  // The tensor that ended an fp16 run.
  absl::Status failure_;
};

absl::StatusOr<PlanSummary> Engine::Plan(const nn::Model& model,
                                         const EngineOptions& options,
                                         CallSite site) {
  SW_ASSIGN_OR_RETURN(const RunSetup setup,
                      At(site, Resolve(options, /*to_run=*/false)));
  SW_ASSIGN_OR_RETURN(TrainingPlan plan, At(site, PlanModel(model, setup)));
  return std::move(plan.summary);
}

absl::StatusOr<Engine> Engine::Compile(const nn::Model& model,
                                       const EngineOptions& options,
                                       const WeightSource& weights,
                                       CallSite site) {
  SW_ASSIGN_OR_RETURN(const Pipeline pipeline,
                      At(site, NamedPipeline(options)));
  return Compile(model, options, pipeline, weights, site);
}

absl::StatusOr<Engine> Engine::Compile(const nn::Model& model,
                                       const EngineOptions& options,
                                       const Pipeline& pipeline,
                                       const WeightSource& weights,
                                       CallSite site) {
  SW_ASSIGN_OR_RETURN(RunSetup setup, At(site, JoinAndResolve(options)));
  SW_RETURN_IF_ERROR(At(site, CheckScheduleFits(options)));
  SW_RETURN_IF_ERROR(
      At(site, nn::CheckGroups(options.optimizer.groups, model)));
  SW_ASSIGN_OR_RETURN(const Tracer tracer, At(site, TracerFor(model, options)));
  auto impl = std::make_unique<Impl>(std::move(setup));
  SW_RETURN_IF_ERROR(
      At(site,
         impl->Start(
             tracer, pipeline,
             weights ? weights : Lasting(RandomWeights(model, options.seed)))));
  return Engine(std::move(impl));
}

Engine::Engine(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Engine::Engine(Engine&& other) noexcept = default;
Engine& Engine::operator=(Engine&& other) noexcept = default;
Engine::~Engine() = default;

absl::StatusOr<StepResult> Engine::Step(const Batch& batch, CallSite site) {
  return At(site, impl_->Step(batch, nullptr));
}

absl::StatusOr<StepResult> Engine::Step(const Batch& batch, Timeline& timeline,
                                        CallSite site) {
  return At(site, impl_->Step(batch, &timeline));
}

absl::Status Engine::SetRate(std::optional<double> rate, CallSite site) {
  return At(site, impl_->SetRate(rate));
}

absl::Status Engine::SetPipeline(const Pipeline& pipeline, CallSite site) {
  return At(site, impl_->SetPipeline(pipeline));
}

absl::Status Engine::CheckProgress() const { return impl_->CheckProgress(); }

bool Engine::is_whole() const { return impl_->is_whole(); }

absl::StatusOr<Evaluation> Engine::Evaluate(const Batch& batch, CallSite site) {
  return At(site, impl_->Infer(kEvaluate, batch));
}

absl::StatusOr<Outputs> Engine::Predict(const Batch& batch, CallSite site) {
  SW_ASSIGN_OR_RETURN(Evaluation result,
                      At(site, impl_->Infer(kPredict, batch)));
  return std::move(result.outputs);
}

absl::StatusOr<std::vector<float>> Engine::ReadParameter(std::string_view name,
                                                         CallSite site) {
  SW_ASSIGN_OR_RETURN(const int64_t size,
                      At(site, impl_->weights().Size(name)));
  std::vector<float> values(size);
  SW_RETURN_IF_ERROR(impl_->Read(name, 0, values));
  return values;
}

absl::Status Engine::ReadParameter(std::string_view name, int64_t offset,
                                   std::span<float> values, CallSite site) {
  return At(site, impl_->Read(name, offset, values));
}

absl::Status Engine::WriteParameter(std::string_view name,
                                    std::span<const float> values,
                                    CallSite site) {
  return At(site, impl_->Write(name, values));
}

absl::StatusOr<std::vector<float>> Engine::ReadGradient(std::string_view name,
                                                        CallSite site) {
  return At(site, impl_->ReadGradient(name));
}

const StepCounts& Engine::counts() const { return impl_->counts(); }

std::vector<ParameterState> Engine::DescribeState() const {
  return impl_->weights().Describe();
}

PartsByName Engine::DescribeParts() const {
  return impl_->weights().DescribeParts();
}

DType Engine::StateType(std::string_view name, std::string_view slot) const {
  return impl_->weights().TypeOf(name, slot);
}

absl::Status Engine::ReadState(int rank, std::string_view name,
                               std::string_view slot, int64_t offset,
                               std::span<float> values) const {
  return impl_->ReadState(rank, name, slot, offset, values);
}

absl::Status Engine::WriteState(const StateSource& source,
                                const StepCounts& counts,
                                const std::set<std::string>& kept) {
  return impl_->WriteState(source, counts, kept);
}

std::optional<double> Engine::PeakFlops() const { return impl_->PeakFlops(); }

Job& Engine::job() const { return impl_->job(); }

const EngineOptions& Engine::options() const {
  return impl_->plan().summary.options;
}
const PlanSummary& Engine::plan() const { return impl_->plan().summary; }

}  // namespace shardwright
