// The commands that train nothing.

#ifndef SHARDWRIGHT_APP_CLI_COMMANDS_H_
#define SHARDWRIGHT_APP_CLI_COMMANDS_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/app/config/config.h"
#include "shardwright/ir/target.h"

namespace shardwright::cli {

// Turns the argument of --tokenizer into a name for OpenTokenizer. A name on
// the hub is downloaded.
absl::StatusOr<std::string> LocateTokenizer(const std::string& argument);

// `shardwright plan`. Of the model it reads config.json alone. The only kind of
// file that `html` replaces is such a page.
absl::Status ShowPlan(const Config& given, bool as_json,
                      const std::optional<std::string>& html);

// `shardwright calibrate`, to standard output unless there is an `output` file.
// The only kind of file that it replaces is a profile. It measures the `disk`
// folder, if there is one, and tunes the kernels for a `config`.
absl::Status WriteProfile(const std::optional<Config>& config,
                          std::optional<DeviceKind> device,
                          const std::optional<std::string>& disk,
                          const std::optional<std::string>& output);

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_APP_CLI_COMMANDS_H_
