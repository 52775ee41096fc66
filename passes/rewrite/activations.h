#ifndef SHARDWRIGHT_PASSES_REWRITE_ACTIVATIONS_H_
#define SHARDWRIGHT_PASSES_REWRITE_ACTIVATIONS_H_

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "shardwright/ir/graph.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/passes/decisions.h"

namespace shardwright {

// Whether the node makes its results anew, in line on the compute stream.
bool Computes(const Node& node);

// What a micro-step's forward nodes hand to its backward nodes, block by block.
// It reads a graph that has been differentiated, and not yet unrolled.
//
// A block's segment of the forward pass runs from a use of its weights to the
// next use of another block's.
class Activations {
 public:
  using Modes = std::function<Recomputation(const std::string& block)>;

  // `graph` must outlive it.
  explicit Activations(const Graph& graph);

  // For each node, whether its results are dropped after the forward pass, to
  // be made again if backward needs them. Nothing is dropped in the last
  // segment, whose backward pass comes at once.
  std::vector<bool> Dropped(const Modes& modes) const;

  // The block of the forward node at a position. Null before the first block.
  const std::string* block(int position) const {
    return segments_[position] < 0 ? nullptr : &blocks_[segments_[position]];
  }

  bool InLastSegment(int position) const {
    return segments_[position] + 1 == std::ssize(blocks_);
  }
  // Whether a backward node reads the value or a view of it. The value must not
  // be a view itself.
  bool saved(ValueId value) const { return saved_[value]; }
  // Whether a later segment reads the value or a view of it. A node with such a
  // result is never dropped, so a fusion must not give that node another result
  // which could have been dropped.
  bool escapes(ValueId value) const { return escapes_[value]; }

  // The parameter of which a value is only a cast or a view, or null.
  const ParameterView* weight(ValueId value) const { return weights_[value]; }
  ValueId viewed(ValueId value) const { return viewed_[value]; }

 private:
  void FindWeights();
  void FindSegments();
  bool IsCheap(const Node& node, const std::vector<bool>& dropped) const;

  const Graph& graph_;
  std::vector<std::string> blocks_;  // By segment.
  std::vector<int> segments_;        // By position; -1 outside any.
  std::deque<ParameterView> parameters_;
  // These are indexed by value.
  std::vector<ValueId> viewed_;
  std::vector<const ParameterView*> weights_;
  std::vector<bool> saved_;
  std::vector<bool> escapes_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_REWRITE_ACTIVATIONS_H_
