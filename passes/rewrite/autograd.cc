#include "shardwright/ir/autograd.h"

#include <string>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/passes/rewrite/rewrite.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

absl::StatusOr<bool> RunAutograd(Graph& graph, const PassContext& context) {
  if (context.optimizer == nullptr) return false;
  Rewriter rewriter(graph);
  std::vector<Tensor> parameters;
  std::vector<std::string> names;
  Tensor loss;
  for (const Node& node : graph.nodes()) {
    rewriter.Copy(node);
    if (const auto parameter = AsParameter(node);
        parameter && parameter->trainable) {
      parameters.push_back(rewriter[parameter->value]);
      names.push_back(parameter->name);
    } else if (node.Is(OpCode::kReport) &&
               node.attributes.String("name") == kLossOutput) {
      loss = rewriter[node.inputs[0]];
    }
  }
  if (!loss.valid()) return Invalid("there is no output '", kLossOutput, "'");

  GraphBuilder& builder = rewriter.builder();
  builder.metadata() = {.phase = Phase::kBackward};
  bool learns = false;
  Differentiate(loss, Full(loss, loss.type(), 1), parameters,
                [&](int i, Tensor gradient) {
                  builder.Add("gradient", {gradient}, {{"name", names[i]}});
                  learns = true;
                });
  if (!learns && builder.status().ok()) {
    return Invalid("the loss depends on no parameter, so nothing can train");
  }
  return rewriter.Finish();
}

}  // namespace

Pass Autograd() { return {"autograd", RunAutograd}; }

}  // namespace shardwright
