#include "shardwright/passes/costs.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "shardwright/ir/collectives.h"
#include "shardwright/kernels/catalog/catalog.h"
#include "shardwright/passes/tuning.h"

namespace shardwright {

namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

// An all-reduce is a reduce-scatter and a gather.
int64_t LinkBytes(const OpDef& op, const Signature& signature) {
  return (op.code == OpCode::kAllReduce ? 2 : 1) * WholeBytes(signature);
}

// The share of a GPU's multiprocessors that NCCL's kernels keep from the
// matmuls: 16 of 132 to fill NVLink, and 4 where only the network is used.
constexpr double kNvlinkShare = 16.0 / 132;
constexpr double kNetworkShare = 4.0 / 132;

// A profile's latencies are those of a ring around one node, and around two.
// A quarter of the second is taken to be the hop across the network.
double Latency(CollectiveKind kind, const GroupSpread& spread,
               const Link& inside, const Link& between) {
  if (spread.size == 1 ||
      (spread.nodes == 1 && spread.size == spread.ranks_per_node))
    return inside.latency;
  const double hop = inside.latency / std::max(spread.ranks_per_node - 1, 1);
  const double network_hop = between.latency / 4;
  const int levels = std::bit_width(static_cast<unsigned>(spread.nodes - 1));
  // A ring, unless a tree over the nodes applies or each rank sends directly.
  double steps =
      ((spread.size - spread.nodes) * hop) + ((spread.nodes - 1) * network_hop);
  if (kind == CollectiveKind::kAllToAll) {
    steps = (spread.local - 1) * hop;
  } else if (kind == CollectiveKind::kAllReduce || spread.local == 1) {
    steps = 2 * (((spread.local - 1) * hop) + (levels * network_hop));
  }
  // Launching and meeting take time, however few the steps.
  return std::max(steps,
                  spread.nodes == 1 ? inside.latency / 2 : between.latency);
}

}  // namespace

CostModel::CostModel(const MachineProfile& machine, const Target& target,
                     const Throttles& throttles)
    : machine_(machine),
      target_(target),
      processors_(1),
      ranks_per_node_(
          throttles.ranks_per_node.value_or(RanksPerNode(machine, target))),
      inside_(machine.inside_node),
      between_(machine.between_nodes),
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
  }
  // Pretended nodes are as near as the ranks of one.
  if (throttles.network && target.device == DeviceKind::kCpu)
    between_ = inside_;
  inside_.rate = std::min(inside_.rate, throttles.link.value_or(kUnlimited));
  between_.rate =
      std::min(between_.rate, throttles.network.value_or(kUnlimited));
}

CollectiveTime CostModel::TimeOf(CollectiveKind kind, RankGroup group,
                                 int64_t bytes) const {
  const GroupSpread spread =
      GroupSpread::Of(target_.mesh(), group, ranks_per_node_);
  const LinkLoad load = LinkLoad::Of(kind, bytes, spread);
  return {Latency(kind, spread, inside_, between_),
          load.inside_bytes / inside_.rate, load.between_bytes / between_.rate};
}

CollectiveTime CostModel::TimeOf(const OpDef& op,
                                 const Signature& signature) const {
  return TimeOf(KindOf(op), GroupOf(signature.attributes),
                WholeBytes(signature));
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
  if (op.kind == OpKind::kCollective) return TimeOf(op, signature).seconds();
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
  if (stream == StreamId::kCompute) return 0;
  if (op.kind == OpKind::kCollective) {
    const double memory = Interference(LinkBytes(op, signature));
    if (target_.device == DeviceKind::kCpu) return memory;
    const CollectiveTime time = TimeOf(op, signature);
    return memory +
           (time.seconds() * (time.inside > 0 ? kNvlinkShare : kNetworkShare));
  }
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
