#ifndef SHARDWRIGHT_APP_CONFIG_IMPORT_IMPORT_H_
#define SHARDWRIGHT_APP_CONFIG_IMPORT_IMPORT_H_

#include <filesystem>

#include "absl/status/status.h"
#include "shardwright/app/config/config.h"
#include "shardwright/app/config/import/overlay.h"

namespace shardwright::config {

// Applies the files that `deepspeed` and `accelerate` name to the rest of
// `config`. docs/deepspeed.md has the rules.
absl::Status Import(const CommandLineKeys& on_command_line,
                    const std::filesystem::path& caller, Config& config);

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_IMPORT_IMPORT_H_
