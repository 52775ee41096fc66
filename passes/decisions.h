// The decision table: what the planner chose for each parameter and block.
// Passes act on it and choose nothing themselves. A ZeRO stage is one way of
// filling it in.

#ifndef SHARDWRIGHT_PASSES_DECISIONS_H_
#define SHARDWRIGHT_PASSES_DECISIONS_H_

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/mesh.h"
#include "shardwright/ir/state.h"
#include "shardwright/ir/tier.h"

namespace shardwright {

// How long a gathered weight stays, from least memory to least traffic.
enum class Residency : uint8_t {
  kBlock,      // Until another block's weights are used.
  kPhase,      // Until the forward or the backward pass ends.
  kMicroStep,  // From forward to backward.
  kStep,
};

// When a gradient is summed over the ranks.
enum class Reduction : uint8_t {
  kEveryMicroStep,  // The rank keeps only a shard of the gradient.
  kOnce,            // The gradient accumulates whole until the last micro-step.
};

// Where a rank keeps its part of a parameter's tensors.
struct Placement {
  // The copy that the model reads: the working copy, or the master if there is
  // none.
  Tier weight = Tier::kDevice;
  // The optimizer's slots, and a master that only the update reads.
  Tier optimizer = Tier::kDevice;
  // The gradient that the update reads, from the time that its first part is
  // made.
  Tier gradient = Tier::kDevice;
  // Where the update is computed: on the device or on the host.
  Tier update = Tier::kDevice;

  auto operator<=>(const Placement&) const = default;
};

struct Decision {
  // Whether master and optimizer state are sharded over split.sharers(). If
  // not, the weight is always whole, and its gradient is all-reduced once.
  bool sharded = false;
  Residency residency = Residency::kStep;
  Reduction reduction = Reduction::kOnce;
  Placement placement;
  // This is partitioning's choice, and no plan changes it.
  WeightSplit split;

  ShardLayout LayoutOf(int64_t elements, const Mesh& mesh) const {
    return {elements, sharded ? mesh.Size(split.sharers()) : 1};
  }
  // The ranks whose state, taken together, has each element once.
  RankGroup owners() const {
    return sharded ? WeightSplit().sharers() : split.group;
  }

  auto operator<=>(const Decision&) const = default;
};

// Which of a block's activations are made again in backward, not kept.
enum class Recomputation : uint8_t {
  kNone,
  kCheap,  // Those that elementwise ops and norms can make from kept ones.
  kFull,   // All but what later blocks read.
};

// How transfers are grouped, and how far they may run from the computation. A
// collective's size is that of its whole tensors.
struct TransferPolicy {
  // Caps on a bucket. 0 gives each tensor a collective of its own.
  int64_t gather_bucket = 0;
  int64_t reduce_bucket = 0;
  // A gather may start while up to this much of other gathers is yet to be
  // used, and a reduction's buffer is held until this much more has followed
  // it. 0 turns the overlap off.
  int64_t gather_window = 0;
  int64_t reduce_window = 0;
  // The size up to which a schedule that fills memory may grow the arena.
  int64_t arena_limit = 0;
  // How far each stream that copies between tiers may run ahead or behind, in
  // bytes.
  int64_t copy_window = 0;
  // An update of offloaded state takes this many elements at a time. 0 leaves
  // the tensors whole.
  int64_t update_piece = 0;
  // The arena size that a schedule which swaps optimizer state must keep to.
  std::optional<int64_t> swap_limit;

  bool operator==(const TransferPolicy&) const = default;
};

class DecisionTable {
 public:
  // Gives every parameter of `graph` the choices of a stage from 0 to 3. For
  // one that no other rank could share, all stages are alike.
  static DecisionTable ForStage(const Graph& graph, int stage,
                                const Mesh& mesh);

  void Set(const std::string& parameter, Decision decision);
  absl::StatusOr<Decision> Get(const std::string& parameter) const;

  void SetRecomputation(const std::string& block, Recomputation mode) {
    recomputation_[block] = mode;
  }
  Recomputation recomputation(const std::string& block) const;

  // The token-wise parts of each block that is recomputed in full run in this
  // many slices of the sequence. Any other block keeps its wide tensors anyway.
  void SetSlices(int slices) { slices_ = slices; }
  int slices() const { return slices_; }

  // Sets whether a block's saved activations wait for backward on the host.
  void SetOffloaded(const std::string& block, bool offloaded) {
    if (offloaded) {
      offloaded_.insert(block);
    } else {
      offloaded_.erase(block);
    }
  }
  bool offloaded(const std::string& block) const {
    return offloaded_.contains(block);
  }
  bool OffloadsActivations() const { return !offloaded_.empty(); }
  bool OffloadsState() const;

  TransferPolicy& transfers() { return transfers_; }
  const TransferPolicy& transfers() const { return transfers_; }

  bool operator==(const DecisionTable& other) const;

 private:
  using Rows = std::map<std::string, size_t>;

  // The search holds hundreds of copies of a table, so they share its names.
  std::shared_ptr<const Rows> rows_ = std::make_shared<Rows>();
  std::vector<Decision> decisions_;
  std::map<std::string, Recomputation> recomputation_;
  std::set<std::string> offloaded_;
  int slices_ = 1;
  TransferPolicy transfers_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_DECISIONS_H_
