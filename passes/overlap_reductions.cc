#include <algorithm>
#include <deque>
#include <set>
#include <string>
#include <vector>

#include "shardwright/ir/op.h"
#include "shardwright/passes/passes.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// In floating point, since a long step's count can pass 2^63.
double ComputeOf(const Graph& graph, const Node& node) {
  if (node.metadata.stream != StreamId::kCompute) return 0;
  return static_cast<double>(CostOf(*node.op, SignatureOf(graph, node)).flops);
}

// The backward computation of an average block.
double BlockCompute(const Graph& graph) {
  std::set<std::string> blocks;
  double flops = 0;
  for (const Node& node : graph.nodes()) {
    if (node.Is("state")) blocks.insert(node.attributes.String("block"));
    if (node.metadata.section == Section::kFirst &&
        node.metadata.phase == Phase::kBackward) {
      flops += ComputeOf(graph, node);
    }
  }
  return flops / static_cast<double>(std::max<size_t>(blocks.size(), 1));
}

struct InFlight {
  const Node* node;
  std::vector<Tensor> buffers;
  double until;  // A reading of the clock.
};

absl::StatusOr<bool> Run(Graph& graph, const PassContext& context) {
  if (context.target.ranks == 1) return false;
  const double hold = BlockCompute(graph);
  Rewriter rewriter(graph);
  std::deque<InFlight> flights;
  double clock = 0;  // The compute stream's operations so far.

  const auto land = [&] {
    rewriter.At(*flights.front().node, StreamId::kCompute);
    rewriter.builder().Add("done", flights.front().buffers);
    flights.pop_front();
  };
  for (const Node& node : graph.nodes()) {
    // A lifetime cannot wrap round the loop, so each ends with its section.
    while (!flights.empty() &&
           (clock >= flights.front().until ||
            flights.front().node->metadata.section != node.metadata.section)) {
      land();
    }
    rewriter.Copy(node);
    clock += ComputeOf(graph, node);
    if (node.metadata.stream != StreamId::kReduce) continue;
    // What it overwrites lives on as its result.
    std::vector<Tensor> buffers = rewriter.InputsOf(node);
    if (node.op->aliasing == Aliasing::kOverwrites) {
      buffers.erase(buffers.begin(),
                    buffers.begin() + std::ssize(node.outputs));
    }
    if (!buffers.empty()) flights.push_back({&node, buffers, clock + hold});
  }
  while (!flights.empty()) land();
  return rewriter.Finish();
}

}  // namespace

Pass OverlapReductions() {
  return {"overlap_reductions", Run, /*optional=*/true};
}

}  // namespace shardwright
