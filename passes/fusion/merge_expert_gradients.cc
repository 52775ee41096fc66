// Until this pass each expert's gradient is a node by itself, so that the
// passes before it can freeze, narrow or accumulate one as they do any other
// weight's.

#include <algorithm>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/grouped_form.h"
#include "shardwright/ir/limits.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/passes/fusion/fusion.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// The nodes of consecutive groups, with only views between them.
using GradientRun = std::vector<const Node*>;

bool IsOneExpertsGradient(const Node& node) {
  return node.op->family == OpFamily::kGroupedMatmul &&
         node.attributes.Find("group") != nullptr &&
         node.attributes.Int("group") != kAllGroups && node.outputs.size() == 1;
}

// Each reader of a reshaped tensor may have a view of its own.
bool AreSameTensor(const Graph& graph, ValueId x, ValueId y) {
  if (x == y) return true;
  const Node& first = graph.producer(x);
  const Node& second = graph.producer(y);
  return first.Is(OpCode::kView) && second.Is(OpCode::kView) &&
         first.attributes == second.attributes &&
         graph.type(x) == graph.type(y) &&
         AreSameTensor(graph, first.inputs[0], second.inputs[0]);
}

bool IsNextGroupOf(const Graph& graph, const Node& last, const Node& node) {
  Attributes attributes = last.attributes;
  attributes.Set("group", last.attributes.Int("group") + 1);
  if (node.op != last.op || node.attributes != attributes ||
      node.metadata != last.metadata ||
      graph.type(node.outputs[0]) != graph.type(last.outputs[0])) {
    return false;
  }
  const int a = GroupedForm::Of(node.attributes, node.inputs.size()).a();
  return std::equal(
      node.inputs.begin() + a, node.inputs.end(), last.inputs.begin() + a,
      [&](ValueId x, ValueId y) { return AreSameTensor(graph, x, y); });
}

std::vector<GradientRun> FindGradientRuns(const Graph& graph) {
  std::vector<GradientRun> runs;
  bool is_open = false;
  for (const Node& node : graph.nodes()) {
    const bool reads_run =
        is_open && std::ranges::any_of(node.inputs, [&](ValueId input) {
          return std::ranges::count(runs.back(), &graph.producer(input)) > 0;
        });
    if (IsOneExpertsGradient(node)) {
      if (!is_open || reads_run ||
          !IsNextGroupOf(graph, *runs.back().back(), node)) {
        runs.emplace_back();
      }
      runs.back().push_back(&node);
      is_open = true;
    } else if (reads_run || !node.Is(OpCode::kView)) {
      is_open = false;
    }
  }
  std::erase_if(runs, [](const GradientRun& run) { return run.size() == 1; });
  return runs;
}

void EmitGradientRun(const Graph& graph, const GradientRun& run,
                     Rewriter& rewriter) {
  const Node& first = *run.front();
  std::vector<Tensor> inputs = rewriter.InputsOf(first);
  if (first.aliasing() == Aliasing::kOverwrites) {
    for (int i = 1; i < std::ssize(run); ++i) {
      inputs.insert(inputs.begin() + i, rewriter[run[i]->inputs[0]]);
    }
  }
  rewriter.At(first);
  const std::vector<Tensor> results =
      rewriter.builder().Add(first.op->name, inputs, first.attributes,
                             Types(run.size(), graph.type(first.outputs[0])));
  for (size_t i = 0; i < results.size(); ++i) {
    rewriter.Map(run[i]->outputs[0], results[i]);
  }
}

absl::StatusOr<bool> RunMergeExpertGradients(Graph& graph,
                                             const PassContext& context) {
  if (context.target.device != DeviceKind::kCuda) return false;
  const std::vector<GradientRun> runs = FindGradientRuns(graph);
  if (runs.empty()) return false;
  // Offloaded gradients visit the device one by one, to spare its memory.
  for (const Node& node : graph.nodes()) {
    const auto gradient = AsUpdateGradient(node);
    if (!gradient) continue;
    SW_ASSIGN_OR_RETURN(const Decision decision,
                        context.decisions.Get(gradient->parameter));
    if (decision.placement.gradient != Tier::kDevice) return false;
  }

  Rewriter rewriter(graph);
  auto run = runs.begin();
  for (const Node& node : graph.nodes()) {
    if (run == runs.end() || std::ranges::count(*run, &node) == 0) {
      rewriter.Copy(node);
    } else if (&node == run->back()) {
      EmitGradientRun(graph, *run++, rewriter);
    }
  }
  return rewriter.Finish();
}

}  // namespace

Pass MergeExpertGradients() {
  return {"merge_expert_gradients", RunMergeExpertGradients, /*optional=*/true};
}

}  // namespace shardwright
