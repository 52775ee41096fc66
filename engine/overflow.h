#ifndef SHARDWRIGHT_ENGINE_OVERFLOW_H_
#define SHARDWRIGHT_ENGINE_OVERFLOW_H_

#include <cstdint>
#include <limits>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/ir/program.h"
#include "shardwright/runtime/rank_resources.h"

namespace shardwright {

// The first result of a step that is not finite.
struct Overflow {
  // How many instructions ran before the one that overflowed. All ranks count
  // alike.
  int64_t order = std::numeric_limits<int64_t>::max();
  std::string description;  // Empty if nothing overflowed.
};

// Finds the first overflow on one rank, as an Executor::Inspector. It ignores
// an infinity that the model asks for, as in a mask, and the results that
// inherit such an infinity.
class OverflowFinder {
 public:
  explicit OverflowFinder(const RankResources& rank) : rank_(rank) {}

  absl::Status Inspect(const Instruction& instruction);

  const Overflow& found() const { return found_; }

 private:
  enum class Worst : uint8_t { kFinite, kInfinite, kNan };

  absl::StatusOr<Worst> Scan(const Slot& slot) const;

  const RankResources& rank_;
  int64_t seen_ = 0;
  std::set<int> masks_;  // The tensors whose infinities are intended.
  Overflow found_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_OVERFLOW_H_
