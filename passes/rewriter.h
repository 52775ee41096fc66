#ifndef SHARDWRIGHT_PASSES_REWRITER_H_
#define SHARDWRIGHT_PASSES_REWRITER_H_

#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/graph.h"

namespace shardwright {

// Builds a graph's successor. A pass walks the old nodes, and copies each or
// emits something else in its place. Types are inferred afresh, so a change of
// element type flows on by itself.
class Rewriter {
 public:
  // `graph` stays as it is until Finish.
  explicit Rewriter(Graph& graph);

  GraphBuilder& builder() { return builder_; }

  // Returns the new tensor for an old value. It is invalid if nothing has taken
  // the value's place.
  Tensor operator[](ValueId old_value) const { return map_[old_value]; }
  void Map(ValueId old_value, Tensor value) { map_[old_value] = value; }
  std::vector<Tensor> InputsOf(const Node& node) const;

  // Gives the next nodes the metadata of `node`, perhaps with another stream.
  void At(const Node& node) { builder_.metadata() = node.metadata; }
  void At(const Node& node, StreamId stream);
  // Puts the next nodes in the update section.
  void AtUpdate(StreamId stream = StreamId::kCompute);

  // Emits `node` and maps its outputs. `result` replaces a declared element
  // type.
  void Copy(const Node& node);
  void Copy(const Node& node, const std::vector<Tensor>& inputs,
            std::optional<DType> result = std::nullopt);

  // Replaces the graph, and says whether the new one differs.
  absl::StatusOr<bool> Finish();

 private:
  // Emits `node` without running its shape rule, if its operands have kept
  // their types.
  bool CopyUnchecked(const Node& node, std::span<const Tensor> inputs);

  Graph& graph_;
  GraphBuilder builder_;
  std::vector<Tensor> map_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_REWRITER_H_
