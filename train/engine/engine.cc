#include "shardwright/train/engine/engine.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <thread>
#include <utility>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/passes/pass.h"
#include "shardwright/runtime/executor.h"
#include "shardwright/train/engine/feed.h"
#include "shardwright/train/engine/planner.h"
#include "shardwright/train/engine/weights.h"

namespace shardwright {
namespace {

using Executors = std::vector<std::unique_ptr<Executor>>;  // By rank.

void PutScalar(Executor& executor, std::string_view name, double value) {
  const auto narrow = static_cast<float>(value);
  if (const std::span<std::byte> to = executor.Input(name); !to.empty()) {
    std::memcpy(to.data(), &narrow, sizeof(narrow));
  }
}

// Every rank has the same outputs.
float GetScalar(const Executors& executors, std::string_view name) {
  float value = 0;
  std::memcpy(&value, executors.front()->Output(name).data(), sizeof(value));
  return value;
}

}  // namespace

class Engine::Impl {
 public:
  Impl(TrainingPlan plan, Weights weights)
      : plan_(std::move(plan)), weights_(std::move(weights)) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    training_.clear();
    evaluation_.clear();
    ranks_.clear();
    // A communicator may hold events of the other ranks' devices.
    for (Backend& backend : backends_) backend.communicator.reset();
  }

  absl::Status Start(const WeightSource& source) {
    SW_ASSIGN_OR_RETURN(backends_, plan_.platform->Open(plan_.target));
    ranks_.resize(backends_.size());
    training_.resize(backends_.size());
    evaluation_.resize(backends_.size());
    return OnEachRank([&](int rank) -> absl::Status {
      const Backend& backend = backends_[rank];
      SW_ASSIGN_OR_RETURN(
          ranks_[rank],
          RankResources::Create(backend.device.get(), backend.kernels.get(),
                                backend.communicator.get(), plan_.arena_bytes));
      const Executor::Options options{plan_.summary.micro_steps,
                                      plan_.options.compile.serial};
      SW_ASSIGN_OR_RETURN(
          training_[rank],
          Executor::Bind(plan_.training, ranks_[rank], options));
      SW_ASSIGN_OR_RETURN(
          evaluation_[rank],
          Executor::Bind(plan_.evaluation, ranks_[rank], options));
      return weights_.Initialize(ranks_[rank], source);
    });
  }

  absl::StatusOr<StepResult> Step(const Batch& batch) {
    const EngineOptions& options = plan_.options;
    SW_RETURN_IF_ERROR(CheckProgress());
    SW_ASSIGN_OR_RETURN(const BatchSize size, CheckBatch(plan_.batch, batch));
    if (size.samples > options.batch.global) {
      return Invalid("the batch has ", size.samples,
                     " samples, and batch.global is ", options.batch.global);
    }
    StepResult result{.step = steps_ + 1,
                      .lr = options.schedule.Rate(options.optimizer.lr,
                                                  updates_ + 1, options.steps),
                      .targets = size.targets};
    for (const std::unique_ptr<Executor>& executor : training_) {
      PutScalar(*executor, kRateInput, result.lr);
      PutScalar(*executor, kUpdateCountInput,
                static_cast<double>(updates_ + 1));
    }
    const float weight =
        size.targets == 0 ? 0 : 1 / static_cast<float>(size.targets);
    const Traffic& traffic = backends_.front().communicator->traffic();
    const Traffic before = traffic;
    SW_RETURN_IF_ERROR(
        Run(plan_.training, training_, batch, 0, size.samples, weight));

    result.loss = GetScalar(training_, kLossOutput);
    result.grad_norm = GetScalar(training_, kGradNormOutput);
    result.skipped = !std::isfinite(result.grad_norm);
    result.gathered_bytes = traffic.gathered_bytes - before.gathered_bytes;
    result.reduced_bytes = traffic.reduced_bytes - before.reduced_bytes;
    ++steps_;
    if (!result.skipped) ++updates_;
    skipped_in_a_row_ = result.skipped ? skipped_in_a_row_ + 1 : 0;
    return result;
  }

  absl::Status CheckProgress() const {
    if (skipped_in_a_row_ < kMaxSkippedSteps) return absl::OkStatus();
    return absl::AbortedError(absl::StrCat(
        "the gradient was not finite in steps ", steps_ - skipped_in_a_row_ + 1,
        " to ", steps_,
        ", so none of them changed the weights; try a lower optimizer.lr, and "
        "check the data and the initial weights"));
  }

