#include "shardwright/passes/costs.h"

#include <algorithm>
#include <limits>

namespace shardwright {

CostModel::CostModel(const MachineProfile& machine, const Target& target,
                     std::optional<double> throttle)
    : machine_(machine),
      processors_(1),
      link_(machine.inside_node),
      throttle_(throttle.value_or(std::numeric_limits<double>::infinity())) {
  if (target.device == DeviceKind::kCpu) {
    processors_ = std::min<double>(
        target.threads, static_cast<double>(machine.processors) / target.ranks);
  } else if (target.ranks > machine.processors) {
    // A ring is as fast as its slowest hop.
    link_ = {std::max(link_.latency, machine.between_nodes.latency),
             std::min(link_.rate, machine.between_nodes.rate)};
  }
  link_.rate = std::min(link_.rate, throttle_);
}

double CostModel::LinkSeconds(int64_t bytes) const {
  return link_.latency + (static_cast<double>(bytes) / link_.rate);
}

double CostModel::MemorySeconds(int64_t bytes) const {
  return static_cast<double>(bytes) / (machine_.memory_rate * processors_);
}

double CostModel::Seconds(const OpDef& op, const Signature& signature) const {
  if (op.kind == OpKind::kFree || op.kind == OpKind::kAbstract) return 0;
  if (op.kind == OpKind::kCollective) {
    // An all-reduce is a reduce-scatter and a gather, but is throttled as one.
    const int64_t bytes = WholeBytes(signature);
    const bool both_ways =
        op.aliasing == Aliasing::kOverwrites && link_.rate < throttle_;
    return LinkSeconds(both_ways ? 2 * bytes : bytes);
  }
  const Cost cost = CostOf(op, signature);
  const bool narrow = std::ranges::count(signature.inputs, DType::kBF16,
                                         &TensorType::dtype) > 0;
  const double rate = (narrow ? machine_.bf16_flops : machine_.fp32_flops) *
                      op.efficiency * processors_;
  return machine_.launch_seconds + (static_cast<double>(cost.flops) / rate) +
         MemorySeconds(cost.bytes);
}

double CostModel::Seconds(const Graph& graph, const Node& node) const {
  if (node.op->kind == OpKind::kFree) return 0;
  return Seconds(*node.op, SignatureOf(graph, node));
}

int64_t WholeBytes(const Signature& signature) {
  int64_t bytes = 0;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    bytes +=
        std::max(signature.inputs[i].bytes(), signature.outputs[i].bytes());
  }
  return bytes;
}

int64_t WholeBytes(const Graph& graph, const Node& node) {
  return WholeBytes(SignatureOf(graph, node));
}

std::vector<double> ComputeClock(const Graph& graph, const CostModel& costs) {
  std::vector<double> clock = {0};
  clock.reserve(graph.node_count() + 1);
  for (const Node& node : graph.nodes()) {
    const bool computes = node.metadata.stream == StreamId::kCompute;
    clock.push_back(clock.back() + (computes ? costs.Seconds(graph, node) : 0));
  }
  return clock;
}

}  // namespace shardwright
