#ifndef SHARDWRIGHT_APP_TRAINER_REFERENCE_SCORES_H_
#define SHARDWRIGHT_APP_TRAINER_REFERENCE_SCORES_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "absl/status/status.h"
#include "shardwright/nn/batch.h"

namespace shardwright::trainer {

// The log-probabilities that DPO's reference gives to pairs. A pair is known by
// a hash of its tokens, so it is found in any order, batch or data set.
class ReferenceScores {
 public:
  bool empty() const { return scores_.empty(); }

  // Whether every pair of a batch from nn::PackPairs has its scores.
  bool Covers(const Batch& batch) const;

  // Gives a batch of pairs its column nn::PairRow::kReference. Any other batch
  // stays as it is.
  absl::Status Complete(Batch& batch) const;

  // Takes the reference's output for a batch. A pair that has scores keeps
  // them. Returns the new ones, as records that Load reads.
  std::string Add(const Batch& batch, std::span<const float> log_probabilities);

  // Takes the records before the first that is cut short or damaged, and
  // returns their length.
  size_t Load(std::string_view records);

 private:
  // The chosen side's score, and the rejected side's.
  std::unordered_map<uint64_t, std::array<float, 2>> scores_;
};

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_REFERENCE_SCORES_H_
