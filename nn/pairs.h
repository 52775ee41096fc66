// Batches of preference pairs, for the objectives of nn/preferences.h.

#ifndef SHARDWRIGHT_NN_PAIRS_H_
#define SHARDWRIGHT_NN_PAIRS_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/nn/batch.h"

namespace shardwright::nn {

// Two answers to one prompt. Each side holds the prompt too.
struct Pair {
  struct Side {
    std::vector<int32_t> tokens;
    // The token that follows each, or a negative number inside the prompt.
    std::vector<int32_t> targets;
  };

  Side chosen;
  Side rejected;
};

// A pair's loss needs both of its sides, so they lie in one row of the batch. A
// row has two lanes of the network's length, into which the sides of several
// pairs are packed, and a slot for each of those pairs.
//
// The columns kTokens, kTargets and kPositions of LanguageModel are
// [kLanes, length]. This struct names the others.
struct PairRow {
  static constexpr int64_t kLanes = 2;
  // Each slot costs a few floats for every token of the row.
  static constexpr int64_t kSlots = 64;

  // i32[kLanes, length]: the slot of a chosen side's token, that plus kSlots
  // for a rejected side's, and -1 for padding.
  static constexpr std::string_view kSides = "sides";
  // i32[kSlots]: the index of the pair in each slot, or -1.
  static constexpr std::string_view kPairs = "pairs";
  // f32[2, kSlots]: the log-probabilities that a reference model gives the
  // chosen sides, and then the rejected ones.
  static constexpr std::string_view kReference = "reference";
};

// Packs pairs into few rows: at least one, and no more than there are pairs.
// The rows depend on the pairs alone. A pair with no token gets no slot, and a
// side of more than `length` tokens is refused. The batch has no kReference.
absl::StatusOr<Batch> PackPairs(std::span<const Pair> pairs, int64_t length);

}  // namespace shardwright::nn

#endif  // SHARDWRIGHT_NN_PAIRS_H_
