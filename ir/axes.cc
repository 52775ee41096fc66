#include "shardwright/ir/axes.h"

#include <span>
#include <string>
#include <utility>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

std::vector<std::vector<int>> LabelTensors(const Graph& graph,
                                           std::span<const ValueId> tensors,
                                           std::string_view side) {
  const std::vector<std::string_view> terms = absl::StrSplit(side, ',');
  std::vector<std::vector<int>> labels;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const int rank = graph.type(tensors[i]).rank();
    std::vector<int>& axes = labels.emplace_back(rank, AxisLabels::kWhole);
    if (i >= terms.size()) continue;
    std::string_view letters = terms[i];
    const bool has_leading = absl::ConsumePrefix(&letters, "...");
    const int leading = rank - static_cast<int>(letters.size());
    if (leading < 0 || (leading > 0 && !has_leading)) continue;
    // Leading axes align at their end, so they count back from -1.
    for (int axis = 0; axis < rank; ++axis)
      axes[axis] = axis < leading ? axis - leading : letters[axis - leading];
  }
  return labels;
}

}  // namespace

AxisLabels LabelAxes(const Graph& graph, const Node& node) {
  const std::string rule = node.op->axes(SignatureOf(graph, node));
  const std::pair<std::string_view, std::string_view> sides =
      absl::StrSplit(rule, "->");
  return {LabelTensors(graph, node.inputs, sides.first),
          LabelTensors(graph, node.outputs, sides.second)};
}

}  // namespace shardwright
