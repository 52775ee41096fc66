#include "shardwright/passes/rewriter.h"

#include <algorithm>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/ir/op.h"

namespace shardwright {

Rewriter::Rewriter(Graph& graph) : graph_(graph), map_(graph.value_count()) {
  builder_.PinLocations();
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

void Rewriter::Copy(const Node& node, const std::vector<Tensor>& inputs,
                    std::optional<DType> result) {
  At(node);
  Types declared = graph_.types(node.outputs);
  const auto same_type = [&](const Tensor& input, ValueId old_value) {
    return input.valid() &&
           builder_.graph().type(input.id()) == graph_.type(old_value);
  };
  if (!result && std::ranges::equal(inputs, node.inputs, same_type)) {
    ValueId next = builder_.graph().value_count();
    builder_.AddLike(node, inputs, declared);
    for (const ValueId output : node.outputs) Map(output, {&builder_, next++});
    return;
  }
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
