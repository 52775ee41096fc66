#include <map>
#include <string>
#include <vector>

#include "shardwright/passes/passes.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// The gathers of one visit to a block.
struct Visit {
  std::string block;
  Section section;
  int begin;  // The position of its first gather.
  // Each gather, after the state and the cast that it reads.
  std::vector<int> nodes;
};

std::vector<Visit> FindVisits(const Graph& graph) {
  std::vector<Visit> visits;
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    if (!node.Is("all_gather") || node.inputs.size() != 1) continue;
    std::vector<int> chain = {graph.position(node.inputs[0]), position};
    if (const Node& source = graph.nodes()[chain[0]]; source.Is("cast")) {
      chain.insert(chain.begin(), graph.position(source.inputs[0]));
    }
    const Node& state = graph.nodes()[chain[0]];
    if (!state.Is("state")) continue;

    const std::string& block = state.attributes.String("block");
    if (visits.empty() || visits.back().block != block ||
        visits.back().section != node.metadata.section) {
      visits.push_back({block, node.metadata.section, position});
    }
    std::vector<int>& nodes = visits.back().nodes;
    nodes.insert(nodes.end(), chain.begin(), chain.end());
  }
  return visits;
}

absl::StatusOr<bool> Run(Graph& graph, const PassContext& /*context*/) {
  // The nodes to emit ahead of the node at a position. Nothing moves into
  // another section, so a section's first visit has no head start.
  std::map<int, std::vector<int>> early;
  const std::vector<Visit> visits = FindVisits(graph);
  for (size_t i = 0; i < visits.size(); ++i) {
    const bool follows = i > 0 && visits[i - 1].section == visits[i].section;
    std::vector<int>& nodes = early[visits[follows ? i - 1 : i].begin];
    nodes.insert(nodes.end(), visits[i].nodes.begin(), visits[i].nodes.end());
  }
  if (early.empty()) return false;

  Rewriter rewriter(graph);
  std::vector<bool> emitted(graph.node_count());
  const auto emit = [&](int position) {
    if (!emitted[position]) rewriter.Copy(graph.nodes()[position]);
    emitted[position] = true;
  };
  for (int position = 0; position < graph.node_count(); ++position) {
    if (const auto found = early.find(position); found != early.end()) {
      for (const int moved : found->second) emit(moved);
    }
    emit(position);
  }
  return rewriter.Finish();
}

}  // namespace

Pass PrefetchGathers() { return {"prefetch_gathers", Run, /*optional=*/true}; }

}  // namespace shardwright
