#ifndef SHARDWRIGHT_APP_CONFIG_LOAD_ENGINE_OPTIONS_H_
#define SHARDWRIGHT_APP_CONFIG_LOAD_ENGINE_OPTIONS_H_

#include <iostream>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/engine/options.h"

namespace shardwright {

// Reads a YAML config and "dotted.key=value" overrides, for a program that
// brings its own model and data. The keys that only `shardwright train` could
// act on are refused. A setting that has no effect, and the outcomes of
// imported keys, are reported to `warnings`.
absl::StatusOr<EngineOptions> LoadEngineOptions(
    const std::string& path, std::span<const std::string> overrides = {},
    std::ostream& warnings = std::cerr);

}  // namespace shardwright

#endif  // SHARDWRIGHT_APP_CONFIG_LOAD_ENGINE_OPTIONS_H_
