// Reading a config from a YAML file, "dotted.key=value" overrides, and any
// DeepSpeed or accelerate file that those name.

#ifndef SHARDWRIGHT_APP_CONFIG_LOAD_LOAD_H_
#define SHARDWRIGHT_APP_CONFIG_LOAD_LOAD_H_

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/app/config/config.h"

namespace shardwright {

// With an empty `path` there is no file, and the defaults are a fine-tuning's.
absl::StatusOr<Config> LoadConfig(const std::string& path,
                                  std::span<const std::string> overrides);

// Loads as LoadConfig does, but data.train may be missing.
absl::StatusOr<Config> LoadConfigWithoutData(
    const std::string& path, std::span<const std::string> overrides);

// Whether the first argument of a command is its config file, and not a
// key=value. A file's name may have an equals sign too.
bool NamesConfigFile(const std::string& argument);

// The `model` section for a path or a name that was typed on the command line.
absl::StatusOr<Config::Model> ResolveModelArgument(const std::string& argument);

// The absolute form of a path that was typed on the command line.
absl::StatusOr<std::string> ResolveArgument(const std::string& path);

}  // namespace shardwright

#endif  // SHARDWRIGHT_APP_CONFIG_LOAD_LOAD_H_
