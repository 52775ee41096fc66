// The adapters that a run trains or evaluates.

#ifndef SHARDWRIGHT_APP_TRAINER_ADAPTERS_H_
#define SHARDWRIGHT_APP_TRAINER_ADAPTERS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "shardwright/app/config/config.h"
#include "shardwright/models/hf/source.h"
#include "shardwright/nn/module.h"

namespace shardwright::trainer {

// If the config names an adapter, gives it that adapter's settings, so that
// lora.rank says from then on whether a run has one. It refuses a key that was
// set otherwise, but for lora.dropout.
absl::Status TakeAdapterSettings(Config& config);

// Applies the config's `lora` section to `model`.
absl::Status AddAdapters(const Config& config, nn::Module& model);

// Returns what a user may not expect of the adapters that `model` was given.
std::vector<std::string> AdapterWarnings(const Config& config,
                                         nn::Module& model);

// Has `source` describe the adapters of `model`, and give their first weights.
absl::Status AttachAdapters(const Config& config, nn::Module& model,
                            hf::ModelSource& source);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_ADAPTERS_H_
