#include "shardwright/train/engine/engine.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <system_error>
#include <thread>
#include <utility>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/comm/job.h"
#include "shardwright/comm/throttled.h"
#include "shardwright/passes/pass.h"
#include "shardwright/runtime/disk.h"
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

Tracer TracerOf(const nn::Model& model) {
  return [&model](GraphBuilder::Options options) {
    return TraceModel(model, options);
  };
}

absl::StatusOr<Pipeline> NamedPipeline(const EngineOptions& options) {
  absl::StatusOr<Pipeline> pipeline = FindPipeline(options.compile.pipeline);
  SW_RETURN_IF_ERROR(WithContext(pipeline.status(), "compile.pipeline"));
  return pipeline;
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
  explicit Impl(Setting setting) : setting_(std::move(setting)) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    Unload();
    // A communicator may hold events of the other ranks' devices.
    for (Backend& backend : backends_) backend.communicator.reset();
  }

  absl::Status Start(TrainingPlan plan, const WeightSource& source) {
    plan_ = std::move(plan);
    SW_ASSIGN_OR_RETURN(backends_,
                        FindPlatform(plan_.target.device)->Open(plan_.target));
    if (const std::optional<double> rate = setting_.options.throttle.link) {
      for (Backend& backend : backends_) {
        SW_ASSIGN_OR_RETURN(
            backend.communicator,
            Throttle(std::move(backend.communicator), *backend.device, *rate));
      }
    }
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
                        PlanTraining(recall, setting, pipeline));
    SW_ASSIGN_OR_RETURN(const Weights::Snapshot snapshot,
                        weights_.Save(ranks_));
    const auto swap = [&] {
      Unload();
      std::swap(plan_, other);
      return Load([&](const RankResources& rank) {
        return weights_.Restore(rank, Weights::SourceOf(snapshot));
      });
    };
    const absl::Status status = swap();
    if (!status.ok()) failure_ = swap();
    return status;
  }

  absl::StatusOr<StepResult> Step(const Batch& batch) {
    const EngineOptions& options = plan_.summary.options;
    SW_RETURN_IF_ERROR(CheckProgress());
    SW_ASSIGN_OR_RETURN(const BatchSize size,
                        CheckBatch(plan_.training_trace.batch, batch));
    if (size.samples > options.batch.global) {
      return Invalid("the batch has ", size.samples,
                     " samples, and batch.global is ", options.batch.global);
    }
    StepResult result{
        .step = counts_.steps + 1,
        .lr = options.schedule.Rate(options.optimizer.lr, counts_.updates + 1,
                                    options.steps),
        .targets = size.targets};
    for (const std::unique_ptr<Executor>& executor : training_) {
      PutScalar(*executor, kRateInput, result.lr);
      PutScalar(*executor, kUpdateCountInput,
                static_cast<double>(counts_.updates + 1));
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
    result.moved = training_.front()->moved();
    ++counts_.steps;
    if (!result.skipped) ++counts_.updates;
    counts_.skipped_in_a_row =
        result.skipped ? counts_.skipped_in_a_row + 1 : 0;
    return result;
  }

  absl::Status CheckProgress() const {
    if (counts_.skipped_in_a_row < kMaxSkippedSteps) return absl::OkStatus();
    return absl::AbortedError(absl::StrCat(
        "the gradient was not finite in steps ",
        counts_.steps - counts_.skipped_in_a_row + 1, " to ", counts_.steps,
        ", so none of them changed the weights; try a lower optimizer.lr, and "
        "check the data and the initial weights"));
  }

  absl::StatusOr<Evaluation> Evaluate(const Batch& batch) {
    SW_ASSIGN_OR_RETURN(const BatchSize size,
                        CheckBatch(plan_.training_trace.batch, batch));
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

  absl::Status ReadState(int rank, std::string_view name, std::string_view slot,
                         int64_t offset, std::span<float> values) const {
    SW_RETURN_IF_ERROR(failure_);
    if (rank < 0 || rank >= std::ssize(ranks_)) {
      return Invalid("this process has no rank ", rank);
    }
    return weights_.ReadRun(ranks_[rank], name, slot, offset, values);
  }

  absl::Status WriteState(const StateSource& source, const StepCounts& counts) {
    SW_RETURN_IF_ERROR(failure_);
    counts_ = counts;
    failure_ = OnEachRank(
        [&](int rank) { return weights_.Restore(ranks_[rank], source); });
    return failure_;
  }

  const StepCounts& counts() const { return counts_; }
  const TrainingPlan& plan() const { return plan_; }
  const Weights& weights() const { return weights_; }

 private:
  // Allocates and binds for `plan_`, and has `fill` write each rank's state.
  absl::Status Load(
      const std::function<absl::Status(const RankResources&)>& fill) {
    SW_ASSIGN_OR_RETURN(weights_, Weights::Locate(plan_));
    const Arenas::Options arenas{
        .bytes = plan_.arena_bytes,
        .disk_folder = setting_.options.memory.disk.path,
        .host_rate = setting_.options.throttle.host,
        .disk_rate = setting_.options.throttle.disk};
    if (arenas.bytes.disk > 0) {
      SW_RETURN_IF_ERROR(CheckDiskSpace(arenas.disk_folder, arenas.bytes.disk,
                                        plan_.target.ranks));
    }
    ranks_.resize(backends_.size());
    training_.resize(backends_.size());
    evaluation_.resize(backends_.size());
    const Executor::Options options{plan_.summary.micro_steps,
                                    setting_.options.compile.serial};
    return OnEachRank([&](int rank) -> absl::Status {
      SW_ASSIGN_OR_RETURN(ranks_[rank],
                          RankResources::Create(backends_[rank], arenas));
      SW_ASSIGN_OR_RETURN(
          training_[rank],
          Executor::Bind(plan_.training, ranks_[rank], options));
      SW_ASSIGN_OR_RETURN(
          evaluation_[rank],
          Executor::Bind(plan_.evaluation, ranks_[rank], options));
      return fill(ranks_[rank]);
    });
  }

  void Unload() {
    training_.clear();
    evaluation_.clear();
    ranks_.clear();
  }

  // Calls `work` for all ranks at once, and returns the lowest rank's error.
  absl::Status OnEachRank(const std::function<absl::Status(int)>& work) const {
    std::vector<absl::Status> statuses(backends_.size());
    {
      std::vector<std::jthread> threads;
      try {
        for (int rank = 1; rank < std::ssize(statuses); ++rank) {
          threads.emplace_back([&, rank] { statuses[rank] = work(rank); });
        }
      } catch (const std::system_error& error) {
        statuses[0] = absl::ResourceExhaustedError(
            absl::StrCat("the system refused a thread for each rank (",
                         error.what(), "); use fewer ranks"));
        backends_.front().communicator->Abort(statuses[0]);
      }
      if (statuses[0].ok()) statuses[0] = work(0);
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
                    .seed = plan_.summary.options.seed,
                    .step = counts_.steps};
    failure_ = OnEachRank([&](int rank) {
      Feed(plan_.training_trace.batch, batch, deal, rank, *executors[rank]);
      return executors[rank]->Run(deal.micro_steps);
    });
    return failure_;
  }

  Setting setting_;
  TrainingPlan plan_;
  Weights weights_;
  std::vector<Backend> backends_;
  std::vector<RankResources> ranks_;
  Executors training_;
  Executors evaluation_;

  StepCounts counts_;
  absl::Status failure_;
};

absl::StatusOr<PlanSummary> Engine::Plan(const nn::Model& model,
                                         const EngineOptions& options) {
  SW_ASSIGN_OR_RETURN(Pipeline pipeline, NamedPipeline(options));
  SW_ASSIGN_OR_RETURN(const Setting setting,
                      Resolve(options, /*to_run=*/false));
  SW_ASSIGN_OR_RETURN(TrainingPlan plan, PlanTraining(TracerOf(model), setting,
                                                      std::move(pipeline)));
  return std::move(plan.summary);
}

absl::StatusOr<Engine> Engine::Compile(const nn::Model& model,
                                       const EngineOptions& options,
                                       const WeightSource& weights) {
  SW_ASSIGN_OR_RETURN(const Pipeline pipeline, NamedPipeline(options));
  return Compile(model, options, pipeline, weights);
}

absl::StatusOr<Engine> Engine::Compile(const nn::Model& model,
                                       const EngineOptions& options,
                                       const Pipeline& pipeline,
                                       const WeightSource& weights) {
  SW_ASSIGN_OR_RETURN(Setting setting, Resolve(options, /*to_run=*/true));
  SW_ASSIGN_OR_RETURN(TrainingPlan plan,
                      PlanTraining(TracerOf(model), setting, pipeline));
  auto impl = std::make_unique<Impl>(std::move(setting));
  SW_RETURN_IF_ERROR(impl->Start(
      std::move(plan), weights ? weights : RandomWeights(model, options.seed)));
  return Engine(std::move(impl));
}

Engine::Engine(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Engine::Engine(Engine&& other) noexcept = default;
Engine& Engine::operator=(Engine&& other) noexcept = default;
Engine::~Engine() = default;

absl::StatusOr<StepResult> Engine::Step(const Batch& batch) {
  return impl_->Step(batch);
}

absl::Status Engine::SetPipeline(const Pipeline& pipeline) {
  return impl_->SetPipeline(pipeline);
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

Job& Engine::job() const { return Job::Alone(); }

const EngineOptions& Engine::options() const {
  return impl_->plan().summary.options;
}
const PlanSummary& Engine::plan() const { return impl_->plan().summary; }

}  // namespace shardwright
