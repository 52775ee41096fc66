#include "shardwright/app/trainer/trainer.h"

#include <algorithm>
#include <iostream>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "shardwright/app/report/format.h"
#include "shardwright/app/report/layer_report.h"
#include "shardwright/app/report/plan_report.h"
#include "shardwright/app/trainer/completion.h"
#include "shardwright/app/trainer/heartbeat.h"
#include "shardwright/app/trainer/model_export.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/resume.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/app/trainer/signals.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"

namespace shardwright::trainer {
namespace {

constexpr std::string_view kFolderPurpose = "looking at output.dir";

// The leader looks, and all learn what it saw.
absl::StatusOr<FolderState> Look(decltype(InspectFolder) look,
                                 const Config& config, FolderLock& lock,
                                 Job& job) {
  const absl::StatusOr<FolderState> state =
      job.leads() ? look(config, lock) : FolderState();
  const absl::Status status = Locate(config, state.status());
  SW_RETURN_IF_ERROR(job.Agree(kFolderPurpose, status));
  SW_RETURN_IF_ERROR(status);
  const auto share = [&](int64_t value) {
    return Largest(job, kFolderPurpose, value);
  };
  SW_ASSIGN_OR_RETURN(const int64_t verdict, share(state->verdict));
  SW_ASSIGN_OR_RETURN(const int64_t has_model, share(state->has_model ? 1 : 0));
  SW_ASSIGN_OR_RETURN(const int64_t steps, share(state->finished_steps));
  return FolderState{static_cast<FolderState::Verdict>(verdict), has_model != 0,
                     steps};
}

absl::StatusOr<Engine> StartEngine(const Config& config, const Inputs& inputs,
                                   const Origin& origin) {
  const Heartbeat heartbeat("Planning and loading weights");
  const nn::Model& model = *inputs.model;
  if (!origin.checkpoint) {
    return Engine::Compile(model, config.engine, Lasting(inputs.source.weights),
                           kNoCallSite);
  }
  EngineOptions options = config.engine;
  options.earlier = origin.checkpoint->manifest().order;
  const WeightSource zeros = [](std::string_view /*name*/, int64_t /*offset*/,
                                std::span<float> values) {
    std::ranges::fill(values, 0);
    return absl::OkStatus();
  };
  // The engine finds a frozen weight's unrounded values in its source.
  const bool freezes =
      std::ranges::any_of(model.parameters(), &nn::Parameter::frozen);
  SW_ASSIGN_OR_RETURN(
      Engine engine,
      Engine::Compile(model, options,
                      freezes ? Lasting(inputs.source.weights) : zeros,
                      kNoCallSite));
  SW_RETURN_IF_ERROR(origin.checkpoint->LoadInto(engine));
  return engine;
}

void Announce(const Run& run) {
  const PlanSummary& plan = run.engine.plan();
  const data::Dataset& train = run.inputs.datasets.train;
  std::cerr << absl::StrFormat(
      "Training %d %s parameters on %d tokens: %s, %s per rank, a predicted %s "
      "a step\n",
      plan.parameters, run.inputs.source.weights ? "loaded" : "fresh",
      train.counts().tokens, report::DescribeLayout(plan),
      FormatBytes(plan.device_bytes), report::FormatSeconds(plan.step_seconds));
  int64_t frozen = 0;
  for (const nn::Parameter* parameter : run.inputs.model->parameters()) {
    if (parameter->frozen()) frozen += Elements(parameter->shape());
  }
  if (frozen > 0) Tell(absl::StrCat(frozen, " of the parameters are frozen"));
  const EngineOptions::Batch& batch = run.config.engine.batch;
  if (!batch.typical.empty()) {
    Tell(absl::StrFormat(
        "Packing %d samples: a step of %d takes up to about %d rows",
        train.samples(), batch.global, std::ranges::max(batch.typical)));
  }
  if (report::Offloads(plan.blocks)) {
    std::cerr << absl::StrFormat(
        "Offloading %s: %s on the host%s per rank\n",
        report::DescribeOffload(plan.blocks), FormatBytes(plan.host_bytes),
        plan.disk_bytes == 0
            ? ""
            : " and " + FormatBytes(plan.disk_bytes) + " on disk");
  }
  if (const auto& held_out = run.inputs.datasets.held_out; !held_out.empty()) {
    Note(absl::StrCat("data.train leaves out ",
                      Plural(std::ssize(held_out), "file"),
                      " of data.validation, such as ", held_out.front()));
  }
  for (const std::string& warning : plan.warnings) Warn(warning);
  for (const std::string& note : plan.notes) Note(note);
}

// From here on the leader changes the folder.
absl::Status OpenFolder(Run& run, const Origin& origin, FolderState state) {
  if (state.has_model && !Exports(run.config)) {
    Warn(ModelFolder(run.config).string() +
         " stays as an earlier run left it, as output.export is none");
  }
  SW_RETURN_IF_ERROR(ClearTheWay(run.config, origin));
  SW_ASSIGN_OR_RETURN(run.log, RunLog::Start(run.config, origin.step()));
  Announce(run);
  if (origin.checkpoint) {
    std::cerr << absl::StrFormat("Resuming after step %d, from %s\n",
                                 origin.step(),
                                 origin.checkpoint->folder().string());
  }
  for (const std::string& note : origin.notes) Note(note);
  return absl::OkStatus();
}

// Otherwise it would show only at the first checkpoint.
absl::Status CheckShared(const Config& config) {
  const std::filesystem::path folder = config.output.dir;
  if (std::error_code error; std::filesystem::is_directory(folder, error)) {
    return absl::OkStatus();
  }
  return Invalid("output.dir: there is no ", folder.string(),
                 " here; put it on a file system that all ranks share");
}

// Resolves what depends on the engine, and looks for room on the disk.
absl::StatusOr<std::vector<std::string>> Settle(Run& run) {
  Config& config = run.config;
  std::vector<std::string> warnings = Adopt(run.engine.options(), config);
  const DType compute = config.engine.precision.compute.value_or(DType::kF32);
  const Config::Export type = config.output.export_type.value_or(
      ChooseExport(run.inputs.source.weight_type, compute));
  config.output.export_type = type;
  if (RoundsAway(type, compute)) {
    Note(
        "output.export rounds the weights that the run measures, and may undo "
        "small updates; `auto` keeps them");
  }
  SW_ASSIGN_OR_RETURN(run.room, FindRoom(config, run.inputs.source,
                                         ExportTypeOf(config), run.engine));
  if (!run.room.warning.empty()) warnings.push_back(run.room.warning);
  return warnings;
}

// Takes a command from its config to its first step.
class Launch {
 public:
  Launch(const Config& given, Job& job) : given_(given), job_(job) {}

