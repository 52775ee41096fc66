// What follows for a node's other tensors, by its axis rule, once one of them
// is split.

#ifndef SHARDWRIGHT_PASSES_PARTITION_NODE_CUT_H_
#define SHARDWRIGHT_PASSES_PARTITION_NODE_CUT_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "shardwright/ir/axes.h"
#include "shardwright/ir/graph.h"
#include "shardwright/passes/partition/split.h"

namespace shardwright {

struct TensorCut {
  Layout layout;
  Shape shape;  // As the node takes or gives it on one rank.
  // Empty, or what a whole operand is broadcast to before it is split.
  Shape broadcast;

  bool operator==(const TensorCut&) const = default;
};

// How a node runs on each rank with no communication.
struct NodeCut {
  std::vector<TensorCut> operands;
  std::vector<TensorCut> results;

  // Whether each rank gets a term of the result, as when a matmul's inner axis
  // is split.
  bool sums() const { return !results.front().layout; }
  bool operator==(const NodeCut&) const = default;
};

class NodeCutter {
 public:
  // `graph` must outlive it.
  explicit NodeCutter(const Graph& graph);

  // These give nothing if the node cannot run that way.
  std::optional<NodeCut> ByOperand(const Node& node, size_t operand,
                                   const Split& split) const;
  std::optional<NodeCut> ByResult(const Node& node, size_t result,
                                  const Split& split) const;

  // Where the entries that an operand's split divides lie in a result. Unlike a
  // cut, it follows a sequence too.
  Layout Follow(const Node& node, size_t operand, const Split& split,
                size_t result) const;

  // Whether the node mixes the entries of a sequence.
  bool HasSequence(const Node& node) const;

 private:
  // Null for a node with no rule.
  const AxisLabels* LabelsOf(const Node& node) const;
  std::optional<NodeCut> Cut(const Node& node, ValueId value,
                             const std::vector<int>& labels,
                             const Split& split) const;

  const Graph& graph_;
  std::vector<int> uses_;
  mutable std::vector<std::optional<AxisLabels>> labels_;  // By position.
};

// Whether the node only gives its operand another shape.
bool IsReshape(const Graph& graph, const Node& node);

// By value: whether it is a parameter, perhaps cast, reshaped or transposed.
std::vector<bool> FindWeights(const Graph& graph);

// Whether the node multiplies rows by a matrix of weights.
bool IsLayer(const Graph& graph, const Node& node,
             const std::vector<bool>& weights);

// "matmul in model.layers.*.mlp": it stands for the node in every layer.
std::string DescribeAlike(const Node& node);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_PARTITION_NODE_CUT_H_
