#include "shardwright/app/cli/commands.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <system_error>
#include <utility>

#include "nlohmann/json.hpp"
#include "shardwright/app/config/load/load.h"
#include "shardwright/app/config/profile.h"
#include "shardwright/app/config/resolve.h"
#include "shardwright/app/report/plan_json.h"
#include "shardwright/app/report/plan_page.h"
#include "shardwright/app/report/plan_report.h"
#include "shardwright/app/trainer/adapters.h"
#include "shardwright/app/trainer/data_setup.h"
#include "shardwright/app/trainer/heartbeat.h"
#include "shardwright/app/trainer/hub_model.h"
#include "shardwright/app/trainer/inputs.h"
#include "shardwright/app/trainer/model_source.h"
#include "shardwright/app/trainer/objective.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/tokenizers.h"
#include "shardwright/base/status.h"
#include "shardwright/engine/engine.h"
#include "shardwright/engine/run_setup.h"
#include "shardwright/engine/training_plan.h"
#include "shardwright/hub/name.h"
#include "shardwright/io/output.h"
#include "shardwright/models/hf/source.h"
#include "shardwright/nn/pairs.h"
#include "shardwright/platform/calibrate/calibrate.h"
#include "shardwright/platform/calibrate/tune.h"

namespace shardwright::cli {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<hf::ModelConfig> ReadModelConfig(const Config::Model& model) {
  SW_ASSIGN_OR_RETURN(
      hf::ModelSource source,
      trainer::OpenModelSource(model, trainer::ModelParts::kConfig));
  return std::move(source.config);
}

bool IsProfile(const fs::path& path) { return LoadProfile(path).ok(); }

bool IsPlanPage(const fs::path& path) {
  std::string start(report::kPlanPageStart.size(), '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return start == report::kPlanPageStart;
}

// The file that `flag` names, unless writing it would fail, or destroy anything
// but a `kind`.
absl::StatusOr<std::string> ResolveOutput(std::string_view flag,
                                          const std::string& argument,
                                          std::string_view kind,
                                          bool (*is_kind)(const fs::path&)) {
  SW_ASSIGN_OR_RETURN(const fs::path path, ResolveArgument(argument));
  if (access((path.parent_path() / "").c_str(), W_OK | X_OK) != 0) {
    return Invalid(flag, ": cannot write in ", path.parent_path().string(),
                   ": ", std::strerror(errno));
  }
  std::error_code error;
  if (!fs::exists(path, error) || fs::file_size(path, error) == 0 ||
      (fs::is_regular_file(path, error) && is_kind(path))) {
    return path.string();
  }
  return Invalid(flag, ": ", path.string(), " is there already and is not a ",
                 kind, "; name another file, or remove it");
}

EngineOptions OptionsToPlan(const Config& config) {
  EngineOptions options = config.engine;
  options.quantize = config.model.quantize;
  return options;
}

bool Packs(const Config& config, Config::ObjectiveType objective) {
  return objective == Config::ObjectiveType::kDpo ||
         std::ranges::any_of(config.data.train, data::NamesRows,
                             &Config::DataSource::files) ||
         std::ranges::any_of(config.data.validation.files, data::NamesRows);
}

// The model that the config trains, as far as that is known without its data.
absl::StatusOr<std::unique_ptr<nn::Model>> ModelToPlan(
    const Config& config, const hf::ModelConfig& model,
    Config::ObjectiveType objective) {
  auto built = trainer::BuildModel(
      config, model, config.data.length(),
      Packs(config, objective) ? nn::Row::kPacked : nn::Row::kSequence);
  SW_RETURN_IF_ERROR(WithKeyOrigin(config, built.status()));
  return trainer::WithObjective(config, objective, *std::move(built));
}

absl::StatusOr<PlanSummary> Plan(const nn::Model& model, const Config& config) {
  const trainer::Heartbeat heartbeat("Planning");
  return Engine::Plan(model, OptionsToPlan(config), kNoCallSite);
}

absl::StatusOr<PlanSummary> PlanAndDraw(const nn::Model& model,
                                        const Config& config,
                                        int64_t row_tokens,
                                        const std::string& page) {
  const trainer::Heartbeat heartbeat("Planning for a range of budgets");
  SW_ASSIGN_OR_RETURN(Forecast forecast,
                      MakeForecast(model, OptionsToPlan(config)));
  const fs::path title = config.path.empty() ? config.output.dir : config.path;
  SW_RETURN_IF_ERROR(io::WriteFile(
      page,
      report::PlanToHtml(forecast, title.filename().string(), row_tokens)));
  trainer::Log("Page: " + page);
  return std::move(forecast.plan);
}

constexpr std::string_view kProfileHeading =
    "# Measured by `shardwright calibrate`. Use it with machine=<this file>.\n";

absl::StatusOr<std::string> MeasureMachine(std::optional<DeviceKind> device,
                                           const std::string& disk) {
  SW_ASSIGN_OR_RETURN(const RunSetup here,
                      Resolve({.device = device}, /*to_run=*/true));
  SW_ASSIGN_OR_RETURN(const Calibration calibration,
                      Calibrate(here.machine, here.profile, disk));
  return absl::StrCat(kProfileHeading,
                      ToYaml(calibration.profile, calibration.notes));
}

// Measures the machine unless the config names a profile, and then tunes the
// config's kernels.
absl::StatusOr<std::string> MeasureFor(const Config& config,
                                       std::optional<DeviceKind> device,
                                       const std::string& disk) {
  EngineOptions options = OptionsToPlan(config);
  if (device) options.device = device;
  if (ChooseDevice(options) == DeviceKind::kCpu) {
    return Invalid(
        "with a config, calibrate chooses among a GPU's kernels, and the "
        "device "
        "is cpu, which has one for each op; leave the config out");
  }
  if (options.machine && !disk.empty()) {
    return Invalid("--disk is not measured, as the rates come from machine '",
                   options.machine->name,
                   "'; set machine=auto to measure them");
  }
  const absl::StatusOr<hf::ModelConfig> model = ReadModelConfig(config.model);
  SW_RETURN_IF_ERROR(WithKeyOrigin(config, model.status()));
  SW_ASSIGN_OR_RETURN(
      const std::unique_ptr<nn::Model> trained,
      ModelToPlan(config, *model, trainer::ForeseeObjective(config)));
  SW_ASSIGN_OR_RETURN(const RunSetup here, Resolve({.device = options.device,
                                                    .machine = options.machine},
                                                   /*to_run=*/true));

  const trainer::Heartbeat heartbeat("Timing kernels");
  Calibration calibration{.profile = here.profile};
  std::string heading(kProfileHeading);
  if (options.machine) {
    absl::StrAppend(&heading,
                    "# Only `kernels` was measured. The rest is from ",
                    options.machine->name, ".\n");
  } else {
    SW_ASSIGN_OR_RETURN(calibration,
                        Calibrate(here.machine, here.profile, disk));
  }
  const auto step =
      [&](const MachineProfile& profile) -> absl::StatusOr<Program> {
    options.machine = profile;
    SW_ASSIGN_OR_RETURN(const RunSetup setup,
                        Resolve(options, /*to_run=*/false));
    SW_ASSIGN_OR_RETURN(const TrainingPlan plan, PlanModel(*trained, setup));
    return plan.main().program;
  };
  const absl::StatusOr<MachineProfile> tuned =
      TuneKernels(here.machine, calibration.profile, step);
  SW_RETURN_IF_ERROR(WithKeyOrigin(config, tuned.status()));
  return heading + ToYaml(*tuned, calibration.notes);
}

}  // namespace

absl::StatusOr<std::string> LocateTokenizer(const std::string& argument) {
  SW_ASSIGN_OR_RETURN(std::string name, trainer::ResolveTokenizer(argument));
  SW_ASSIGN_OR_RETURN(const Config::Model model,
                      ResolveModelArgument(argument));
  if (name == Config::kBytes || !model.from.starts_with(hub::kScheme)) {
    return name;
  }
  const absl::StatusOr<std::string> folder = trainer::DownloadTokenizer(model);
  SW_RETURN_IF_ERROR(WithContext(folder.status(), "--tokenizer"));
  return *folder;
}

absl::Status ShowPlan(const Config& given, bool as_json,
                      const std::optional<std::string>& html) {
  std::string page;
  if (html) {
    SW_ASSIGN_OR_RETURN(
        page, ResolveOutput("--html", *html, "plan's page", IsPlanPage));
  }
  const absl::StatusOr<hf::ModelConfig> model = ReadModelConfig(given.model);
  SW_RETURN_IF_ERROR(WithKeyOrigin(given, model.status()));
  Config config = given;
  if (const int64_t length = trainer::LeastLength(given.data, *model);
      length != given.data.length())
    config.data.sequence_length = length;
  const Config::ObjectiveType objective = trainer::ForeseeObjective(config);
  const bool has_pairs = objective == Config::ObjectiveType::kDpo;
  const bool packs = Packs(config, objective);
  SW_ASSIGN_OR_RETURN(const std::unique_ptr<nn::Model> trained,
                      ModelToPlan(config, *model, objective));
  const int64_t row_tokens =
      config.data.length() * (has_pairs ? nn::PairRow::kLanes : 1);
  const absl::StatusOr<PlanSummary> plan =
      html ? PlanAndDraw(*trained, config, row_tokens, page)
           : Plan(*trained, config);
  SW_RETURN_IF_ERROR(WithKeyOrigin(config, plan.status()));

  Config resolved = config::ResolveAutos(config, plan->options);
  if (has_pairs) {
    resolved.objective.type = objective;
    trainer::Note(absl::StrCat(
        "this is for DPO, so a sample is a pair, with two sides of up to ",
        config.data.length(), " tokens"));
  }
  for (const std::string& warning :
       config::LoweredSettings(config, plan->options)) {
    trainer::Warn(warning);
  }
  for (const std::string& line : DescribeImports(resolved)) trainer::Log(line);
  for (const std::string& warning : Warnings(resolved)) trainer::Warn(warning);
  for (const std::string& warning : model->warnings()) trainer::Warn(warning);
  for (const std::string& warning : trainer::AdapterWarnings(config, *trained))
    trainer::Warn(warning);
  for (const std::string& warning : plan->warnings) trainer::Warn(warning);
  for (const std::string& note : plan->notes) trainer::Note(note);
  if (packs && !config.data.sequence_length) {
    trainer::Note(
        absl::StrCat("`plan` reads no data, so this is for samples of up to ",
                     config.data.length(),
                     " tokens; for longer ones, set data.sequence_length"));
  }
  return trainer::Print(as_json ? report::JsonText(report::PlanToJson(*plan))
                                : report::PlanToText(*plan, row_tokens));
}

absl::Status WriteProfile(const std::optional<Config>& config,
                          std::optional<DeviceKind> device,
                          const std::optional<std::string>& disk,
                          const std::optional<std::string>& output) {
  std::string path;
  if (output) {
    SW_ASSIGN_OR_RETURN(
        path, ResolveOutput("--output", *output, "profile", IsProfile));
  }
  std::string folder;
  if (disk) {
    SW_ASSIGN_OR_RETURN(folder, ResolveArgument(*disk));
  }
  SW_ASSIGN_OR_RETURN(const std::string text,
                      config ? MeasureFor(*config, device, folder)
                             : MeasureMachine(device, folder));
  if (!output) return trainer::Print(text);
  SW_RETURN_IF_ERROR(io::WriteFile(path, text));
  return trainer::Print(absl::StrCat("Profile: ", path, "\n"));
}

}  // namespace shardwright::cli
