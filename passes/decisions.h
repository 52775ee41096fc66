// The decision table: what the planner chose for each parameter and block.
// Passes act on it and choose nothing themselves. A ZeRO stage is one way of
// filling it in.

#ifndef SHARDWRIGHT_PASSES_DECISIONS_H_
#define SHARDWRIGHT_PASSES_DECISIONS_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"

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
  kEveryMicroStep,  // So only a shard of it is kept.
  kOnce,            // It accumulates whole until the last micro-step.
};

struct Decision {
  // Whether master and optimizer state are split over the ranks. If not, the
  // weight is always whole, and its gradient is all-reduced once.
  bool sharded = false;
  Residency residency = Residency::kStep;
  Reduction reduction = Reduction::kOnce;
};

// Which of a block's activations are made again in backward, not kept.
enum class Recomputation : uint8_t {
  kNone,
  kCheap,  // Those that elementwise ops and norms can make from kept ones.
  kFull,   // All but what later blocks read.
};

// How collectives are grouped, and how far they may run from the computation.
// Sizes are bytes of whole tensors.
struct TransferPolicy {
  // Caps on a bucket. 0 gives each tensor a collective of its own.
  int64_t gather_bucket = 0;
  int64_t reduce_bucket = 0;
  // A gather may start while up to this much of other gathers is yet to be
  // used, and a reduction's buffer is held until this much more has followed
  // it. 0 turns the overlap off.
  int64_t gather_window = 0;
  int64_t reduce_window = 0;
  // For a schedule that fills memory: the most that it may bring the arena to.
  int64_t arena_limit = 0;
};

class DecisionTable {
 public:
  // Gives every parameter of `graph` the choices of a stage from 0 to 3. On one
  // rank there is nothing to shard, and all stages are alike.
  static DecisionTable ForStage(const Graph& graph, int stage, int ranks);

  void Set(const std::string& parameter, Decision decision) {
    decisions_[parameter] = decision;
  }
  absl::StatusOr<Decision> Get(const std::string& parameter) const;

  void SetRecomputation(const std::string& block, Recomputation mode) {
    recomputation_[block] = mode;
  }
  Recomputation recomputation(const std::string& block) const;

  TransferPolicy& transfers() { return transfers_; }
  const TransferPolicy& transfers() const { return transfers_; }

 private:
  std::map<std::string, Decision> decisions_;
  std::map<std::string, Recomputation> recomputation_;
  TransferPolicy transfers_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_DECISIONS_H_
