#ifndef SHARDWRIGHT_APP_TRAINER_EVALUATION_H_
#define SHARDWRIGHT_APP_TRAINER_EVALUATION_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/app/config/config.h"
#include "shardwright/app/trainer/progress.h"
#include "shardwright/app/trainer/reference_scores.h"
#include "shardwright/comm/job.h"
#include "shardwright/data/dataset.h"
#include "shardwright/engine/engine.h"

namespace shardwright::trainer {

struct Score {
  // The numbers are means over every target. Under DPO a pair is one target.
  double loss = 0;
  double cross_entropy = 0;  // The loss without what balances experts.
  int64_t targets = 0;
  std::optional<Rewards> rewards;
};

struct Scores {
  Score whole;
  std::vector<Score> parts;
};

// Scores `whole`, by way of its `parts` if it has any, so that each sample is
// read once. Every process calls it, and it returns kCancelled after a stop
// signal. A long evaluation reports as it goes, below the line of `progress`.
absl::StatusOr<Scores> ScoreData(Engine& engine, const data::Dataset& whole,
                                 std::span<const data::NamedDataset> parts,
                                 const ReferenceScores& reference,
                                 Progress* progress = nullptr);

// `shardwright eval`.
absl::Status Evaluate(const Config& config, bool as_json, Job& job);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_EVALUATION_H_
