#ifndef SHARDWRIGHT_ENGINE_ENGINE_H_
#define SHARDWRIGHT_ENGINE_ENGINE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/base/call_site.h"
#include "shardwright/engine/options.h"
#include "shardwright/engine/parameter_layout.h"
#include "shardwright/engine/state.h"
#include "shardwright/engine/summary.h"
#include "shardwright/engine/timeline.h"
#include "shardwright/engine/weight_source.h"
#include "shardwright/nn/batch.h"
#include "shardwright/nn/model.h"

namespace shardwright {

class Job;
class Pipeline;

struct StepResult {
  int64_t step = 0;  // Counts from 1, and includes skipped steps.
  float loss = 0;
  float grad_norm = 0;  // Before clipping.
  double lr = 0;
  int64_t targets = 0;
  double flops = 0;  // PlanSummary::sample_flops, for the step's samples.
  // The gradient was not finite, so weights, moments and schedule stood still.
  bool skipped = false;
  // The loss scale that this step used, under fp16.
  std::optional<double> loss_scale;
  // The step's traffic between ranks, as the communicator counted it.
  int64_t gathered_bytes = 0;
  int64_t reduced_bytes = 0;
  int64_t exchanged_bytes = 0;
  std::map<std::string, int64_t> axis_bytes;  // As in PlanSummary.
  // The copies between tiers, as the first rank's runtime counted them.
  TierTraffic moved;
  // What the model gave to Inputs::Metric, as means over the targets.
  std::map<std::string, double, std::less<>> metrics;
};

// What the model gave to Inputs::Output, by name, sample after sample.
using Outputs = std::map<std::string, std::vector<float>, std::less<>>;

struct Evaluation {
  double loss = 0;  // The mean over the targets.
  int64_t targets = 0;
  // What the model gave to Inputs::Report, summed over the samples.
  std::map<std::string, std::vector<float>, std::less<>> reports;
  Outputs outputs;
};

// Trains a model. It compiles the whole optimizer step for the options' ranks,
// precision and memory, and owns the weights and the optimizer's state. One
// thread at a time may use it.
//
//   SW_ASSIGN_OR_RETURN(Engine engine, Engine::Compile(model, options));
//   for (const Batch& batch : batches) {
//     SW_ASSIGN_OR_RETURN(const StepResult result, engine.Step(batch));
//   }
//
// A call that is refused changes nothing, and with a CallSite its error begins
// with the caller's source line.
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
                                          const EngineOptions& options,
                                          CallSite site = CallSite::current());

  // Plans, allocates all memory, and takes the first weights from `weights`, or
  // else draws them from the seed. `model` need not outlive the call.
  static absl::StatusOr<Engine> Compile(const nn::Model& model,
                                        const EngineOptions& options,
                                        const WeightSource& weights = nullptr,
                                        CallSite site = CallSite::current());

  // Compiles with the caller's pipeline, in place of the one that
  // compile.pipeline names.
  static absl::StatusOr<Engine> Compile(const nn::Model& model,
                                        const EngineOptions& options,
                                        const Pipeline& pipeline,
                                        const WeightSource& weights = nullptr,
                                        CallSite site = CallSite::current());

  Engine(Engine&& other) noexcept;
  Engine& operator=(Engine&& other) noexcept;
  ~Engine();

  // One optimizer step on 1 to batch.global samples.
  absl::StatusOr<StepResult> Step(const Batch& batch,
                                  CallSite site = CallSite::current());
  // Takes the same step with the same result, and times each instruction on
  // this process's ranks. On CUDA it replays no graphs.
  absl::StatusOr<StepResult> Step(const Batch& batch, Timeline& timeline,
                                  CallSite site = CallSite::current());

  // Later steps take this rate in place of the schedule's, or go back to the
  // schedule if it is empty. A checkpoint does not hold it.
  absl::Status SetRate(std::optional<double> rate,
                       CallSite site = CallSite::current());

  // Not OK once kMaxSkippedSteps steps in a row were skipped, or one overflowed
  // at the least dynamic loss scale. A loop checks it after its last step too,
  // as no later Step is there to say so.
  absl::Status CheckProgress() const;

  // False once a step or a write has failed halfway. The state can then be
  // neither used nor saved.
  bool is_whole() const;

  // The loss of any number of samples, without dropout. It changes nothing.
  absl::StatusOr<Evaluation> Evaluate(const Batch& batch,
                                      CallSite site = CallSite::current());

  // The model's outputs for any number of samples, without dropout. The batch
  // needs only the columns that they depend on. It changes nothing.
  absl::StatusOr<Outputs> Predict(const Batch& batch,
                                  CallSite site = CallSite::current());

  // Plans again with another pipeline, for the same micro-batch and budget.
  // Weights, optimizer state and the schedule carry over, by way of host
  // memory. If the new plan is refused, the old one stays.
  absl::Status SetPipeline(const Pipeline& pipeline,
                           CallSite site = CallSite::current());

  // A parameter's fp32 values, row-major, however it is sharded: all of them,
  // or those from `offset` on. A quantised one gives those that the model
  // computes with.
  absl::StatusOr<std::vector<float>> ReadParameter(
      std::string_view name, CallSite site = CallSite::current());
  absl::Status ReadParameter(std::string_view name, int64_t offset,
                             std::span<float> values,
                             CallSite site = CallSite::current());
  // Replaces all of a parameter's values. The optimizer's state stays as it is.
  // A bf16 master takes them rounded to nearest.
  absl::Status WriteParameter(std::string_view name,
                              std::span<const float> values,
                              CallSite site = CallSite::current());
  // Returns the parameter's gradient of the latest step's loss, row-major. It
  // is summed over the ranks, not clipped, and without the loss scale. The call
  // needs EngineOptions::keep_gradients.
  absl::StatusOr<std::vector<float>> ReadGradient(
      std::string_view name, CallSite site = CallSite::current());

  // The next six expose the rest of the state, for engine/checkpoint/ or a
  // format of one's own.
  const StepCounts& counts() const;
  std::vector<ParameterState> DescribeState() const;
  // The type that holds all that ReadState gives of a slot: bf16 where
  // precision.master or precision.moments applies, and otherwise fp32.
  DType StateType(std::string_view name, std::string_view slot) const;
  // The parameters that the mesh divides.
  PartsByName DescribeParts() const;
  // Reads from a rank of this process, which has at least the run that
  // ParameterLayout::Saved gives. On a flat mesh that is the rank-th of as many
  // equal runs as there are ranks. Threads may read different ranks at once.
  absl::Status ReadState(int rank, std::string_view name, std::string_view slot,
                         int64_t offset, std::span<float> values) const;
  // Replaces all the state, except that of the parameters `kept`. A failure is
  // final, as it leaves the state half written.
  absl::Status WriteState(const StateSource& source, const StepCounts& counts,
                          const std::set<std::string>& kept = {});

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

#endif  // SHARDWRIGHT_ENGINE_ENGINE_H_
