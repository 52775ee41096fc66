#ifndef SHARDWRIGHT_APP_TRAINER_TRAINER_H_
#define SHARDWRIGHT_APP_TRAINER_TRAINER_H_

#include "absl/status/status.h"
#include "shardwright/app/config/config.h"
#include "shardwright/comm/job.h"

namespace shardwright::trainer {

// `shardwright train`. It checks the model, the data and the plan before it
// touches output.dir. Progress goes to standard error, and the result to
// standard output.
absl::Status Train(const Config& given, Job& job);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_TRAINER_H_
