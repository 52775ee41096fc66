// The command line's grammar and help.

#ifndef SHARDWRIGHT_APP_CLI_ARGUMENTS_H_
#define SHARDWRIGHT_APP_CLI_ARGUMENTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/app/cli/tokenize.h"
#include "shardwright/app/trainer/sample.h"
#include "shardwright/ir/dtype.h"
#include "shardwright/ir/target.h"

namespace shardwright::cli {

// Paths are as typed. A command sets only the members that it has.
struct Arguments {
  std::string command;  // Empty if help or the version was asked for, and has
                        // been printed.
  std::string config;   // It is empty if there is no config file.
  std::vector<std::string> overrides;
  bool json = false;
  std::optional<std::string> html;
  std::optional<int64_t> count;
  bool markdown = false;
  bool quick = false;
  std::optional<std::string> output;
  std::optional<DeviceKind> device;
  std::optional<std::string> disk;
  std::string checkpoint;
  std::string folder;
  std::optional<DType> type;
  bool overwrite = false;
  bool merge = false;
  std::optional<std::string> base;
  trainer::SampleRequest sample;
  TokenizeArguments tokenize;
};

absl::StatusOr<Arguments> ParseArguments(int argc, const char* const* argv);

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_APP_CLI_ARGUMENTS_H_
