#ifndef SHARDWRIGHT_TRAIN_ENGINE_ENGINE_H_
#define SHARDWRIGHT_TRAIN_ENGINE_ENGINE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/nn/model.h"
#include "shardwright/train/engine/batch.h"
#include "shardwright/train/engine/options.h"
#include "shardwright/train/engine/state.h"
#include "shardwright/train/engine/summary.h"

namespace shardwright {

class Job;
class Pipeline;

struct StepResult {
  int64_t step = 0;  // From 1. Skipped steps count.
  float loss = 0;
  float grad_norm = 0;  // Before clipping.
  double lr = 0;
  int64_t targets = 0;
  double flops = 0;  // PlanSummary::sample_flops, for the step's samples.
  // The gradient was not finite, so weights, moments and schedule stood still.
  bool skipped = false;
  std::optional<double> loss_scale;  // This step's, under fp16.
  // As the communicator counted them.
  int64_t gathered_bytes = 0;
  int64_t reduced_bytes = 0;
  TierTraffic moved;  // As the first rank's runtime counted them.
};

struct Evaluation {
  double loss = 0;  // The mean over the targets.
  int64_t targets = 0;
  // What the model gave to Inputs::Report, summed over the samples.
  std::map<std::string, std::vector<float>, std::less<>> reports;
};

// Fills `values` with elements `offset` onwards of the row-major parameter
// `name`. The ranks call it at the same time, each for its own parts, in pieces
// of a few MiB.
using WeightSource = std::function<absl::Status(
    std::string_view name, int64_t offset, std::span<float> values)>;

// Trains a model. It compiles the whole optimizer step for the options' ranks,
// precision and memory, and owns the weights and the optimizer's state. One
// thread at a time may use it.
//
//   SW_ASSIGN_OR_RETURN(Engine engine, Engine::Compile(model, options));
//   for (const Batch& batch : batches) {
//     SW_ASSIGN_OR_RETURN(const StepResult result, engine.Step(batch));
//   }
//
// Under mpiexec, srun or torchrun each process has one rank, and Compile joins
// them. All must then make the same calls, ReadState aside, with the same
// batches. All get the same results. See docs/clusters.md.
class Engine {
 public:
  // After this many skipped steps in a row, Step refuses to go on, unless it
  // has a loss scale to lower.
  static constexpr int kMaxSkippedSteps = 10;

  // Plans without allocating or reading anything. It needs no GPU: where there
  // is none, CUDA is planned for with `options.machine`, or else for H100s.
  static absl::StatusOr<PlanSummary> Plan(const nn::Model& model,
                                          const EngineOptions& options);

  // Plans, allocates all memory, and takes the first weights from `weights`, or
  // else draws them from the seed. `model` need not outlive the call.
  static absl::StatusOr<Engine> Compile(const nn::Model& model,
                                        const EngineOptions& options,
                                        const WeightSource& weights = nullptr);

  // The same with a pipeline of the caller's, in place of the one that
  // compile.pipeline names. See passes/pipeline.h.
  static absl::StatusOr<Engine> Compile(const nn::Model& model,
                                        const EngineOptions& options,
                                        const Pipeline& pipeline,
                                        const WeightSource& weights = nullptr);

  Engine(Engine&& other) noexcept;
  Engine& operator=(Engine&& other) noexcept;
  ~Engine();

  // One optimizer step on 1 to batch.global samples. A batch that is refused
  // changes nothing.
  absl::StatusOr<StepResult> Step(const Batch& batch);

  // Not OK once kMaxSkippedSteps steps in a row were skipped, or one overflowed
  // at the least dynamic loss scale. A loop checks it after its last step too,
  // as no later Step is there to say so.
  absl::Status CheckProgress() const;

  // The loss of any number of samples, without dropout. It changes nothing.
  absl::StatusOr<Evaluation> Evaluate(const Batch& batch);

  // Plans again with another pipeline, for the same micro-batch and budget.
  // Weights, optimizer state and the schedule carry over, by way of host
  // memory. If the new plan is refused, the old one stays.
  absl::Status SetPipeline(const Pipeline& pipeline);

  // A parameter's fp32 values, row-major, however it is sharded: all of them,
  // or those from `offset` on.
  absl::StatusOr<std::vector<float>> ReadParameter(std::string_view name);
  absl::Status ReadParameter(std::string_view name, int64_t offset,
                             std::span<float> values);

  // The rest of the state, for train/checkpoint/ or a format of one's own.
  const StepCounts& counts() const;
  std::vector<ParameterState> DescribeState() const;
  // Reads from a rank of this process, which has at least the rank-th of as
  // many equal runs as there are ranks. Threads may read different ranks at
  // once.
  absl::Status ReadState(int rank, std::string_view name, std::string_view slot,
                         int64_t offset, std::span<float> values) const;
  // Replaces all of it. A failure is final, as it leaves the state half
  // written.
  absl::Status WriteState(const StateSource& source, const StepCounts& counts);

  // The most operations a second that all the ranks could reach in the compute
  // type, if that is known. On the CPU it takes a few milliseconds to measure.
  std::optional<double> PeakFlops() const;

  // The processes that this engine's ranks are in.
  Job& job() const;

  // The same as plan().options.
  const EngineOptions& options() const;
  const PlanSummary& plan() const;

 private:
  class Impl;

  explicit Engine(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_TRAIN_ENGINE_ENGINE_H_
