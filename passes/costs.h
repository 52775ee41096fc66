#ifndef SHARDWRIGHT_PASSES_COSTS_H_
#define SHARDWRIGHT_PASSES_COSTS_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "shardwright/ir/graph.h"
#include "shardwright/ir/links.h"
#include "shardwright/ir/mesh.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/target.h"
#include "shardwright/passes/machine.h"

namespace shardwright {

// Limits on a rank's transfers, in bytes a second.
struct Throttles {
  std::optional<double> link;
  std::optional<double> host;
  std::optional<double> disk;
  std::optional<double> network;  // Of a node, which its ranks share.
  // For CPU ranks that are on several nodes, or pretend to be.
  std::optional<int> ranks_per_node;
};

// The time of a collective. It holds each link that it uses until it ends.
struct CollectiveTime {
  double seconds() const { return latency + std::max(inside, between); }

  double latency = 0;
  // What its bytes take inside the nodes, and between them.
  double inside = 0;
  double between = 0;
};

// How long ops take on one rank of a target.
//
// A kernel takes the launch time, plus its operations over the rate that the
// back end gives for it, plus its bytes over the memory rate. Adding the two,
// rather than taking the larger, is what makes a matmul with few rows slower
// per operation. A call that the profile has tuned takes its measured time.
// A collective takes the latencies of its algorithm's steps, plus the time of
// its bytes on the busier level of link.
class CostModel {
 public:
  CostModel() : CostModel(GenericCpuProfile(1, 0), {}) {}
  CostModel(const MachineProfile& machine, const Target& target,
            const Throttles& throttles = {});

  // The time for which an op occupies its stream. A collective occupies the
  // link for that time too.
  double Seconds(const OpDef& op, const Signature& signature,
                 StreamId stream = StreamId::kCompute) const;
  double Seconds(const Graph& graph, const Node& node) const;

  CollectiveTime TimeOf(CollectiveKind kind, RankGroup group,
                        int64_t bytes) const;
  CollectiveTime TimeOf(const OpDef& op, const Signature& signature) const;
  // The time of a gather or a reduce-scatter of whole tensors of this size.
  double GatherSeconds(RankGroup group, int64_t bytes) const {
    return TimeOf(CollectiveKind::kAllGather, group, bytes).seconds();
  }
  // The time of a copy between tiers, without its launch.
  double CopySeconds(Route route, int64_t bytes) const;
  // The time to read or write so many bytes in the device's or the host's
  // memory.
  double MemorySeconds(int64_t bytes, Tier tier = Tier::kDevice) const;
  // The time that the compute stream loses to a transfer, which reads and
  // writes the same memory.
  double Interference(int64_t bytes) const { return MemorySeconds(2 * bytes); }

  // The time that the compute stream loses to any op. It is 0 for an op on the
  // compute stream.
  double Interference(const OpDef& op, const Signature& signature,
                      StreamId stream) const;

  // The profile's entry for a call, whichever kernel the call asks for, or
  // null.
  const TunedKernel* Winner(const OpDef& op, const Signature& signature) const;
  // The same, but null unless the call gets the entry's kernel on this target.
  const TunedKernel* Tuned(const OpDef& op, const Signature& signature) const;
  bool has_tuned_kernels() const { return !machine_.kernels.empty(); }

  int ranks_per_node() const { return ranks_per_node_; }
  // Whether collectives that run at once share a link. If not, they queue.
  bool shares_links() const { return target_.device == DeviceKind::kCuda; }

 private:
  MachineProfile machine_;
  Target target_;
  double processors_;  // How many of the profile's processors one rank has.
  int ranks_per_node_;
  Link inside_;
  Link between_;

  // This rank's share of each of these rates.
  double host_rate_;
  double disk_rate_;
  double host_memory_rate_;
};

// The bytes of a collective's whole tensors.
int64_t WholeBytes(const Signature& signature);
int64_t WholeBytes(const Graph& graph, const Node& node);

// For each position, and one past the last, when the compute stream would get
// there if it never waited, nor made a copy between tiers itself.
std::vector<double> ComputeClock(const Graph& graph, const CostModel& costs);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_COSTS_H_