  absl::StatusOr<Evaluation> Evaluate(const Batch& batch) {
    SW_ASSIGN_OR_RETURN(const BatchSize size, CheckBatch(plan_.batch, batch));
    const int64_t per_run =
        plan_.summary.micro_steps * plan_.micro_batch * plan_.target.ranks;
    double total = 0;
    for (int64_t begin = 0; begin < size.samples; begin += per_run) {
      SW_RETURN_IF_ERROR(Run(plan_.evaluation, evaluation_, batch, begin,
                             std::min(begin + per_run, size.samples), 1));
      total += GetScalar(evaluation_, kLossOutput);
    }
    return Evaluation{
        size.targets == 0 ? 0 : total / static_cast<double>(size.targets),
        size.targets};
  }

  absl::Status Read(std::string_view name, int64_t offset,
                    std::span<float> values) const {
    SW_RETURN_IF_ERROR(failure_);
    return weights_.Read(ranks_, name, offset, values);
  }

  const TrainingPlan& plan() const { return plan_; }
  const Weights& weights() const { return weights_; }

 private:
  // Calls `work` for all ranks at once, and returns the lowest rank's error.
  absl::Status OnEachRank(const std::function<absl::Status(int)>& work) const {
    std::vector<absl::Status> statuses(backends_.size());
    {
      std::vector<std::jthread> threads;
      for (int rank = 1; rank < std::ssize(statuses); ++rank) {
        threads.emplace_back([&, rank] { statuses[rank] = work(rank); });
      }
      statuses[0] = work(0);
    }
    absl::Status first;
    for (const absl::Status& status : statuses) first.Update(status);
    return first;
  }

  // Runs a program on samples `begin` to `end`. A failure is final, since it
  // may leave the state half updated.
  absl::Status Run(const Program& program, const Executors& executors,
                   const Batch& batch, int64_t begin, int64_t end,
                   float sample_weight) {
    SW_RETURN_IF_ERROR(failure_);
    const int ranks = plan_.target.ranks;
    const Deal deal{.begin = begin,
                    .end = end,
                    .micro_batch = plan_.micro_batch,
                    .micro_steps = std::max(
                        program.min_micro_steps(),
                        CeilDiv(end - begin, plan_.micro_batch * ranks)),
                    .ranks = ranks,
                    .sample_weight = sample_weight,
                    .seed = plan_.options.seed,
                    .step = steps_};
    failure_ = OnEachRank([&](int rank) {
      Feed(plan_.batch, batch, deal, rank, *executors[rank]);
      return executors[rank]->Run(deal.micro_steps);
    });
    return failure_;
  }

  TrainingPlan plan_;
  Weights weights_;
  std::vector<Backend> backends_;
  std::vector<RankResources> ranks_;
  Executors training_;
  Executors evaluation_;

  int64_t steps_ = 0;
  int64_t updates_ = 0;  // The steps that were not skipped.
  int skipped_in_a_row_ = 0;
  absl::Status failure_;
};

absl::StatusOr<PlanSummary> Engine::Plan(const nn::Model& model,
                                         const EngineOptions& options) {
  SW_ASSIGN_OR_RETURN(const TrainingPlan plan, PlanTraining(model, options));
  return plan.summary;
}

absl::StatusOr<Engine> Engine::Compile(const nn::Model& model,
                                       const EngineOptions& options,
                                       const WeightSource& weights) {
  SW_ASSIGN_OR_RETURN(TrainingPlan plan, PlanTraining(model, options));
  SW_ASSIGN_OR_RETURN(Weights places,
                      Weights::Locate(model, plan.state, plan.decisions));
  auto impl = std::make_unique<Impl>(std::move(plan), std::move(places));
  SW_RETURN_IF_ERROR(
      impl->Start(weights ? weights : RandomWeights(model, options.seed)));
  return Engine(std::move(impl));
}

Engine::Engine(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Engine::Engine(Engine&& other) noexcept = default;
Engine& Engine::operator=(Engine&& other) noexcept = default;
Engine::~Engine() = default;

absl::StatusOr<StepResult> Engine::Step(const Batch& batch) {
  return impl_->Step(batch);
}

absl::Status Engine::CheckProgress() const { return impl_->CheckProgress(); }

absl::StatusOr<Evaluation> Engine::Evaluate(const Batch& batch) {
  return impl_->Evaluate(batch);
}

absl::StatusOr<std::vector<float>> Engine::ReadParameter(
    std::string_view name) {
  SW_ASSIGN_OR_RETURN(const int64_t size, impl_->weights().Size(name));
  std::vector<float> values(size);
  SW_RETURN_IF_ERROR(impl_->Read(name, 0, values));
  return values;
}

absl::Status Engine::ReadParameter(std::string_view name, int64_t offset,
                                   std::span<float> values) {
  return impl_->Read(name, offset, values);
}

const EngineOptions& Engine::options() const { return impl_->plan().options; }
const PlanSummary& Engine::plan() const { return impl_->plan().summary; }

}  // namespace shardwright
