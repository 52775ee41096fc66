#include "shardwright/passes/rewriter.h"

#include <algorithm>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/ir/op.h"

namespace shardwright {

Rewriter::Rewriter(Graph& graph) : graph_(graph), map_(graph.value_count()) {
  builder_.PinLocations();
  builder_.ReserveLike(graph);
}

std::vector<Tensor> Rewriter::InputsOf(const Node& node) const {
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) inputs.push_back(map_[input]);
  return inputs;
}

void Rewriter::At(const Node& node, StreamId stream) {
  At(node);
  builder_.metadata().stream = stream;
}

void Rewriter::AtUpdate(StreamId stream) {
  builder_.metadata() = {
      .phase = Phase::kUpdate, .section = Section::kUpdate, .stream = stream};
}

bool Rewriter::CopyUnchecked(const Node& node, std::span<const Tensor> inputs) {
  if (inputs.size() != node.inputs.size()) return false;
  ValueList ids;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].valid() || inputs[i].builder() != &builder_) return false;
    const TensorType& now = builder_.graph().type(inputs[i].id());
    const TensorType& before = graph_.type(node.inputs[i]);
    if (&now != &before && now != before) return false;
    ids.push_back(inputs[i].id());
  }
  const Node& copy = builder_.AddLike(node, std::move(ids), graph_);
  for (size_t i = 0; i < node.outputs.size(); ++i)
    Map(node.outputs[i], {&builder_, copy.outputs[i]});
  return true;
}

void Rewriter::Copy(const Node& node) {
  absl::InlinedVector<Tensor, 4> inputs;
  for (const ValueId input : node.inputs) inputs.push_back(map_[input]);
  At(node);
  if (!CopyUnchecked(node, inputs)) Copy(node, {inputs.begin(), inputs.end()});
}

void Rewriter::Copy(const Node& node, const std::vector<Tensor>& inputs,
                    std::optional<DType> result) {
  At(node);
  if (!result && CopyUnchecked(node, inputs)) return;
  Types declared = graph_.types(node.outputs);
  if (result && !declared.empty()) declared[0].dtype = *result;
  const std::vector<Tensor> outputs =
      builder_.Add(node.op->name, inputs, node.attributes, std::move(declared));
  for (size_t i = 0; i < outputs.size(); ++i) Map(node.outputs[i], outputs[i]);
}

absl::StatusOr<bool> Rewriter::Finish() {
  SW_ASSIGN_OR_RETURN(Graph next, builder_.Finish());
  const bool changed = next != graph_;
  graph_ = std::move(next);
  return changed;
}

}  // namespace shardwright
