#include "shardwright/engine/engine.h"

#include <malloc.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/comm/job.h"
#include "shardwright/engine/agreement.h"
#include "shardwright/engine/feed.h"
#include "shardwright/engine/join.h"
#include "shardwright/engine/local_ranks.h"
#include "shardwright/engine/planner.h"
#include "shardwright/engine/report.h"
#include "shardwright/engine/weights.h"
#include "shardwright/passes/pass.h"

namespace shardwright {
namespace {

using enum LocalRanks::Step;

absl::StatusOr<Setting> JoinAndResolve(const EngineOptions& options) {
  SW_ASSIGN_OR_RETURN(LaunchedJob* const job, JoinLaunch(options));
  if (job == nullptr) return Resolve(options, /*to_run=*/true);
  return Resolve(options, *job);
}

// Every process gets the same plan, or the same refusal.
absl::StatusOr<TrainingPlan> PlanTogether(const Tracer& tracer,
                                          const Setting& setting,
                                          const Pipeline& pipeline) {
  absl::StatusOr<TrainingPlan> plan = PlanTraining(tracer, setting, pipeline);
  SW_RETURN_IF_ERROR(setting.job().Agree("planning", plan.status()));
  SW_RETURN_IF_ERROR(ComparePlans(setting.job(), *plan));
  return plan;
}

}  // namespace

class Engine::Impl {
 public:
  explicit Impl(Setting setting)
      : setting_(std::move(setting)), ranks_(setting_) {}

  absl::Status Start(const Tracer& tracer, const Pipeline& pipeline,
                     const WeightSource& source) {
    // Connecting takes memory, so it comes before the plan.
    SW_RETURN_IF_ERROR(ranks_.Open());
    SW_RETURN_IF_ERROR(FitToFreeMemory(setting_));
    SW_ASSIGN_OR_RETURN(plan_, PlanTogether(tracer, setting_, pipeline));
    return Load([&](const RankResources& rank) {
      return weights_.Initialize(rank, source);
    });
  }

