#include "shardwright/app/trainer/trainer.h"

#include <algorithm>
#include <future>
#include <iostream>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "shardwright/app/config/resolve.h"
#include "shardwright/app/report/format.h"
#include "shardwright/app/report/layer_report.h"
#include "shardwright/app/report/plan_report.h"
#include "shardwright/app/trainer/completion.h"
#include "shardwright/app/trainer/data_report.h"
#include "shardwright/app/trainer/heartbeat.h"
#include "shardwright/app/trainer/kept_models.h"
#include "shardwright/app/trainer/model_export.h"
#include "shardwright/app/trainer/model_source.h"
#include "shardwright/app/trainer/objective.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/reference.h"
#include "shardwright/app/trainer/resume.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/app/trainer/signals.h"
#include "shardwright/app/trainer/steering.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"

namespace shardwright::trainer {
namespace {

constexpr std::string_view kFolderPurpose = "looking at output.dir";

// The leader inspects the folder, and shares what it finds with all processes.
absl::StatusOr<FolderState> InspectOnLeader(decltype(InspectFolder) inspect,
                                            const Config& config, int64_t steps,
                                            FolderLock& lock, Job& job) {
  const absl::StatusOr<FolderState> state =
      job.leads() ? inspect(config, steps, lock) : FolderState();
  const absl::Status status = WithKeyOrigin(config, state.status());
  SW_RETURN_IF_ERROR(job.Agree(kFolderPurpose, status));
  SW_RETURN_IF_ERROR(status);
  const auto share = [&](int64_t value) {
    return MaxOverProcesses(job, kFolderPurpose, value);
  };
  SW_ASSIGN_OR_RETURN(const int64_t verdict, share(state->verdict));
  SW_ASSIGN_OR_RETURN(const int64_t has_model, share(state->has_model ? 1 : 0));
  SW_ASSIGN_OR_RETURN(const int64_t finished_steps,
                      share(state->finished_steps));
  return FolderState{static_cast<FolderState::Verdict>(verdict), has_model != 0,
                     finished_steps};
}

// The engine reads frozen weights again when it saves. By then the files may
// have been touched or copied over, so after a failure they are opened anew.
WeightSource LastingWeights(const Config::Model& model, const Inputs& inputs) {
  if (!inputs.source.weights) return nullptr;
  struct Files {
    std::mutex mutex;
    WeightSource reopened;
  };
  return Lasting(
      [first = inputs.source.weights, model, files = std::make_shared<Files>()](
          std::string_view name, int64_t offset, std::span<float> values) {
        absl::Status status = first(name, offset, values);
        if (status.ok()) return status;
        const std::scoped_lock lock(files->mutex);
        if (files->reopened && files->reopened(name, offset, values).ok())
          return absl::OkStatus();
        const absl::StatusOr<hf::ModelSource> source = OpenUnmerged(model);
        if (!source.ok() || !source->weights) return status;
        files->reopened = source->weights;
        return files->reopened(name, offset, values);
      });
}

// Only the leader saves them. The job's time limit does not apply to its copy.
absl::Status CopyCarried(hf::Carried& tensors, Job& job) {
  constexpr std::string_view kPurpose = "copying the carried tensors";
  std::future<absl::Status> copied = std::async(std::launch::async, [&] {
    return job.leads() ? hf::CopyToScratch(tensors) : absl::OkStatus();
  });
  SW_RETURN_IF_ERROR(WaitWithAll(job, kPurpose, [&](auto time) {
    return copied.wait_for(time) == std::future_status::ready;
  }));
  return job.Agree(kPurpose, copied.get());
}

absl::StatusOr<Engine> StartEngine(const Config& given, const Inputs& inputs,
                                   const KeptModels& kept,
                                   const StartPoint& start) {
  const Heartbeat heartbeat("Planning and loading weights");
  const nn::Model& model = *inputs.model;
  EngineOptions options = OptionsFor(given, inputs);
  if (!start.checkpoint) {
    return Engine::Compile(model, options, LastingWeights(kept.model(), inputs),
                           kNoCallSite);
  }

  options.earlier = start.checkpoint->manifest().order;
  const WeightSource zeros = [](std::string_view /*name*/, int64_t /*offset*/,
                                std::span<float> values) {
    std::ranges::fill(values, 0);
    return absl::OkStatus();
  };
  // The engine finds a frozen weight's unrounded values in its source, and an
  // adapter's base is only there.
  const bool freezes =
      std::ranges::any_of(model.parameters(), &nn::Parameter::frozen);
  SW_ASSIGN_OR_RETURN(
      Engine engine,
      Engine::Compile(model, options,
                      freezes ? LastingWeights(kept.model(), inputs) : zeros,
                      kNoCallSite));
  SW_RETURN_IF_ERROR(
      start.checkpoint->LoadInto(engine, OmittedFromCheckpoints(inputs)));
  return engine;
}

void LogPlan(const Run& run) {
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
    if (parameter->frozen() && !parameter->is_buffer())
      frozen += Elements(parameter->shape());
  }
  if (const std::optional<hf::Adapter>& adapter = run.inputs.source.adapter) {
    Log(absl::StrCat("The base is frozen, and ",
                     adapter->weights ? "loaded" : "fresh",
                     " adapters of rank ", adapter->config.lora.rank, " on ",
                     Plural(std::ssize(adapter->tensors) / 2, "layer"),
                     " train ", plan.parameters - frozen, " parameters"));
  } else if (frozen > 0) {
    Log(absl::StrCat(frozen, " of the parameters are frozen"));
  }
  if (const hf::Carried& carried = run.inputs.source.carried;
      !carried.empty()) {
    Log(absl::StrCat("Carrying ", Plural(std::ssize(carried), "other tensor"),
                     " (", FormatBytes(hf::CarriedBytes(carried)),
                     ") to the export unchanged, such as ",
                     carried.front().name));
  }
  for (const std::string& line : DescribeData(run.inputs.datasets)) Log(line);
  const EngineOptions::Batch& batch = run.engine.options().batch;
  if (!batch.typical.empty()) {
    Log(absl::StrFormat("Packing %d samples: a step of %d takes up to about %s",
                        train.samples(), batch.global,
                        Plural(std::ranges::max(batch.typical), "row")));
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
absl::Status OpenFolder(Run& run, const StartPoint& start, FolderState state) {
  if (state.has_model && !Exports(run.config)) {
    Warn(ModelFolder(run.config).string() +
         " stays as an earlier run left it, as output.export is none");
  }
  SW_RETURN_IF_ERROR(PrepareCheckpointFolder(run.config, start));
  SW_ASSIGN_OR_RETURN(run.log, RunLog::Start(run.config, start.step()));
  LogPlan(run);
  if (start.checkpoint) {
    std::cerr << absl::StrFormat("Resuming after step %d, from %s\n",
                                 start.step(),
                                 start.checkpoint->folder().string());
  }
  for (const std::string& note : start.notes) Note(note);
  LogSteering(run);
  return absl::OkStatus();
}

// Refuses a folder that this process cannot see, which would otherwise fail
// only at the first checkpoint.
absl::Status CheckShared(const Config& config) {
  const std::filesystem::path folder = config.output.dir;
  if (std::error_code error; std::filesystem::is_directory(folder, error)) {
    return absl::OkStatus();
  }
  return Invalid("output.dir: there is no ", folder.string(),
                 " here; put it on a file system that all ranks share");
}

// Makes the run's one resolved config, once the inputs and the engine have
// decided what `given` left open.
Config ResolveConfig(const Config& given, const Inputs& inputs,
                     const KeptModels& kept, const EngineOptions& used) {
  Config resolved = config::ResolveAutos(given, used);
  resolved.data = inputs.resolved_data;
  resolved.objective.type = ObjectiveOf(inputs.datasets.train);
  resolved.model = kept.model();
  // A path in this machine's cache of the hub would mean nothing on another,
  // and one in a kept model or its origin may move or go.
  if (!given.model.snapshot.empty() || !kept.empty()) {
    resolved.data.tokenizer = given.data.tokenizer;
    resolved.data.chat_template = given.data.chat_template;
  }
  resolved.engine.steps = inputs.steps;
  resolved.epochs.reset();
  // Adapters are fp32, whatever the type of their base.
  resolved.output.export_type = given.output.export_type.value_or(ChooseExport(
      inputs.source.adapter ? DType::kF32 : inputs.source.weight_type,
      used.precision.compute.value_or(DType::kF32)));
  return resolved;
}

void NoteRoundedExport(const Config& resolved) {
  const std::optional<Config::Export> type = resolved.output.export_type;
  if (type && LosesPrecision(*type, resolved.engine.precision.compute.value_or(
                                        DType::kF32))) {
    Note(
        "output.export rounds the weights that the run measures, and may undo "
        "small updates; `auto` keeps them");
  }
}

// Takes a command from its config to its first step.
class Startup {
 public:
  Startup(const Config& given, Job& job) : given_(given), job_(job) {}

  absl::Status Train() {
    // Whether `epochs` is set decides the order of the exchanges below.
    SW_RETURN_IF_ERROR(job_.Compare(
        "comparing configs", {{"epochs", Settings(given_).at("epochs")}}));
    SW_ASSIGN_OR_RETURN(const SavedDataFormat saved_format,
                        FindSavedDataFormat(given_, job_));
    // Only the data tells how long the run is, and so whether it has finished.
    if (given_.epochs) SW_RETURN_IF_ERROR(OpenInputs(saved_format));
    SW_ASSIGN_OR_RETURN(
        found_, InspectOnLeader(InspectFolder, given_, steps(), lock_, job_));
    if (!given_.epochs) SW_RETURN_IF_ERROR(OpenInputs(saved_format));
    if (found_.verdict == FolderState::kFinished) return ReportFinished();

    const absl::StatusOr<StartPoint> start =
        found_.verdict == FolderState::kResume
            ? FindStartPoint(given_, *inputs_, found_, job_)
            : StartPoint();
    SW_RETURN_IF_ERROR(
        job_.Agree(kFolderPurpose, WithKeyOrigin(given_, start.status())));
    SW_RETURN_IF_ERROR(start.status());
    if (given_.stop_after && *given_.stop_after <= start->step() &&
        start->step() < steps()) {
      PrintBestEffort(absl::StrCat("This run has already stopped after step ",
                                   start->step(), ".\n",
                                   StopLine(given_, start->step())));
      return absl::OkStatus();
    }
    // A run that starts afresh does not read its data as the old one did.
    if (!start->checkpoint &&
        (saved_format.version != data::Version::kLatest ||
         (saved_format.sequence_length && !given_.data.sequence_length))) {
      SW_RETURN_IF_ERROR(OpenInputs({}));
    }
    return Start(*start);
  }

 private:
  int64_t steps() const {
    return inputs_ ? inputs_->steps : given_.engine.steps;
  }

  absl::Status OpenInputs(const SavedDataFormat& saved_format) {
    SW_ASSIGN_OR_RETURN(
        Inputs inputs,
        AgreeOnInputs(given_, InputUse::kTraining, job_, saved_format));
    inputs_ = std::make_unique<Inputs>(std::move(inputs));
    return absl::OkStatus();
  }

  absl::Status ReportFinished() {
    const absl::Status same =
        job_.leads() ? CheckSameContent(given_, *inputs_) : absl::OkStatus();
    SW_RETURN_IF_ERROR(job_.Agree(kFolderPurpose, WithKeyOrigin(given_, same)));
    PrintBestEffort(absl::StrCat(
        "This run has already finished; a larger ",
        found_.finished_steps < steps() ? "evaluate.patience"
                                        : "steps or epochs",
        " extends it, and output.overwrite=true trains it again.\n",
        ModelLine(given_)));
    return absl::OkStatus();
  }

  absl::Status Start(const StartPoint& start) {
    SW_RETURN_IF_ERROR(CopyCarried(inputs_->source.carried, job_));
    const KeptModels kept(given_, *inputs_);
    absl::StatusOr<Engine> engine = StartEngine(given_, *inputs_, kept, start);
    SW_RETURN_IF_ERROR(WithKeyOrigin(given_, engine.status()));
    Run run{ResolveConfig(given_, *inputs_, kept, engine->options()),
            std::move(*inputs_), *std::move(engine), start.position,
            start.tokens};
    run.history = HistoryFor(run.inputs, start);
    NoteRoundedExport(run.config);
    SW_RETURN_IF_ERROR(FindSpace(run));

    DeferStopSignals();
    SW_ASSIGN_OR_RETURN(
        const FolderState state,
        InspectOnLeader(ClaimFolder, given_, run.inputs.steps, lock_, job_));
    if (state.verdict != found_.verdict) {
      return Invalid("output.dir: another run has just used ",
                     given_.output.dir, "; run this command again");
    }
    SW_RETURN_IF_ERROR(job_.Agree(kFolderPurpose, CheckShared(given_)));
    SW_RETURN_IF_ERROR(kept.Write(job_));
    SW_RETURN_IF_ERROR(FindSpace(run));  // A copy may have taken some room.
    ReportSettings(run);
    if (job_.leads()) {
      SW_RETURN_IF_ERROR(WriteNativeConfig(given_));
      SW_RETURN_IF_ERROR(OpenFolder(run, start, state));
    }
    run.found_model = state.has_model;
    SW_RETURN_IF_ERROR(PrepareReference(run, start.checkpoint));
    return TrainToEnd(run);
  }

  absl::Status FindSpace(Run& run) const {
    const absl::StatusOr<CheckpointSpace> space = CheckDiskSpace(
        run.config, run.inputs.source, ExportTypeOf(run.config), run.engine);
    SW_RETURN_IF_ERROR(WithKeyOrigin(given_, space.status()));
    run.space = *space;
    return absl::OkStatus();
  }

  void ReportSettings(const Run& run) const {
    for (const std::string& line : DescribeImports(run.config)) Log(line);
    for (const std::string& warning :
         config::LoweredSettings(given_, run.engine.options())) {
      Warn(warning);
    }
    if (!run.space.warning.empty()) Warn(run.space.warning);
    for (const std::string& warning : run.inputs.warnings) Warn(warning);
    for (const std::string& warning : Warnings(run.config)) Warn(warning);
  }

  const Config& given_;
  Job& job_;
  std::unique_ptr<Inputs> inputs_;
  FolderLock lock_;
  FolderState found_;
};

}  // namespace

absl::Status Train(const Config& given, Job& job) {
  return Startup(given, job).Train();
}

}  // namespace shardwright::trainer
