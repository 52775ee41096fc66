#ifndef SHARDWRIGHT_APP_CONFIG_OBJECTIVE_KEYS_H_
#define SHARDWRIGHT_APP_CONFIG_OBJECTIVE_KEYS_H_

#include <vector>

#include "shardwright/app/config/config.h"
#include "shardwright/engine/schema/key.h"

namespace shardwright::config {

// The rows of the `objective` section.
std::vector<BasicKey<Config>> ObjectiveKeys();

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_OBJECTIVE_KEYS_H_
