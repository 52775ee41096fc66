#ifndef SHARDWRIGHT_APP_TRAINER_VALIDATION_HISTORY_H_
#define SHARDWRIGHT_APP_TRAINER_VALIDATION_HISTORY_H_

#include <cstdint>
#include <optional>
#include <string>

#include "shardwright/comm/job.h"

namespace shardwright::trainer {

// What evaluate.patience and checkpoint.best need to know of a run's
// validations. Every process has the same, and each checkpoint holds a copy.
struct ValidationHistory {
  struct Point {
    int64_t step = 0;
    double loss = 0;
  };

  // Reads what Save wrote. Metadata without it gives an empty history.
  static ValidationHistory Load(const Job::Facts& metadata);
  void Save(Job::Facts& metadata) const;

  // Records the validation after `step`, or before step 1 if that is 0.
  void Add(int64_t step, double loss);

  bool Has(int64_t step) const { return latest && latest->step == step; }
  // Whether `step` is the latest one validated, and should replace `kept`.
  bool BeatsKept(int64_t step) const;
  std::optional<int64_t> kept_step() const;

  // Identifies the validation data, since only its losses can be compared.
  std::string data;
  std::optional<Point> initial;
  // The next three are of steps from 1 on. The earliest step wins a tie, and a
  // loss that is not finite is never the best.
  std::optional<Point> latest;
  std::optional<Point> best;
  // The best of the steps that checkpoint.best saved. It differs from `best` if
  // a save failed, or if the key was set after that step.
  std::optional<Point> kept;
  // The validations in a row that have beaten neither `best` nor `initial`.
  int64_t without_gain = 0;
};

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_VALIDATION_HISTORY_H_
