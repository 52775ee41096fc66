#include "shardwright/app/cli/main.h"

#include <malloc.h>

#include <iostream>
#include <string>

#include "absl/strings/str_replace.h"
#include "shardwright/app/cli/arguments.h"
#include "shardwright/app/cli/commands.h"
#include "shardwright/app/cli/out_of_memory.h"
#include "shardwright/app/config/config.h"
#include "shardwright/app/config/load/command_defaults.h"
#include "shardwright/app/config/load/load.h"
#include "shardwright/app/config/reference.h"
#include "shardwright/app/doctor/doctor.h"
#include "shardwright/app/trainer/adapters.h"
#include "shardwright/app/trainer/evaluation.h"
#include "shardwright/app/trainer/model_agreement.h"
#include "shardwright/app/trainer/model_export.h"
#include "shardwright/app/trainer/objective.h"
#include "shardwright/app/trainer/preview.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/sample.h"
#include "shardwright/app/trainer/signals.h"
#include "shardwright/app/trainer/trainer.h"
#include "shardwright/base/status.h"

namespace shardwright::cli {
namespace {

absl::StatusOr<trainer::SampleRequest> RequestOf(const Arguments& arguments) {
  trainer::SampleRequest request = arguments.sample;
  request.device = arguments.device;
  request.as_json = arguments.json;
  const generate::GivenSettings& given = request.settings;
  const absl::Status valid =
      generate::GenerationConfig().Apply(given, 1).choice.Check();
  if (!valid.ok()) {
    // The message begins with the setting's name, which is the flag's.
    return Invalid("--", absl::StrReplaceAll(valid.message(), {{"_", "-"}}));
  }
  if (given.asks_for_draws() && given.temperature == 0) {
    trainer::Warn(
        "--top-k, --top-p and --seed have no effect, as --temperature is 0");
  }
  if (request.system && request.prompt && !request.chat)
    return Invalid("--system is a message of a chat; add --chat");
  if (request.tokenizer) {
    SW_ASSIGN_OR_RETURN(request.tokenizer, LocateTokenizer(*request.tokenizer));
  }
  return request;
}

absl::StatusOr<Config> LoadConfigToPlan(const Arguments& arguments) {
  SW_ASSIGN_OR_RETURN(
      Config config,
      LoadConfigWithoutData(arguments.config, arguments.overrides));
  SW_RETURN_IF_ERROR(trainer::TakeAdapterSettings(config));
  return config;
}

// Runs `train` or `eval`, in each of a launcher's processes.
absl::Status RunInJob(const Arguments& arguments, bool trains) {
  absl::StatusOr<Config> config = (trains ? LoadConfig : LoadConfigWithoutData)(
      arguments.config, arguments.overrides);
  SW_ASSIGN_OR_RETURN(Job* const job, trainer::JoinJob(config));
  trainer::CatchStopSignals();  // An MPI built on UCX takes SIGHUP as it loads.
  if (trains) config->model = trainer::ModelOfEarlierRun(*config);
  SW_ASSIGN_OR_RETURN(config->model, trainer::AgreeOnModel(*config, *job));
  const absl::Status taken = trainer::TakeAdapterSettings(*config);
  SW_RETURN_IF_ERROR(job->Agree("opening the adapter", taken));
  SW_RETURN_IF_ERROR(taken);
  if (!trains) return trainer::Evaluate(*config, arguments.json, *job);
  if (config::HasOpenRate(*config))
    config::SuitRate(trainer::ForeseeObjective(*config), *config);
  const std::string defaults = config::DescribeCommandDefaults(*config);
  if (!defaults.empty()) trainer::Log(defaults);
  return trainer::Train(*config, *job);
}

absl::Status RunCommand(int argc, const char* const* argv) {
  SW_ASSIGN_OR_RETURN(const Arguments arguments, ParseArguments(argc, argv));
  const std::string& command = arguments.command;
  if (command.empty()) return absl::OkStatus();
  if (command != "train" && command != "eval" && command != "plan") {
    SW_RETURN_IF_ERROR(trainer::RequireOneProcess(command));
  }
  if (command == "calibrate") {
    std::optional<Config> config;
    if (!arguments.config.empty() || !arguments.overrides.empty()) {
      SW_ASSIGN_OR_RETURN(config, LoadConfigToPlan(arguments));
    }
    return WriteProfile(config, arguments.device, arguments.disk,
                        arguments.output);
  }
  if (command == "doctor")
    return RunDoctor({arguments.device, arguments.quick}, std::cout);
  if (command == "keys") {
    return trainer::Print(arguments.markdown ? config::ReferenceAsMarkdown()
                                             : config::ReferenceAsText());
  }
  if (command == "export") {
    return trainer::ExportCheckpoint({arguments.checkpoint, arguments.folder,
                                      arguments.type, arguments.overwrite,
                                      arguments.merge, arguments.base});
  }
  if (command == "plan") {
    SW_ASSIGN_OR_RETURN(const Config config, LoadConfigToPlan(arguments));
    return ShowPlan(config, arguments.json, arguments.html);
  }
  if (command == "preview") {
    SW_ASSIGN_OR_RETURN(const Config config,
                        LoadConfig(arguments.config, arguments.overrides));
    return trainer::Preview(config, arguments.count, arguments.json);
  }
  if (command == "sample") {
    SW_ASSIGN_OR_RETURN(const trainer::SampleRequest request,
                        RequestOf(arguments));
    return trainer::Sample(request);
  }
  trainer::CatchStopSignals();
  if (command == "tokenize") {
    // A stopped command must first remove its unfinished files.
    trainer::DeferStopSignals();
    return Tokenize(arguments.tokenize);
  }
  return RunInJob(arguments, command == "train");
}

}  // namespace

int Main(int argc, const char* const* argv) {
  // Left to itself, glibc raises both limits as large blocks are freed. Each of
  // the planner's threads then keeps a heap that malloc_trim cannot return.
  mallopt(M_TRIM_THRESHOLD, 1 << 20);
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  ReportOutOfMemory();
  return trainer::Finish(RunCommand(argc, argv));
}

}  // namespace shardwright::cli
