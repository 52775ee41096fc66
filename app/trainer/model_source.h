#ifndef SHARDWRIGHT_APP_TRAINER_MODEL_SOURCE_H_
#define SHARDWRIGHT_APP_TRAINER_MODEL_SOURCE_H_

#include "absl/status/statusor.h"
#include "shardwright/app/config/config.h"
#include "shardwright/models/hf/source.h"

namespace shardwright::trainer {

// Opens what a config's `model` section names.
absl::StatusOr<hf::ModelSource> OpenModelSource(const Config::Model& model);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_MODEL_SOURCE_H_
