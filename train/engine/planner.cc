#include "shardwright/train/engine/planner.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/compiler.h"

namespace shardwright {
namespace {

DeviceKind ChooseDevice(const EngineOptions& options) {
  if (options.device) return *options.device;
  const Platform* cuda = FindPlatform(DeviceKind::kCuda);
  return cuda != nullptr && cuda->Describe(std::nullopt, std::nullopt).ok()
             ? DeviceKind::kCuda
             : DeviceKind::kCpu;
}

// From the largest down.
std::vector<int64_t> MicroBatches(const EngineOptions& options, int ranks) {
  if (options.batch.micro) return {*options.batch.micro};
  std::vector<int64_t> sizes = {CeilDiv(options.batch.global, ranks)};
  while (sizes.back() > 1) sizes.push_back(CeilDiv(sizes.back(), 2));
  return sizes;
}

std::vector<int> Stages(const EngineOptions& options, int ranks) {
  if (options.sharding.stage) return {*options.sharding.stage};
  if (ranks == 1) return {0};
  return {0, 1, 2, 3};
}

void CountTraffic(const Program& program, PlanSummary& summary) {
  for (const Instruction& instruction : program.instructions) {
    if (instruction.op->kind != OpKind::kCollective) continue;
    const int64_t runs = instruction.metadata.section == Section::kMiddle
                             ? summary.micro_steps - 2
                             : 1;
    const bool gathers = instruction.op->name == "all_gather";
    for (const Slot& whole :
         gathers ? instruction.outputs : instruction.inputs) {
      (gathers ? summary.gathered_bytes : summary.reduced_bytes) +=
          runs * whole.type.bytes();
    }
  }
}

class Planner {
 public:
  // `options` has its device, ranks and precision resolved.
  Planner(const nn::Model& model, const EngineOptions& options,
          const Machine& machine, Pipeline pipeline)
      : model_(model),
        options_(options),
        machine_(machine),
        pipeline_(std::move(pipeline)),
        optimizer_(nn::MakeOptimizer(options.optimizer)),
        budget_(std::min(options.memory.device.value_or(machine.capacity_bytes),
                         machine.capacity_bytes)) {}

  absl::StatusOr<TrainingPlan> Run() const {
    const std::vector<int64_t> micro_batches =
        MicroBatches(options_, machine_.target.ranks);
    const std::vector<int> stages = Stages(options_, machine_.target.ranks);

    TrainingPlan least;
    for (const int stage : stages) {
      SW_ASSIGN_OR_RETURN(TrainingPlan plan,
                          Build(micro_batches.back(), stage));
      if (stage == stages.front() ||
          plan.summary.device_bytes < least.summary.device_bytes) {
        least = std::move(plan);
      }
    }
    if (least.summary.device_bytes > budget_) return Refusal(least);

    for (const int64_t micro_batch : micro_batches) {
      for (const int stage : stages) {
        SW_ASSIGN_OR_RETURN(TrainingPlan plan, Build(micro_batch, stage));
        if (plan.summary.device_bytes > budget_) continue;
        if (!options_.compile.dump.empty()) {
          SW_RETURN_IF_ERROR(Build(micro_batch, stage, /*dump=*/true).status());
        }
        plan.summary.min_device_bytes = least.summary.device_bytes;
        return plan;
      }
    }
    return Internal("the smallest plan fits, and then did not");
  }

 private:
  absl::StatusOr<TrainingPlan> Build(int64_t micro_batch, int stage,
                                     bool dump = false) const {
    const Target& target = machine_.target;
    TrainingPlan plan{.options = options_,
                      .platform = FindPlatform(target.device),
                      .target = target,
                      .micro_batch = micro_batch};
    plan.options.batch.micro = micro_batch;
    plan.options.sharding.stage = stage;
    plan.options.memory.device = budget_;
    const auto compile_options = [&](std::string_view program) {
      const std::filesystem::path folder = options_.compile.dump;
      return CompileOptions{.dump = dump ? (folder / program).string() : "",
                            .poison = options_.compile.poison};
    };

    SW_ASSIGN_OR_RETURN(Trace trace, TraceModel(model_, {micro_batch, true}));
    plan.batch = std::move(trace.batch);
    plan.decisions = DecisionTable::ForStage(trace.graph, stage, target.ranks);
    PassContext context{
        .target = target,
        .compute = options_.precision.compute.value_or(DType::kF32),
        .micro_steps =
            CeilDiv(options_.batch.global, micro_batch * target.ranks),
        .decisions = plan.decisions,
        .optimizer = optimizer_.get(),
        .clip_norm = options_.optimizer.clip_norm};
    SW_ASSIGN_OR_RETURN(CompiledStep step,
                        CompileStep(std::move(trace.graph), pipeline_, context,
                                    compile_options("train")));
    plan.training = std::move(step.program);
    plan.state = std::move(step.state);

    SW_ASSIGN_OR_RETURN(trace, TraceModel(model_, {micro_batch, false}));
    context.optimizer = nullptr;
    context.state = &plan.state;
    SW_ASSIGN_OR_RETURN(step,
                        CompileStep(std::move(trace.graph), pipeline_, context,
                                    compile_options("evaluate")));
    plan.evaluation = std::move(step.program);

    plan.arena_bytes =
        std::max(plan.training.arena_bytes, plan.evaluation.arena_bytes);
    plan.summary = Summarize(plan, context.micro_steps);
    return plan;
  }

