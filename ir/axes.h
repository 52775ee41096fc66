// Axis rules: how the axes of an op's operands become those of its results.
//
// A rule is written as for einsum, with a term for each tensor. A matmul's is
// "...mk,...kn->...mn". The op works on each index of a letter by itself, and
// sums over a letter that no result has. "..." stands for the leading axes,
// which broadcast. "*" is an axis along which the op combines elements in any
// other way, as softmax does: "...*->...*". A tensor with no term is all "*".
// A capital letter is a sequence: each index has its own result, which depends
// on earlier ones of the same sample, as in causal attention.

#ifndef SHARDWRIGHT_IR_AXES_H_
#define SHARDWRIGHT_IR_AXES_H_

#include <string_view>
#include <vector>

#include "shardwright/ir/graph.h"

namespace shardwright {

// One for each axis that a tensor can have.
inline constexpr std::string_view kAxisLetters = "abcdef";
static_assert(kAxisLetters.size() == kMaxRank);

// A rule for one node. Axes that correspond have the same label.
struct AxisLabels {
  static constexpr int kWhole = '*';

  static constexpr bool IsSequence(int label) {
    return label >= 'A' && label <= 'Z';
  }

  // By tensor, and then by axis.
  std::vector<std::vector<int>> operands;
  std::vector<std::vector<int>> results;
};

// The node's op must have a rule.
AxisLabels LabelAxes(const Graph& graph, const Node& node);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_AXES_H_
