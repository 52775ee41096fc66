#include "shardwright/passes/decisions.h"

#include <algorithm>

#include "shardwright/base/status.h"

namespace shardwright {

DecisionTable DecisionTable::ForStage(const Graph& graph, int stage,
                                      int ranks) {
  if (ranks == 1) stage = 0;
  const Decision decision{
      .sharded = stage >= 1,
      .residency = stage >= 3 ? Residency::kBlock : Residency::kStep,
      .reduction = stage >= 2 ? Reduction::kEveryMicroStep : Reduction::kOnce};
  DecisionTable table;
  for (const Node& node : graph.nodes()) {
    if (node.Is("parameter")) {
      table.Set(node.attributes.String("name"), decision);
    }
  }
  return table;
}

Recomputation DecisionTable::recomputation(const std::string& block) const {
  const auto found = recomputation_.find(block);
  return found == recomputation_.end() ? Recomputation::kNone : found->second;
}

bool DecisionTable::OffloadsState() const {
  return std::ranges::any_of(decisions_, [](const auto& row) {
    return row.second.placement != Placement();
  });
}

absl::StatusOr<Decision> DecisionTable::Get(
    const std::string& parameter) const {
  const auto found = decisions_.find(parameter);
  if (found == decisions_.end()) {
    return Internal("the decision table has no row for '", parameter, "'");
  }
  return found->second;
}

}  // namespace shardwright
