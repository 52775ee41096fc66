#include "shardwright/train/cli/main.h"

#include <algorithm>
#include <array>
#include <iostream>
#include <new>
#include <string>
#include <string_view>
#include <vector>

#include "CLI/CLI.hpp"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/train/cli/process.h"
#include "shardwright/train/cli/trainer.h"
#include "shardwright/train/config/config.h"

namespace shardwright::cli {
namespace {

constexpr std::array<std::string_view, 7> kLaterCommands = {
    "plan", "eval", "export", "sample", "tokenize", "calibrate", "doctor"};

constexpr const char* kTrainFooter = R"(Example:
  shardwright train run.yaml ranks=2 sharding.stage=3 optimizer.lr=1e-4

Writes metrics.jsonl, summary.json, config.yaml and model/ under output.dir.
docs/config.md lists the keys.

Exit status:
  0      done
  1      a failure while running
  2      a bad config or input, or a memory budget that cannot be met
  128+n  stopped by signal n)";

// CLI11 would only call a mistyped command "not expected".
absl::Status CheckCommand(std::string_view word) {
  if (word == "train" || word.starts_with('-')) return absl::OkStatus();
  if (std::ranges::count(kLaterCommands, word) > 0) {
    return Invalid("the command '", word,
                   "' is not available in this version, which has 'train'");
  }
  const std::string near = DidYouMean(word, std::array{std::string("train")});
  return Invalid("unknown command '", word, "'",
                 near.empty() ? "; run 'shardwright train CONFIG'" : near);
}

absl::Status Run(int argc, const char* const* argv) {
  CLI::App app(
      "Shardwright trains a model that is sharded across CPU or GPU ranks.",
      "shardwright");
  app.require_subcommand(1);
  app.get_formatter()->enable_footer_formatting(false);

  std::string path;
  std::vector<std::string> overrides;
  CLI::App* train =
      app.add_subcommand("train", "Train the model that a config describes");
  train->add_option("CONFIG", path, "A YAML file")->required()->type_name("");
  train
      ->add_option("SETTING", overrides,
                   "key=value, with a dotted key and a YAML value")
      ->type_name("");
  train->footer(kTrainFooter);

  if (argc > 1) SW_RETURN_IF_ERROR(CheckCommand(argv[1]));
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return absl::OkStatus();
  } catch (const CLI::ParseError& error) {
    return Invalid(error.what(),
                   "; usage: shardwright train CONFIG [key=value ...]");
  }

  SW_RETURN_IF_ERROR(CheckLauncher());
  CatchStopSignals();
  SW_ASSIGN_OR_RETURN(const Config config, LoadConfig(path, overrides));
  return Train(config);
}

}  // namespace

int Main(int argc, const char* const* argv) {
  absl::Status status;
  try {
    status = Run(argc, argv);
  } catch (const std::bad_alloc&) {
    status = Internal("the host is out of memory");
  }
  if (!status.ok()) {
    std::cerr << (absl::IsCancelled(status) ? "" : "error: ")
              << status.message() << '\n';
  }
  return ExitStatus(status);
}

}  // namespace shardwright::cli
