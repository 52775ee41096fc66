#include "shardwright/passes/costs.h"

#include <algorithm>
#include <limits>

#include "shardwright/kernels/catalog/catalog.h"
#include "shardwright/passes/tuning.h"

namespace shardwright {

namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

// An all-reduce is a reduce-scatter and a gather.
int64_t LinkBytes(const OpDef& op, const Signature& signature) {
  return (op.code == OpCode::kAllReduce ? 2 : 1) * WholeBytes(signature);
}

// How many operands of an all-to-all leave each node. A ring takes its tensor
// out of a node once, but here each of the node's GPUs sends most of its own.
double Crossings(const MachineProfile& machine, const Target& target) {
  if (target.device == DeviceKind::kCpu || target.ranks <= machine.processors) {
    return 0;
  }
  const double gpus = machine.processors;
  return gpus * (1 - (gpus / target.ranks));
}

}  // namespace

CostModel::CostModel(const MachineProfile& machine, const Target& target,
                     const Throttles& throttles)
    : machine_(machine),
      target_(target),
      processors_(1),
      link_(machine.inside_node),

      host_rate_(
          std::min(machine.host_rate, throttles.host.value_or(kUnlimited))) {
  const int neighbours = RanksPerNode(machine, target);
  disk_rate_ = std::min(machine.disk_rate / neighbours,
                        throttles.disk.value_or(kUnlimited));
  host_memory_rate_ = machine.host_memory_rate / neighbours;
  if (target.device == DeviceKind::kCpu) {
    processors_ = std::min<double>(
        target.threads, static_cast<double>(machine.processors) / target.ranks);
    host_memory_rate_ = machine.memory_rate * processors_;
  } else if (target.ranks > machine.processors) {
    // A ring is as fast as its slowest hop.
    link_ = {std::max(link_.latency, machine.between_nodes.latency),
             std::min(link_.rate, machine.between_nodes.rate)};
  }
  link_.rate = std::min(link_.rate, throttles.link.value_or(kUnlimited));
}

double CostModel::LinkSeconds(int64_t bytes) const {
  return link_.latency + (static_cast<double>(bytes) / link_.rate);
}

double CostModel::CopySeconds(Route route, int64_t bytes) const {
  const auto touches = [&](Tier tier) {
    return route.from == tier || route.to == tier;
  };
  return static_cast<double>(bytes) /
         std::min(touches(Tier::kDevice) ? host_rate_ : kUnlimited,
                  touches(Tier::kDisk) ? disk_rate_ : kUnlimited);
}

double CostModel::MemorySeconds(int64_t bytes, Tier tier) const {
  return static_cast<double>(bytes) / (tier == Tier::kDevice
                                           ? machine_.memory_rate * processors_
                                           : host_memory_rate_);
}

const TunedKernel* CostModel::Winner(const OpDef& op,
                                     const Signature& signature) const {
  if (!has_tuned_kernels() || !IsTunable(op, signature)) return nullptr;
  const auto found = machine_.kernels.find(CallName(op, signature));
  return found == machine_.kernels.end() ? nullptr : &found->second;
}

const TunedKernel* CostModel::Tuned(const OpDef& op,
                                    const Signature& signature) const {
  const TunedKernel* winner = Winner(op, signature);
  const bool runs =
      winner != nullptr &&
      winner->kernel == catalog::ChooseKernel(op, signature, target_).name;
  return runs ? winner : nullptr;
}

double CostModel::Seconds(const OpDef& op, const Signature& signature,
                          StreamId stream) const {
  if (op.kind == OpKind::kFree || op.kind == OpKind::kAbstract) return 0;
  if (op.kind == OpKind::kCollective) {
    const int64_t bytes = LinkBytes(op, signature);
    if (op.code != OpCode::kAllToAll) return LinkSeconds(bytes);
    return std::max(LinkSeconds(bytes),
                    link_.latency + (static_cast<double>(bytes) *
                                     Crossings(machine_, target_) /
                                     machine_.between_nodes.rate));
  }
  const Cost cost = CostOf(op, signature);
  if (op.kind == OpKind::kMove) {
    return machine_.launch_seconds +
           CopySeconds(Route::Of(signature.attributes), cost.bytes);
  }
  // The host only runs updates, which wait for memory.
  if (IsOnHost(stream)) {
    return machine_.launch_seconds + MemorySeconds(cost.bytes, Tier::kHost);
  }
  if (const TunedKernel* tuned = Tuned(op, signature)) {
    return static_cast<double>(cost.flops) / tuned->flops;
  }
  const catalog::KernelChoice kernel =
      catalog::ChooseKernel(op, signature, target_);
  const double peak = kernel.unit == catalog::Unit::kFloat32
                          ? machine_.fp32_flops
                          : machine_.bf16_flops;
  const double rate = peak * kernel.efficiency * processors_;
  return machine_.launch_seconds + (static_cast<double>(cost.flops) / rate) +
         MemorySeconds(cost.bytes);
}

double CostModel::Seconds(const Graph& graph, const Node& node) const {
  if (node.op->kind == OpKind::kFree) return 0;
  return Seconds(*node.op, SignatureOf(graph, node), node.metadata.stream);
}

double CostModel::Interference(const OpDef& op, const Signature& signature,
                               StreamId stream) const {
  if (op.kind == OpKind::kCollective)
    return Interference(LinkBytes(op, signature));
  if (stream == StreamId::kCompute) return 0;
  if (op.kind == OpKind::kMove)
    return Interference(signature.inputs[0].bytes());
  // A kernel on another stream of the device takes its whole time from compute.
  return IsOnHost(stream) ? 0 : Seconds(op, signature, stream);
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
    const bool computes = node.metadata.stream == StreamId::kCompute &&
                          node.op->kind != OpKind::kMove;
    clock.push_back(clock.back() + (computes ? costs.Seconds(graph, node) : 0));
  }
  return clock;
}

}  // namespace shardwright
