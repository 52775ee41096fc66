#include "shardwright/passes/decisions.h"

#include <algorithm>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/ir/node_views.h"

namespace shardwright {

DecisionTable DecisionTable::ForStage(const Graph& graph, int stage,
                                      const Mesh& mesh) {
  DecisionTable table;
  Rows rows;
  for (const Node& node : graph.nodes()) {
    const auto parameter = AsParameter(node);
    if (!parameter || !rows.emplace(parameter->name, rows.size()).second)
      continue;
    const WeightSplit split = SplitOf(node);
    const int own = mesh.Size(split.sharers()) == 1 ? 0 : stage;
    table.decisions_.push_back(
        {.sharded = own >= 1,
         .residency = own >= 3 ? Residency::kBlock : Residency::kStep,
         .reduction = own >= 2 ? Reduction::kEveryMicroStep : Reduction::kOnce,
         .split = split});
  }
  table.rows_ = std::make_shared<Rows>(std::move(rows));
  return table;
}

void DecisionTable::Set(const std::string& parameter, Decision decision) {
  if (const auto found = rows_->find(parameter); found != rows_->end()) {
    decisions_[found->second] = decision;
    return;
  }
  auto rows = std::make_shared<Rows>(*rows_);
  rows->emplace(parameter, decisions_.size());
  rows_ = std::move(rows);
  decisions_.push_back(decision);
}

Recomputation DecisionTable::recomputation(const std::string& block) const {
  const auto found = recomputation_.find(block);
  return found == recomputation_.end() ? Recomputation::kNone : found->second;
}

bool DecisionTable::operator==(const DecisionTable& other) const {
  return transfers_ == other.transfers_ && decisions_ == other.decisions_ &&
         recomputation_ == other.recomputation_ &&
         offloaded_ == other.offloaded_ && slices_ == other.slices_ &&
         (rows_ == other.rows_ || *rows_ == *other.rows_);
}

bool DecisionTable::OffloadsState() const {
  return std::ranges::any_of(decisions_, [](const Decision& decision) {
    return decision.placement != Placement();
  });
}

absl::StatusOr<Decision> DecisionTable::Get(
    const std::string& parameter) const {
  const auto found = rows_->find(parameter);
  if (found == rows_->end()) {
    return Internal("the decision table has no row for '", parameter, "'");
  }
  return decisions_[found->second];
}

}  // namespace shardwright
