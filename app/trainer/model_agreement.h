#ifndef SHARDWRIGHT_APP_TRAINER_MODEL_AGREEMENT_H_
#define SHARDWRIGHT_APP_TRAINER_MODEL_AGREEMENT_H_

#include "absl/status/statusor.h"
#include "shardwright/app/config/config.h"
#include "shardwright/comm/job.h"

namespace shardwright::trainer {

// Returns the model that the run in output.dir started from, if config.model
// names a branch or a run that has led there, or the origin of a kept model.
// Otherwise it is config.model. So a run still resumes once its source has
// moved on.
Config::Model ModelOfEarlierRun(const Config& config);

// Does what LocateModel does, in every process of a job. The leader chooses the
// commit and downloads first, so the others download only if they do not share
// its cache. The job's time limit does not apply to the downloads.
absl::StatusOr<Config::Model> AgreeOnModel(const Config& config, Job& job);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_MODEL_AGREEMENT_H_
