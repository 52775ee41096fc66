#include "shardwright/engine/agreement.h"

#include <array>
#include <optional>
#include <string>
#include <type_traits>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

template <typename T>
std::string Text(const T& value) {
  if constexpr (std::is_same_v<T, Tier> || std::is_same_v<T, DType> ||
                std::is_same_v<T, DeviceKind>) {
    return std::string(Name(value));
  } else if constexpr (std::is_enum_v<T>) {
    return absl::StrCat("choice ", static_cast<int>(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    return absl::StrFormat("%.15g", value);
  } else {
    return absl::StrCat(value);
  }
}

template <typename T>
std::string Text(const std::optional<T>& value) {
  return value ? Text(*value) : "auto";
}

std::string Text(const std::vector<int64_t>& values) {
  return absl::StrJoin(values, " ");
}

std::string Text(const std::vector<nn::ParameterGroup>& groups) {
  std::string text;
  for (const auto& [parameters, lr, weight_decay] : groups) {
    absl::StrAppend(&text, "{", absl::StrJoin(parameters, " "), ": lr ",
                    Text(lr), ", weight_decay ", Text(weight_decay), "}");
  }
  return "[" + text + "]";
}

void AddCollectives(std::string_view step, const Program& program,
                    Job::Facts& facts) {
  int number = 0;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.op->kind != OpKind::kCollective) continue;
    std::string text = instruction.op->name + " of";
    for (const Slot& slot : instruction.inputs) {
      absl::StrAppend(&text, " ", ToString(slot.type));
    }
    if (instruction.metadata.section == Section::kMiddle) text += ", repeated";
    if (!instruction.metadata.module.empty()) {
      absl::StrAppend(&text, " in ", instruction.metadata.module);
    }
    // The zeros keep the facts in launch order.
    facts[absl::StrFormat("collective %05d of %s", ++number, step)] = text;
  }
}

}  // namespace

absl::Status CompareOptions(Job& job, const EngineOptions& options) {
  if (job.processes() == 1) return absl::OkStatus();
#define SW_FACT(key)        \
  {                         \
    #key, Text(options.key) \
  }
  return job.Compare(
      "comparing options",
      {SW_FACT(batch.global),
       SW_FACT(batch.micro),
       SW_FACT(batch.typical),
       SW_FACT(trains),
       SW_FACT(steps),
       SW_FACT(seed),
       {"optimizer.type", Text(options.optimizer.name())},
       SW_FACT(keep_gradients),
       SW_FACT(optimizer.lr),
       SW_FACT(optimizer.betas[0]),
       SW_FACT(optimizer.betas[1]),
       SW_FACT(optimizer.eps),
       SW_FACT(optimizer.momentum),
       SW_FACT(optimizer.groups),
       SW_FACT(optimizer.weight_decay),
       SW_FACT(optimizer.decay_vectors),
       SW_FACT(optimizer.clip_norm),
       SW_FACT(schedule.type),
       SW_FACT(schedule.warmup_steps),
       SW_FACT(schedule.min_lr),
       SW_FACT(schedule.total_steps),
       SW_FACT(schedule.warmup_type),
       SW_FACT(schedule.warmup_min_lr),
       SW_FACT(precision.compute),
       SW_FACT(precision.reduce),
       SW_FACT(precision.loss_scale.fixed),
       SW_FACT(precision.loss_scale.initial),
       SW_FACT(precision.loss_scale.window),
       SW_FACT(precision.loss_scale.hysteresis),
       SW_FACT(precision.loss_scale.consecutive_hysteresis),
       SW_FACT(precision.loss_scale.min),
       SW_FACT(device),
       SW_FACT(threads),
       SW_FACT(memory.device),
       SW_FACT(memory.host),
       SW_FACT(memory.disk.size),
       SW_FACT(sharding.stage),
       SW_FACT(sharding.gather_bucket),
       SW_FACT(sharding.reduce_bucket),
       SW_FACT(recompute),
       SW_FACT(offload.optimizer),
       SW_FACT(offload.parameters),
       SW_FACT(offload.activations),
       SW_FACT(offload.update),
       SW_FACT(offload.gradients),
       SW_FACT(compile.pipeline),
       SW_FACT(compile.serial),
       SW_FACT(throttle.link),
       SW_FACT(throttle.host),
       SW_FACT(throttle.disk),
       {"compile.disable",
        absl::StrCat("[", absl::StrJoin(options.compile.disable, ", "), "]")}});
#undef SW_FACT
}

absl::Status ComparePlans(Job& job, const TrainingPlan& plan) {
  if (job.processes() == 1) return absl::OkStatus();
  Job::Facts parameters;
  const Graph& graph = plan.main().trace.graph;
  for (const Node& node : graph.nodes()) {
    const auto parameter = AsParameter(node);
    if (!parameter) continue;
    parameters[absl::StrCat("parameter '", parameter->name, "'")] =
        ToString(graph.type(node.outputs[0]).shape);
  }
  SW_RETURN_IF_ERROR(job.Compare("comparing parameters", parameters));

  // These sort after the collectives, which say more.
  Job::Facts facts = {
      {"the micro-batch", Text(plan.micro_batch)},
      {"the size of the device's arena", Text(plan.arena_bytes.device)}};
  constexpr std::array kNames = {"a training step", "an evaluation",
                                 "a prediction"};
  for (const auto& [kind, compiled] : plan.programs)
    AddCollectives(kNames[static_cast<size_t>(kind)], compiled.program, facts);
  return job.Compare("comparing collectives", facts);
}

}  // namespace shardwright
