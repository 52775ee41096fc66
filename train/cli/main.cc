#include "shardwright/train/cli/main.h"

#include <algorithm>
#include <array>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/train/cli/commands.h"
#include "shardwright/train/cli/model_export.h"
#include "shardwright/train/cli/process.h"
#include "shardwright/train/cli/trainer.h"
#include "shardwright/train/config/config.h"

namespace shardwright::cli {
namespace {

constexpr std::array<std::string_view, 4> kLaterCommands = {
    "eval", "sample", "tokenize", "doctor"};

constexpr const char* kTrainFooter = R"(Example:
  shardwright train run.yaml ranks=2 sharding.stage=3 optimizer.lr=1e-4

Writes metrics.jsonl, summary.json, config.yaml, checkpoints/ and model/ under
output.dir. Running the same command again resumes from the newest checkpoint.
docs/config.md lists the keys.

Exit status:
  0      done
  1      a failure while running
  2      a bad config or input, or a memory budget that cannot be met
  128+n  stopped by signal n)";

constexpr const char* kPlanFooter = R"(Example:
  shardwright plan run.yaml machine=h100 ranks=32 memory.device=70GiB

Reads no weights and no data, needs no GPU, and leaves output.dir alone.
Exits with 2 if the budget cannot be met, and says what would fit.)";

constexpr const char* kExportFooter = R"(Example:
  shardwright export runs/quickstart/checkpoints/step-100 my-model

Given a run's folder, it takes the newest checkpoint there. It needs one process,
no GPU and a few MiB of memory, whatever the size of the model.)";

constexpr const char* kCalibrateFooter = R"(Example:
  shardwright calibrate --output here.yaml --disk /mnt/nvme
  shardwright plan run.yaml machine=here.yaml

Takes a few seconds. Run it while the machine is otherwise idle.)";

struct Arguments {
  std::string config;
  std::vector<std::string> overrides;
  bool json = false;
  std::string html;
  std::optional<std::string> output;
  std::string device = "auto";
  std::optional<std::string> disk;
  std::string checkpoint;
  std::string folder;
  std::optional<hf::WeightType> type;
  bool overwrite = false;
};

void AddConfig(CLI::App& command, Arguments& arguments) {
  command.add_option("CONFIG", arguments.config, "A YAML file")
      ->required()
      ->type_name("");
  command
      .add_option("SETTING", arguments.overrides,
                  "key=value, with a dotted key and a YAML value")
      ->type_name("");
}

void AddExport(CLI::App& app, Arguments& arguments) {
  CLI::App* command = app.add_subcommand(
      "export", "Turn a checkpoint into a Hugging Face folder");
  command->add_option("CHECKPOINT_DIR", arguments.checkpoint, "What to read")
      ->required()
      ->type_name("");
  command->add_option("OUT_DIR", arguments.folder, "The folder to write")
      ->required()
      ->type_name("");
  command
      ->add_option_function<std::string>(
          "--type",
          [&arguments](const std::string& name) {
            arguments.type = TypeNamed(name);
          },
          "Of the weights, in place of the run's output.export")
      ->transform(CLI::IsMember({"fp32", "bf16", "fp16"}, CLI::ignore_case)
                      .description(""))
      ->type_name("fp32|bf16|fp16");
  command->add_flag("--overwrite", arguments.overwrite,
                    "Replace a model in OUT_DIR");
  command->footer(kExportFooter);
}

