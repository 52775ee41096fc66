#ifndef SHARDWRIGHT_APP_TRAINER_MODEL_SOURCE_H_
#define SHARDWRIGHT_APP_TRAINER_MODEL_SOURCE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "shardwright/app/config/config.h"
#include "shardwright/models/hf/source.h"

namespace shardwright::trainer {

// How much of a model a command needs.
enum class ModelParts : uint8_t { kConfig, kNoWeights, kAll };

// Opens what a config's `model` section names. Only kAll gives it `weights`.
absl::StatusOr<hf::ModelSource> OpenModelSource(
    const Config::Model& model, ModelParts parts = ModelParts::kAll);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_MODEL_SOURCE_H_
