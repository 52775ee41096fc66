#include <algorithm>
#include <vector>

#include "shardwright/passes/fusion/fuser.h"
#include "shardwright/passes/fusion/fusion.h"
#include "shardwright/passes/rewrite/activations.h"

namespace shardwright {
namespace {

class Merger {
 public:
  explicit Merger(Graph& graph)
      : graph_(graph), activations_(graph), fuser_(graph) {}

  absl::StatusOr<bool> Run() {
    std::vector<std::vector<const Node*>> groups(graph_.node_count());
    std::vector<bool> merged(graph_.node_count());
    for (int first = 0; first < graph_.node_count(); ++first) {
      if (merged[first] || !IsProjection(first)) continue;
      const Node& node = graph_.nodes()[first];
      for (const int other : fuser_.Readers(node.inputs[0])) {
        if (other <= first || merged[other] || !Agree(first, other)) continue;
        if (groups[first].empty()) groups[first] = {&node};
        groups[first].push_back(&graph_.nodes()[other]);
        merged[first] = merged[other] = true;
      }
    }
    if (std::ranges::count(merged, true) == 0) return false;

    for (int position = 0; position < graph_.node_count(); ++position) {
      const Node& node = graph_.nodes()[position];
      if (!groups[position].empty()) {
        Emit(groups[position]);
      } else if (!merged[position] &&
                 (node.outputs.empty() || !fuser_.Has(node.outputs[0]))) {
        fuser_.Copy(node);
      }
    }
    return fuser_.Finish();
  }

 private:
  // Whether the node multiplies by a weight, and at most adds another weight.
  bool IsProjection(int position) const {
    const Node& node = graph_.nodes()[position];
    return IsLinear(graph_, node) && activations_.block(position) != nullptr &&
           std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                       [&](ValueId input) {
                         return activations_.weight(input) != nullptr;
                       });
  }

  // Weights of other blocks would have to be gathered early. An adapter stays
  // apart from its frozen base, since the backward pass reads the adapter's
  // product, and recomputing that would then repeat the base's too.
  bool Agree(int first, int other) const {
    const Node& a = graph_.nodes()[first];
    const Node& b = graph_.nodes()[other];
    return IsProjection(other) && a.attributes == b.attributes &&
           activations_.block(first) == activations_.block(other) &&
           activations_.weight(a.inputs[1])->trainable ==
               activations_.weight(b.inputs[1])->trainable &&
           activations_.escapes(a.outputs[0]) ==
               activations_.escapes(b.outputs[0]) &&
           fuser_.Root(a.inputs[0]) == fuser_.Root(b.inputs[0]) &&
           graph_.type(a.inputs[0]) == graph_.type(b.inputs[0]);
  }

  // Makes a weight's casts and views now, if they stood later.
  void Hoist(ValueId weight) {
    if (fuser_.Has(weight)) return;
    const Node& node = fuser_.Producer(weight);
    for (const ValueId input : node.inputs) Hoist(input);
    fuser_.Copy(node);
  }

  void Emit(const std::vector<const Node*>& group) {
    const Node& first = *group.front();
    ValueList operands = {first.inputs[0]};
    for (size_t i = 1; i < first.inputs.size(); ++i) {
      for (const Node* node : group) {
        Hoist(node->inputs[i]);
        operands.push_back(node->inputs[i]);
      }
    }
    ValueList results;
    results.reserve(group.size());
    for (const Node* node : group) results.push_back(node->outputs[0]);
    fuser_.At(first);
    fuser_.Emit("matmul", fuser_.InputsOf({.inputs = operands}),
                first.attributes, results, graph_.types(results));
  }

  const Graph& graph_;
  Activations activations_;
  Fuser fuser_;
};

}  // namespace

Pass MergeMatmuls() {
  return {"merge_matmuls",
          [](Graph& graph, const PassContext& /*context*/) {
            return Merger(graph).Run();
          },
          /*optional=*/true};
}

}  // namespace shardwright
