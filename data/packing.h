#ifndef SHARDWRIGHT_DATA_PACKING_H_
#define SHARDWRIGHT_DATA_PACKING_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/nn/batch.h"

namespace shardwright::data {

// A sample's inputs and targets have the same length, which may be 0. A
// negative target is masked.
struct Sample {
  std::vector<int32_t> tokens;
  std::vector<int32_t> targets;
  // For a row that came packed: where each of its later sequences starts.
  std::vector<int64_t> breaks;
  // For a preference pair: where its rejected side starts, after the chosen.
  std::optional<int64_t> rejected;
};

// Lays samples of at most `length` tokens end to end in few rows of that
// length, and at least one, as a batch for nn::Row::kPacked. The longest goes
// first, each into the fullest row that has room, so the rows depend on the
// samples alone. Full-length samples keep their order.
Batch Pack(std::span<const Sample> samples, int64_t length);

// Packs preference pairs, as a batch for nn::PreferenceModel.
absl::StatusOr<Batch> PackPairs(std::span<const Sample> samples,
                                int64_t length);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_PACKING_H_
