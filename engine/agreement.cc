#include "shardwright/engine/agreement.h"

#include <array>
#include <string>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/engine/keys.h"
#include "shardwright/engine/schema/plain_text.h"
#include "shardwright/ir/collectives.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

std::string DescribeGroups(const std::vector<nn::ParameterGroup>& groups) {
  std::string text;
  for (const auto& [parameters, lr, weight_decay] : groups) {
    absl::StrAppend(&text, "{", absl::StrJoin(parameters, " "), ": lr ",
                    config::PlainText(lr).value_or(""), ", weight_decay ",
                    config::PlainText(weight_decay).value_or(""), "}");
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
    if (const RankGroup group = GroupOf(instruction.attributes);
        group != RankGroup::World())
      absl::StrAppend(&text, " along ", Name(group));
    if (instruction.metadata.section == Section::kMiddle) text += ", repeated";
    if (!instruction.metadata.module.empty()) {
      absl::StrAppend(&text, " in ", instruction.metadata.module);
    }
    // Leading zeros keep the facts sorted in launch order.
    facts[absl::StrFormat("collective %05d of %s", ++number, step)] = text;
  }
}

}  // namespace

absl::Status CompareOptions(Job& job, const EngineOptions& options) {
  if (job.processes() == 1) return absl::OkStatus();
  // These options are not config keys, so they have no rows.
  Job::Facts facts = {
      {"batch.typical", absl::StrJoin(options.batch.typical, " ")},
      {"trains", absl::StrCat(options.trains)},
      {"keep_gradients", absl::StrCat(options.keep_gradients)},
      {"optimizer.groups", DescribeGroups(options.optimizer.groups)}};
  for (const config::EngineKey& key : config::EngineKeys()) {
    if (!key.ranks_may_differ) facts.emplace(key.name, key.describe(options));
  }
  return job.Compare("comparing options", facts);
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
  Job::Facts facts = {{"the mesh", ToString(plan.target.mesh())},
                      {"the micro-batch", absl::StrCat(plan.micro_batch)},
                      {"the size of the device's arena",
                       absl::StrCat(plan.arena_bytes.device)}};
  constexpr std::array kNames = {"a training step", "an evaluation",
                                 "a prediction"};
  for (const auto& [kind, compiled] : plan.programs)
    AddCollectives(kNames[static_cast<size_t>(kind)], compiled.program, facts);
  return job.Compare("comparing collectives", facts);
}

}  // namespace shardwright
