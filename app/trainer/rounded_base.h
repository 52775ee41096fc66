#ifndef SHARDWRIGHT_APP_TRAINER_ROUNDED_BASE_H_
#define SHARDWRIGHT_APP_TRAINER_ROUNDED_BASE_H_

#include "absl/status/statusor.h"
#include "shardwright/engine/weight_source.h"
#include "shardwright/models/hf/config.h"

namespace shardwright::trainer {

// Returns the weights that a run with model.quantize=nf4 computes with, given
// the model's own. It holds one matrix at a time, in 4 bits.
absl::StatusOr<WeightSource> RoundedThroughNf4(const hf::ModelConfig& model,
                                               WeightSource weights);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_ROUNDED_BASE_H_
