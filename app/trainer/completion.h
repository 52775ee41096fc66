// Taking a run from its first step to its model.

#ifndef SHARDWRIGHT_APP_TRAINER_COMPLETION_H_
#define SHARDWRIGHT_APP_TRAINER_COMPLETION_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "shardwright/app/trainer/run.h"

namespace shardwright::trainer {

// Trains, saves, exports and reports. Whatever ends it early, it first saves
// what it can.
absl::Status TrainToEnd(Run& run);

// These return the lines that end the command's output.
std::string ModelLine(const Config& config);
std::string StopLine(const Config& config, int64_t step);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_COMPLETION_H_
