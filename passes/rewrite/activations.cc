#include "shardwright/passes/rewrite/activations.h"

#include <algorithm>

#include "shardwright/ir/collectives.h"
#include "shardwright/ir/joined.h"
#include "shardwright/ir/op.h"

namespace shardwright {

bool Computes(const Node& node) {
  return node.op->kind == OpKind::kKernel || MovesActivation(node);
}

Activations::Activations(const Graph& graph)
    : graph_(graph),
      segments_(graph.node_count(), -1),
      viewed_(graph.ViewedValues()),
      weights_(graph.value_count()),
      saved_(graph.value_count()),
      escapes_(graph.value_count()) {
  FindWeights();
  FindSegments();
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    for (const ValueId input : node.inputs) {
      const ValueId value = viewed_[input];
      if (node.metadata.phase != Phase::kForward) {
        saved_[value] = true;
      } else if (segments_[graph.position(value)] != segments_[position]) {
        escapes_[value] = true;
      }
    }
  }
}

void Activations::FindWeights() {
  for (const Node& node : graph_.nodes()) {
    if (const auto parameter = AsParameter(node)) {
      weights_[parameter->value] = &parameters_.emplace_back(*parameter);
    } else if (node.Is(OpCode::kView) ||
               (node.Is(OpCode::kCast) &&
                graph_.type(node.inputs[0]).dtype == DType::kF32)) {
      weights_[node.outputs[0]] = weights_[node.inputs[0]];
    }
  }
}

void Activations::FindSegments() {
  for (int position = 0; position < graph_.node_count(); ++position) {
    const Node& node = graph_.nodes()[position];
    if (node.metadata.phase != Phase::kForward ||
        (!node.outputs.empty() && weights_[node.outputs[0]] != nullptr)) {
      continue;
    }
    for (const ValueId input : node.inputs) {
      if (weights_[input] == nullptr) continue;
      const std::string& block = weights_[input]->block;
      if (blocks_.empty() || blocks_.back() != block) blocks_.push_back(block);
    }
    segments_[position] = static_cast<int>(blocks_.size()) - 1;
  }
}

// Making it again must keep nothing that is not kept anyway, and must free
// about as much as it reads.
bool Activations::IsCheap(const Node& node,
                          const std::vector<bool>& dropped) const {
  if (node.op->flops) return false;
  // A gate's one operand stands for two.
  const int64_t freed =
      graph_.type(node.outputs[0]).bytes() * (node.Is(joined::kGate) ? 2 : 1);
  return std::ranges::all_of(node.inputs, [&](ValueId input) {
    const ValueId value = viewed_[input];
    return weights_[input] != nullptr ||
           ((saved_[value] || dropped[graph_.position(value)]) &&
            graph_.type(input).bytes() <= freed);
  });
}

std::vector<bool> Activations::Dropped(const Modes& modes) const {
  std::vector<Recomputation> by_segment(blocks_.size(), Recomputation::kNone);
  for (size_t i = 0; i + 1 < blocks_.size(); ++i)
    by_segment[i] = modes(blocks_[i]);

  std::vector<bool> dropped(graph_.node_count());
  for (int position = 0; position < graph_.node_count(); ++position) {
    const Node& node = graph_.nodes()[position];
    if (segments_[position] < 0) continue;
    const Recomputation mode = by_segment[segments_[position]];
    if (node.aliasing() == Aliasing::kView) {
      dropped[position] = dropped[graph_.position(node.inputs[0])];
    } else if (mode != Recomputation::kNone && Computes(node) &&
               std::ranges::none_of(node.outputs,
                                    [&](ValueId v) { return escapes_[v]; })) {
      dropped[position] =
          mode == Recomputation::kFull || IsCheap(node, dropped);
    }
  }
  return dropped;
}

}  // namespace shardwright
