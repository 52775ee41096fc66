#ifndef SHARDWRIGHT_APP_CONFIG_SCHEMA_H_
#define SHARDWRIGHT_APP_CONFIG_SCHEMA_H_

#include <string_view>
#include <vector>

#include "shardwright/app/config/config.h"
#include "shardwright/engine/schema/key.h"

namespace shardwright::config {

// A key of a config: one of the engine's, or one that app/ adds.
struct Key : BasicKey<Config> {
  // Whether a program with its own model and data may set the key.
  bool is_for_engine = false;
};

// Returns every key, in the order of config.yaml. The keys of a section are
// adjacent.
const std::vector<Key>& Schema();

// Returns null if there is no such key.
const Key* FindKey(std::string_view name);

// Returns whether `name` is a key that only `shardwright train` acts on, or a
// section that has only such keys.
bool IsTrainerOnly(std::string_view name);

// Returns whether the key was set in the config file or on the command line,
// and not by an import.
bool IsSetDirectly(const Key& key, const Config& config);

// Returns whether the key has no effect and was not set directly. Such a key is
// not written, as loading it would warn of a setting that the user never made.
bool IsUnusedDefault(const Key& key, const Config& config);

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_SCHEMA_H_
