// The defaults of a command that has no config file. Someone who types only a
// model and data expects a fine-tuning, which the keys' own defaults are not.

#ifndef SHARDWRIGHT_APP_CONFIG_LOAD_COMMAND_DEFAULTS_H_
#define SHARDWRIGHT_APP_CONFIG_LOAD_COMMAND_DEFAULTS_H_

#include <string>

#include "absl/status/status.h"
#include "shardwright/app/config/config.h"
#include "shardwright/app/config/import/overlay.h"

namespace shardwright::config {

// Sets the length and, for loaded weights, the rate and the schedule, wherever
// neither the command line nor an imported file has decided them.
absl::Status ApplyCommandDefaults(const CommandLineKeys& on_command_line,
                                  Config& config);

// Whether the user has left optimizer.lr to us.
bool HasOpenRate(const Config& config);

// Fits an open rate to DPO, and to an adapter where there is no config file. It
// is a later step, since only the data and the model's folder may tell of them.
void SuitRate(Config::ObjectiveType objective, Config& config);

// Returns a line that lists what ApplyCommandDefaults set, or "".
std::string DescribeCommandDefaults(const Config& config);

// Returns a name for the run's folder, such as "SmolLM2-135M-chats".
std::string NameRun(const Config& config);

}  // namespace shardwright::config

#endif  // SHARDWRIGHT_APP_CONFIG_LOAD_COMMAND_DEFAULTS_H_
