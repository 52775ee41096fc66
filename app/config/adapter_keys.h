#ifndef SHARDWRIGHT_APP_CONFIG_ADAPTER_KEYS_H_
#define SHARDWRIGHT_APP_CONFIG_ADAPTER_KEYS_H_

#include <vector>

#include "shardwright/app/config/config.h"
#include "shardwright/engine/schema/key.h"

namespace shardwright::config {

// Returns the rows of the `lora` section.
std::vector<BasicKey<Config>> LoraKeys();

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_ADAPTER_KEYS_H_
