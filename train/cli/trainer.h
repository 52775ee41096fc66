#ifndef SHARDWRIGHT_TRAIN_CLI_TRAINER_H_
#define SHARDWRIGHT_TRAIN_CLI_TRAINER_H_

#include "absl/status/status.h"
#include "shardwright/comm/job.h"
#include "shardwright/train/config/config.h"

namespace shardwright::cli {

// `shardwright train`. It checks the model, the data and the plan before it
// touches output.dir. Progress goes to standard error, and the result to
// standard output.
absl::Status Train(const Config& given, Job& job);

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_TRAIN_CLI_TRAINER_H_
