#ifndef SHARDWRIGHT_PASSES_FUSION_FUSER_H_
#define SHARDWRIGHT_PASSES_FUSION_FUSER_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {

// A Rewriter that looks through reshapes, which stand between most ops and do
// nothing. A pass may emit a value earlier or later than it stood, and in
// another shape: its reshapes are made when they are needed.
class Fuser {
 public:
  explicit Fuser(Graph& graph);

  // These query the old graph, in which a value stands for all its reshapes.
  ValueId Root(ValueId value) const { return roots_[value]; }
  int Position(ValueId value) const { return graph_.position(Root(value)); }
  const Node& Producer(ValueId value) const {
    return graph_.producer(Root(value));
  }
  // The positions of the nodes that read a value, in order. A node appears once
  // for each operand that does.
  const std::vector<int>& Readers(ValueId value) const {
    return readers_[Root(value)];
  }
  bool HasOneReader(ValueId value) const { return Readers(value).size() == 1; }
  bool IsReshape(const Node& node) const {
    return node.Is(OpCode::kView) && Root(node.outputs[0]) != node.outputs[0];
  }

  // Returns the new tensor for an old value, in its old shape or in another.
  Tensor operator[](ValueId value) {
    return As(value, graph_.type(value).shape);
  }
  Tensor As(ValueId value, const Shape& shape);
  std::vector<Tensor> InputsOf(const Node& node);
  bool Has(ValueId value) const { return rewriter_[Root(value)].valid(); }
  void Map(ValueId value, Tensor now) { rewriter_.Map(Root(value), now); }

  void At(const Node& node) { rewriter_.At(node); }
  GraphBuilder& builder() { return rewriter_.builder(); }

  // Emits `node` as it is, unless it is a reshape.
  void Copy(const Node& node);
  // Emits `op`, and maps the old values `results` to its outputs.
  void Emit(std::string_view op, const std::vector<Tensor>& inputs,
            const Attributes& attributes, const ValueList& results,
            const Types& declared = {});

  absl::StatusOr<bool> Finish() { return rewriter_.Finish(); }

 private:
  const Graph& graph_;
  Rewriter rewriter_;
  // These are indexed by old value.
  std::vector<ValueId> roots_;
  std::vector<std::vector<int>> readers_;
};

// Whether `node` gives just a x b, with or without a bias, for two matrices and
// in their type.
bool IsLinear(const Graph& graph, const Node& node);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_FUSION_FUSER_H_
