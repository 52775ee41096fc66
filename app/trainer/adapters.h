// The adapters that a run trains or evaluates.

#ifndef SHARDWRIGHT_APP_TRAINER_ADAPTERS_H_
#define SHARDWRIGHT_APP_TRAINER_ADAPTERS_H_

#include "absl/status/status.h"
#include "shardwright/app/config/config.h"
#include "shardwright/nn/lora.h"

namespace shardwright::trainer {

// Applies the config's `lora` section to `model`.
absl::Status AddAdapters(const Config& config, nn::Module& model);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_ADAPTERS_H_
