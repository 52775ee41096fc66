#ifndef SHARDWRIGHT_PASSES_MEMORY_LIVENESS_H_
#define SHARDWRIGHT_PASSES_MEMORY_LIVENESS_H_

#include <array>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/target.h"
#include "shardwright/ir/tier.h"
#include "shardwright/passes/memory/packing.h"

namespace shardwright {

// This limit keeps every sum of offsets and sizes far from overflowing.
inline constexpr int64_t kMaxArenaBytes = int64_t{1} << 60;

// What a scratch buffer is for.
enum class Purpose : uint8_t {
  kWeights,
  kGradients,
  kActivations,
  kTemporaries,
  kStaging,  // A copy of what lives in another tier.
};
inline constexpr int kPurposeCount = 5;

using BytesByPurpose = std::array<int64_t, kPurposeCount>;

// The scratch buffers that a lowered graph needs, and when.
struct Liveness {
  static constexpr int kNone = -1;

  // Where a value lies.
  struct Place {
    // Identifies the data that one op made. Its views, in-place updates and
    // carries share the number.
    int contents = kNone;
    int buffer = kNone;           // The scratch buffer, or kNone for state.
    const Node* state = nullptr;  // For state, the node that declares it.
    int64_t offset = 0;  // In bytes, within the buffer or the state tensor.
  };

  std::vector<Place> places;    // By value.
  std::vector<int> workspaces;  // By position: a buffer, or kNone.
  std::vector<Lifetime> buffers;
  // These are indexed by buffer.
  std::vector<Purpose> purposes;
  std::vector<Tier> tiers;

  // A tier's bytes in use at each position, and at the fullest one.
  std::vector<int64_t> Profile(Tier tier = Tier::kDevice) const;
  BytesByPurpose Peak(Tier tier = Tier::kDevice) const;
};

// An op shares its operand's buffer wherever its definition allows and the
// operand is dead. The result refers to `graph`.
absl::StatusOr<Liveness> AnalyzeLiveness(const Graph& graph,
                                         const Target& target);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_MEMORY_LIVENESS_H_