void AddCommands(CLI::App& app, Arguments& arguments) {
  CLI::App* train =
      app.add_subcommand("train", "Train the model that a config describes");
  AddConfig(*train, arguments);
  train->footer(kTrainFooter);

  CLI::App* plan = app.add_subcommand(
      "plan",
      "Show the memory, traffic and step time that training would take");
  AddConfig(*plan, arguments);
  plan->add_flag("--json", arguments.json, "Print one JSON object");
  // Hidden, and there only to be refused by name.
  plan->add_option("--html", arguments.html)->expected(0, 1)->group("");
  plan->footer(kPlanFooter);

  AddExport(app, arguments);

  CLI::App* calibrate = app.add_subcommand(
      "calibrate", "Measure this machine, for the config key `machine`");
  calibrate
      ->add_option("--output", arguments.output,
                   "Where to write the profile, in place of standard output")
      ->type_name("PROFILE.yaml");
  calibrate
      ->add_option("--device", arguments.device,
                   "What to measure; auto takes a GPU if there is one")
      ->transform(CLI::IsMember({"auto", "cpu", "cuda"}, CLI::ignore_case)
                      .description(""))
      ->type_name("cpu|cuda");
  calibrate
      ->add_option("--disk", arguments.disk,
                   "A folder on the disk to measure, for offloading")
      ->type_name("DIR");
  calibrate->footer(kCalibrateFooter);
}

std::string_view Usage(std::string_view command) {
  if (command == "plan")
    return "shardwright plan CONFIG [key=value ...] [--json]";
  if (command == "export") {
    return "shardwright export CHECKPOINT_DIR OUT_DIR [--type fp32|bf16|fp16] "
           "[--overwrite]";
  }
  if (command == "calibrate") {
    return "shardwright calibrate [--output PROFILE.yaml] [--device cpu|cuda] "
           "[--disk DIR]";
  }
  return "shardwright train CONFIG [key=value ...]";
}

// CLI11 would only call a mistyped command "not expected".
absl::Status CheckCommand(std::string_view word) {
  const std::vector<std::string> commands = {"train", "plan", "export",
                                             "calibrate"};
  if (std::ranges::count(commands, word) > 0 || word.starts_with('-')) {
    return absl::OkStatus();
  }
  const std::string known =
      "; the commands are " + absl::StrJoin(commands, ", ");
  if (std::ranges::count(kLaterCommands, word) > 0) {
    return Invalid("the command '", word, "' is not available in this version",
                   known);
  }
  const std::string near = DidYouMean(word, commands);
  return Invalid("unknown command '", word, "'", near.empty() ? known : near);
}

absl::Status Dispatch(const CLI::App& command, const Arguments& arguments) {
  if (command.get_name() == "calibrate") {
    std::optional<DeviceKind> device;
    if (arguments.device != "auto") {
      device = arguments.device == "cpu" ? DeviceKind::kCpu : DeviceKind::kCuda;
    }
    return WriteProfile(device, arguments.disk, arguments.output);
  }
  if (command.get_name() == "export") {
    return ExportCheckpoint(arguments.checkpoint, arguments.folder,
                            arguments.type, arguments.overwrite);
  }
  if (command.get_name() == "plan") {
    if (command.count("--html") > 0) {
      return Invalid(
          "--html is not available in this version; use --json, or neither");
    }
    SW_ASSIGN_OR_RETURN(
        const Config config,
        LoadConfigWithoutData(arguments.config, arguments.overrides));
    return ShowPlan(config, arguments.json);
  }
  CatchStopSignals();
  const absl::StatusOr<Config> config =
      LoadConfig(arguments.config, arguments.overrides);
  SW_ASSIGN_OR_RETURN(Job* const job, JoinJob(config));
  return Train(*config, *job);
}

absl::Status Run(int argc, const char* const* argv) {
  CLI::App app(
      "Shardwright trains a model that is sharded across CPU or GPU ranks.",
      "shardwright");
  app.require_subcommand(1);
  app.get_formatter()->enable_footer_formatting(false);
  Arguments arguments;
  AddCommands(app, arguments);

  if (argc > 1) SW_RETURN_IF_ERROR(CheckCommand(argv[1]));
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return absl::OkStatus();
  } catch (const CLI::ParseError& error) {
    return Invalid(error.what(), "; usage: ", Usage(argc > 1 ? argv[1] : ""));
  }
  return Dispatch(*app.get_subcommands().front(), arguments);
}

}  // namespace

int Main(int argc, const char* const* argv) {
  absl::Status status;
  try {
    status = Run(argc, argv);
  } catch (const std::bad_alloc&) {
    status = Internal("the host is out of memory");
  }
  return Finish(status);
}

}  // namespace shardwright::cli