  absl::Status Go() {
    SW_RETURN_IF_ERROR(job_.Compare(
        "comparing configs", {{"epochs", Settings(given_).at("epochs")}}));
    SW_ASSIGN_OR_RETURN(const Precedent precedent, FindPrecedent(given_, job_));
    // Only the data tells how long the run is, and so whether it has finished.
    if (given_.epochs) SW_RETURN_IF_ERROR(OpenInputs(precedent));
    SW_ASSIGN_OR_RETURN(found_, Look(InspectFolder, config_, lock_, job_));
    if (!given_.epochs) SW_RETURN_IF_ERROR(OpenInputs(precedent));
    if (found_.verdict == FolderState::kFinished) return SayFinished();

    const absl::StatusOr<Origin> origin =
        found_.verdict == FolderState::kResume
            ? FindOrigin(resolved_, *inputs_, found_, job_)
            : Origin();
    SW_RETURN_IF_ERROR(
        job_.Agree(kFolderPurpose, Locate(config_, origin.status())));
    SW_RETURN_IF_ERROR(origin.status());
    if (config_.stop_after && *config_.stop_after <= origin->step() &&
        origin->step() < config_.engine.steps) {
      Say(absl::StrCat("This run has already stopped after step ",
                       origin->step(), ".\n",
                       StopLine(config_, origin->step())));
      return absl::OkStatus();
    }
    // A run that starts afresh owes nothing to the one that it replaces.
    if (!origin->checkpoint &&
        (precedent.version != data::Version::kLatest ||
         (precedent.sequence_length && !given_.data.sequence_length))) {
      SW_RETURN_IF_ERROR(OpenInputs({}));
    }
    return Start(*origin);
  }

 private:
  absl::Status OpenInputs(const Precedent& precedent) {
    resolved_ = given_;
    SW_ASSIGN_OR_RETURN(Inputs inputs, AgreeOnInputs(resolved_, Use::kTraining,
                                                     job_, precedent));
    inputs_ = std::make_unique<Inputs>(std::move(inputs));
    config_.engine.steps = resolved_.engine.steps;
    config_.epochs.reset();
    return absl::OkStatus();
  }

  absl::Status SayFinished() {
    const absl::Status same =
        job_.leads() ? CheckSameContent(config_, *inputs_) : absl::OkStatus();
    SW_RETURN_IF_ERROR(job_.Agree(kFolderPurpose, Locate(config_, same)));
    Say("This run has already finished; a larger steps or epochs extends it, "
        "and "
        "output.overwrite=true trains it again.\n" +
        ModelLine(config_));
    return absl::OkStatus();
  }

  absl::Status Start(const Origin& origin) {
    absl::StatusOr<Engine> engine = StartEngine(resolved_, *inputs_, origin);
    SW_RETURN_IF_ERROR(Locate(config_, engine.status()));
    Run run{std::move(resolved_), std::move(*inputs_), *std::move(engine),
            origin.position};
    const absl::StatusOr<std::vector<std::string>> warnings = Settle(run);
    SW_RETURN_IF_ERROR(Locate(config_, warnings.status()));

    DeferStopSignals();
    SW_ASSIGN_OR_RETURN(const FolderState state,
                        Look(ClaimFolder, config_, lock_, job_));
    if (state.verdict != found_.verdict) {
      return Invalid("output.dir: another run has just used ",
                     config_.output.dir, "; run this command again");
    }
    SW_RETURN_IF_ERROR(job_.Agree(kFolderPurpose, CheckShared(config_)));
    for (const std::string& line : DescribeImports(run.config)) Tell(line);
    for (const std::string& warning : *warnings) Warn(warning);
    for (const std::string& warning : run.inputs.warnings) Warn(warning);
    for (const std::string& warning : Warnings(run.config)) Warn(warning);
    if (job_.leads()) {
      SW_RETURN_IF_ERROR(WriteNativeConfig(given_));
      SW_RETURN_IF_ERROR(OpenFolder(run, origin, state));
    }
    run.found_model = state.has_model;
    return Complete(run);
  }

  const Config& given_;
  Job& job_;
  Config config_ = given_;  // With `epochs` turned into steps.
  Config resolved_;         // With all that depends on the inputs.
  std::unique_ptr<Inputs> inputs_;
  FolderLock lock_;
  FolderState found_;
};

}  // namespace

absl::Status Train(const Config& given, Job& job) {
  return Launch(given, job).Go();
}

}  // namespace shardwright::trainer