  absl::Status SetPipeline(const Pipeline& pipeline) {
    SW_RETURN_IF_ERROR(failure_);
    Setting setting = setting_;
    setting.options = plan_.summary.options;
    setting.options.compile.disable.clear();  // It named the old one's passes.
    const auto recall =
        [&](GraphBuilder::Options options) -> absl::StatusOr<Trace> {
      if (options.samples != plan_.micro_batch)
        return Invalid("the micro-batch is fixed");
      return options.training ? plan_.training_trace : plan_.evaluation_trace;
    };
    SW_ASSIGN_OR_RETURN(TrainingPlan other,
                        PlanTogether(recall, setting, pipeline));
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
    if (!options.trains) {
      return Invalid(
          "this engine only evaluates, as EngineOptions::trains is false");
    }
    SW_RETURN_IF_ERROR(CheckProgress());
    SW_ASSIGN_OR_RETURN(const BatchSize size,
                        CheckBatch(plan_.training_trace.batch, batch));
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
    const Deal deal = DealOf(kTraining, 0, size.samples, weight);
    const Traffic& traffic = ranks_.traffic();
    const Traffic before = traffic;
    SW_RETURN_IF_ERROR(timeline == nullptr ? Run(kTraining, batch, deal)
                                           : Time(batch, deal, *timeline));
    gradient_scale_ = scale;

    result.loss =
        static_cast<float>(ranks_.GetScalar(kTraining, kLossOutput) / scale);
    result.grad_norm = ranks_.GetScalar(kTraining, kGradNormOutput);
    result.skipped = !std::isfinite(result.grad_norm);
    result.gathered_bytes = traffic.gathered_bytes - before.gathered_bytes;
    result.reduced_bytes = traffic.reduced_bytes - before.reduced_bytes;
    result.moved = ranks_.moved();
    Count(result.skipped);
    if (result.loss_scale && !CheckProgress().ok()) {
      SW_RETURN_IF_ERROR(FindOverflow(batch, deal));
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

  absl::StatusOr<Evaluation> Evaluate(const Batch& batch) {
    SW_ASSIGN_OR_RETURN(const BatchSize size,
                        CheckBatch(plan_.training_trace.batch, batch));
    const int64_t per_run =
        plan_.summary.micro_steps * plan_.micro_batch * plan_.target.ranks;
    Evaluation result{.targets = size.targets};
    for (int64_t begin = 0; begin < size.samples; begin += per_run) {
      const Deal deal = DealOf(kEvaluation, begin,
                               std::min(begin + per_run, size.samples), 1);
      SW_RETURN_IF_ERROR(Run(kEvaluation, batch, deal));
      for (const std::string& name : plan_.evaluation_trace.outputs) {
        SW_ASSIGN_OR_RETURN(
            const std::vector<float> part,
            ranks_.Collect(absl::StrCat(kOutputPrefix, name), deal));
        std::ranges::copy(part, std::back_inserter(result.outputs[name]));
      }
      result.loss += ranks_.GetScalar(kEvaluation, kLossOutput);
      for (const std::string& name : plan_.evaluation_trace.reports) {
        const std::vector<float> part =
            ranks_.Get(kEvaluation, absl::StrCat(kReportPrefix, name));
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

  absl::Status WriteState(const StateSource& source, const StepCounts& counts) {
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
      return weights_.Restore(rank, source);
    });
    return failure_;
  }

  std::optional<double> PeakFlops() const {
    return FindPlatform(plan_.target.device)
        ->PeakFlops(plan_.target, precision().compute.value_or(DType::kF32),
                    setting_.seat ? &*setting_.seat : nullptr);
  }

  bool is_whole() const { return failure_.ok(); }
  Job& job() const { return setting_.job(); }
  const StepCounts& counts() const { return counts_; }
  const TrainingPlan& plan() const { return plan_; }
  const Weights& weights() const { return weights_; }

 private:
  // Allocates and binds for `plan_`, and has `fill` write each rank's state.
  absl::Status Load(
      const std::function<absl::Status(const RankResources&)>& fill) {
    // What the search has freed would otherwise stay resident beside the
    // arenas.
    malloc_trim(0);
    SW_ASSIGN_OR_RETURN(weights_, Weights::Locate(plan_));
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
  absl::Status FindOverflow(const Batch& batch, const Deal& deal) {
    ranks_.PutScalar(kUnscaleInput, NAN);
    const absl::StatusOr<std::string> found =
        ranks_.FindOverflow(plan_.training_trace.batch, batch, deal);
    overflow_ = found.value_or("");
    if (overflow_.empty()) overflow_ = "the norm of the scaled gradients";
    failure_ = found.status();
    return failure_;
  }

  // For samples `begin` to `end`.
  Deal DealOf(LocalRanks::Step step, int64_t begin, int64_t end,
              float sample_weight) const {
    const Program& program =
        step == kTraining ? plan_.training : plan_.evaluation;
    const int ranks = plan_.target.ranks;
    return {.begin = begin,
            .end = end,
            .micro_batch = plan_.micro_batch,
            .micro_steps =
                std::max(program.min_micro_steps(),
                         CeilDiv(end - begin, plan_.micro_batch * ranks)),
            .ranks = ranks,
            .sample_weight = sample_weight,
            .seed = plan_.summary.options.seed,
            .step = counts_.steps};
  }

  // A failure is final, since it may leave the state half updated.
  absl::Status Run(LocalRanks::Step step, const Batch& batch,
                   const Deal& deal) {
    SW_RETURN_IF_ERROR(failure_);
    failure_ = ranks_.Run(step, plan_.training_trace.batch, batch, deal);
    return failure_;
  }

  absl::Status Time(const Batch& batch, const Deal& deal, Timeline& timeline) {
    SW_RETURN_IF_ERROR(failure_);
    auto spans =
        ranks_.Time(plan_.training, plan_.training_trace.batch, batch, deal);
    failure_ = spans.status();
    if (spans.ok()) timeline = {TimelineOps(plan_), *std::move(spans)};
    return failure_;
  }

  Setting setting_;
  TrainingPlan plan_;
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
  SW_ASSIGN_OR_RETURN(const Setting setting,
                      At(site, Resolve(options, /*to_run=*/false)));
  SW_ASSIGN_OR_RETURN(TrainingPlan plan, At(site, PlanModel(model, setting)));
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
  SW_ASSIGN_OR_RETURN(Setting setting, At(site, JoinAndResolve(options)));
  SW_RETURN_IF_ERROR(
      At(site, nn::CheckGroups(options.optimizer.groups, model)));
  auto impl = std::make_unique<Impl>(std::move(setting));
  SW_RETURN_IF_ERROR(
      At(site,
         impl->Start(TracerOf(model), pipeline,
                     weights ? weights : RandomWeights(model, options.seed))));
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
  return At(site, impl_->Evaluate(batch));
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

absl::Status Engine::ReadState(int rank, std::string_view name,
                               std::string_view slot, int64_t offset,
                               std::span<float> values) const {
  return impl_->ReadState(rank, name, slot, offset, values);
}

absl::Status Engine::WriteState(const StateSource& source,
                                const StepCounts& counts) {
  return impl_->WriteState(source, counts);
}

std::optional<double> Engine::PeakFlops() const { return impl_->PeakFlops(); }

Job& Engine::job() const { return impl_->job(); }

const EngineOptions& Engine::options() const {
  return impl_->plan().summary.options;
}
const PlanSummary& Engine::plan() const { return impl_->plan().summary; }

}  // namespace shardwright
