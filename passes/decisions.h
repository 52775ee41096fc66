// The decision table: what the planner chose for each parameter. Passes act on
// it and choose nothing themselves. A ZeRO stage is one way of filling it in.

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

class DecisionTable {
 public:
  // Gives every parameter of `graph` the choices of a stage from 0 to 3. On one
  // rank there is nothing to shard, and all stages are alike.
  static DecisionTable ForStage(const Graph& graph, int stage, int ranks);

  void Set(const std::string& parameter, Decision decision) {
    decisions_[parameter] = decision;
  }
  absl::StatusOr<Decision> Get(const std::string& parameter) const;

 private:
  std::map<std::string, Decision> decisions_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_DECISIONS_H_
