#ifndef SHARDWRIGHT_ENGINE_KEYS_H_
#define SHARDWRIGHT_ENGINE_KEYS_H_

#include <functional>
#include <string>
#include <vector>

#include "shardwright/engine/options.h"
#include "shardwright/engine/schema/key.h"

namespace shardwright::config {

// A config key whose value is in EngineOptions.
struct EngineKey : BasicKey<EngineOptions> {
  // The conversion is implicit so that a table can be a list of rows.
  template <typename T>
  EngineKey(const Row<EngineOptions, T>& row);  // NOLINT(*-explicit-*)

  // Returns the value as ranks compare it.
  std::function<std::string(const EngineOptions&)> describe;
  std::function<void(const EngineOptions& from, EngineOptions& to)> copy;
};

// Returns the engine's keys in the order of docs/keys.md. The keys of a section
// are adjacent.
const std::vector<EngineKey>& EngineKeys();

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_ENGINE_KEYS_H_
