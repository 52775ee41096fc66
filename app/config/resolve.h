// Settings flow one way, from the config that was given to a resolved one.

#ifndef SHARDWRIGHT_APP_CONFIG_RESOLVE_H_
#define SHARDWRIGHT_APP_CONFIG_RESOLVE_H_

#include <string>
#include <vector>

#include "shardwright/app/config/config.h"
#include "shardwright/engine/options.h"

namespace shardwright::config {

// Returns `given` with each `auto` among the engine's keys replaced by the
// value in `used`. A value that was given stays, even if the engine had to
// lower it, so that the result still describes the run that the user asked for.
Config ResolveAutos(const Config& given, const EngineOptions& used);

// Returns a warning for each budget or micro-batch that the engine lowered.
std::vector<std::string> LoweredSettings(const Config& given,
                                         const EngineOptions& used);

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_RESOLVE_H_