  PlanSummary Summarize(const TrainingPlan& plan, int64_t micro_steps) const {
    PlanSummary summary{
        .micro_steps = micro_steps,
        .device_bytes = plan.arena_bytes + plan.target.reserved_bytes,
        .host_bytes = StagingOf(plan.training, micro_steps).bytes +
                      StagingOf(plan.evaluation, micro_steps).bytes};
    for (const nn::Parameter* parameter : model_.parameters()) {
      summary.parameters += Elements(parameter->shape());
    }
    CountTraffic(plan.training, summary);
    return summary;
  }

  absl::Status Refusal(const TrainingPlan& least) const {
    const int64_t needed = least.summary.device_bytes;
    const bool machine_is_limit = budget_ == machine_.capacity_bytes;
    std::vector<std::string> fixes;
    if (needed <= machine_.capacity_bytes) {
      fixes.push_back(absl::StrCat("memory.device=", needed));
    }
    if (least.micro_batch > 1) fixes.emplace_back("a smaller batch.micro");
    if (least.target.ranks > 1 && options_.sharding.stage.value_or(3) < 3) {
      fixes.emplace_back("sharding.stage=3");
    }
    // Ranks on one CPU share its memory, so more of them gain nothing.
    if (!machine_is_limit || least.target.device == DeviceKind::kCuda) {
      fixes.emplace_back(machine_is_limit ? "more GPUs" : "more ranks");
    }
    fixes.emplace_back("a smaller model or shorter samples");
    const int64_t reserved = least.target.reserved_bytes;
    return absl::ResourceExhaustedError(absl::StrCat(
        machine_is_limit ? "this machine's memory allows "
                         : "memory.device is ",
        FormatBytes(budget_), " per rank, and the smallest plan needs ",
        FormatBytes(needed), " (weights and optimizer state ",
        FormatBytes(least.state.bytes),
        ", gradients, activations and gathered weights ",
        FormatBytes(least.arena_bytes - least.state.bytes),
        reserved > 0 ? ", reserved for the driver " + FormatBytes(reserved)
                     : "",
        "). Try ", absl::StrJoin(fixes, ", or "), "."));
  }

  const nn::Model& model_;
  EngineOptions options_;
  Machine machine_;
  Pipeline pipeline_;
  std::unique_ptr<Optimizer> optimizer_;
  int64_t budget_;
};

}  // namespace

absl::StatusOr<TrainingPlan> PlanTraining(const nn::Model& model,
                                          const EngineOptions& options) {
  SW_RETURN_IF_ERROR(CheckOptions(options));
  Pipeline pipeline = Pipeline::Default();
  SW_RETURN_IF_ERROR(WithContext(pipeline.Disable(options.compile.disable),
                                 "compile.disable"));

  const DeviceKind device = ChooseDevice(options);
  const Platform* platform = FindPlatform(device);
  if (platform == nullptr) {
    return Invalid(
        "device is cuda, but this program was built without CUDA; use "
        "device=cpu, or build it where there is a CUDA toolkit");
  }
  SW_ASSIGN_OR_RETURN(const Machine machine,
                      platform->Describe(options.ranks, options.threads));

  EngineOptions resolved = options;
  resolved.device = device;
  resolved.ranks = machine.target.ranks;
  if (device == DeviceKind::kCpu) resolved.threads = machine.target.threads;
  resolved.precision.compute = options.precision.compute.value_or(
      device == DeviceKind::kCuda ? DType::kBF16 : DType::kF32);
  return Planner(model, resolved, machine, std::move(pipeline)).Run();
}

}  // namespace shardwright
