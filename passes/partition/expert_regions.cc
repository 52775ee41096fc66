#include "shardwright/passes/partition/expert_regions.h"

#include <algorithm>

namespace shardwright {

ExpertRegions::ExpertRegions(const Graph& graph, const NodeCutter& cutter)
    : graph_(graph), sorts_(graph.value_count()) {
  for (const Node& node : graph.nodes()) {
    const Node* sort = Find(node);
    if (sort == nullptr) continue;
    if (!IsRegular(node, *sort, cutter)) irregular_.insert(sort);
    if (node.Is("combine")) continue;
    for (const ValueId output : node.outputs) sorts_[output] = sort;
  }
}

const Node* ExpertRegions::Find(const Node& node) const {
  for (const ValueId input : node.inputs) {
    if (IsInside(input)) return sorts_[input];
  }
  return node.Is("sort_by_group") ? &node : nullptr;
}

const Node* ExpertRegions::SortOf(const Node& node) const {
  const Node* sort = Find(node);
  return irregular_.contains(sort) ? nullptr : sort;
}

bool ExpertRegions::IsGrouped(const Node& node) const {
  const Node* sort = Find(node);
  return sort != nullptr &&
         std::ranges::count(node.inputs, sort->outputs[1]) > 0;
}

bool ExpertRegions::IsRegular(const Node& node, const Node& sort,
                              const NodeCutter& cutter) const {
  const ValueId slots = sort.outputs[0];
  if (&node == &sort) return graph_.type(slots).rank() >= 2;
  const auto is_rows = [&](ValueId value) {
    return sorts_[value] == &sort &&
           graph_.position(value) != graph_.position(slots);
  };
  if (node.Is("dispatch") || node.Is("combine")) {
    return node.inputs[1] == slots && !IsInside(node.inputs[2]) &&
           (node.Is("combine") ? is_rows(node.inputs[0])
                               : !IsInside(node.inputs[0]));
  }
  const int64_t rows = graph_.type(slots).elements();
  if (node.outputs.size() != 1 || graph_.type(node.outputs[0]).rank() == 0 ||
      graph_.type(node.outputs[0]).dim(0) != rows)
    return false;
  if (IsGrouped(node)) return is_rows(node.inputs[0]);
  // Any other operand's gradient would be a sum over the rows, of which some
  // may be another rank's.
  const bool reads_only_rows =
      std::ranges::all_of(node.inputs, [&](ValueId input) {
        return is_rows(input) || (graph_.producer(input).Is(OpCode::kFill) &&
                                  graph_.type(input).elements() == 1);
      });
  const int64_t width = graph_.type(node.outputs[0]).elements() / rows;
  return reads_only_rows && !node.Is("dropout") &&
         (rows == 1 || cutter.ByResult(node, 0, {1, rows, width, rows}));
}

Types WithRows(const Graph& graph, const Node& node, int64_t rows) {
  Types types = graph.types(node.outputs);
  types.front().shape.front() = rows;
  return types;
}

}  // namespace shardwright
