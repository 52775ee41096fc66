#include "shardwright/app/trainer/resume.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <system_error>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "shardwright/app/config/compare.h"
#include "shardwright/app/report/format.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/app/trainer/steering.h"
#include "shardwright/base/status.h"
#include "shardwright/io/input.h"
#include "shardwright/io/json.h"
#include "shardwright/models/hf/export.h"

namespace shardwright::trainer {
namespace {

constexpr const char* kEpoch = "position.epoch";
constexpr const char* kSample = "position.sample";
constexpr const char* kTokensSoFar = "position.tokens";
// A checkpoint without this key has version 1.
constexpr const char* kDataVersion = "data.version";
constexpr const char* kDataDate = "data.date";
// Checkpoints without it have an `output.export` that may round away what they
// learned.
constexpr const char* kExportType = "export.type";
// Marks a checkpoint whose run had neither found a model in its folder nor come
// to write one. Unless the log shows the last step, a model there is someone
// else's.
constexpr const char* kNoModel = "export.absent";
// A checkpoint has no subfolders, so this stands for a slash in a file's name.
constexpr std::string_view kSlash = "%2F";

std::string ListSome(std::span<const std::string> differences) {
  constexpr size_t kMostShown = 4;
  return absl::StrJoin(
      differences.first(std::min(kMostShown, differences.size())), "; ");
}

absl::StatusOr<data::Position> PositionOf(const Checkpoint& checkpoint,
                                          int64_t samples) {
  const Job::Facts& saved = checkpoint.manifest().metadata;
  data::Position position;
  if (saved.contains(kEpoch) && saved.contains(kSample) &&
      absl::SimpleAtoi(saved.at(kEpoch), &position.epoch) &&
      absl::SimpleAtoi(saved.at(kSample), &position.sample) &&
      position.sample >= 0 && position.sample < samples) {
    return position;
  }
  return Invalid(checkpoint.folder().string(),
                 " has no place in this data, so `train` did not write it");
}

int64_t TokensOf(const Job::Facts& saved, const data::Position& position,
                 const data::Dataset& train) {
  if (int64_t tokens = 0; saved.contains(kTokensSoFar) &&
                          absl::SimpleAtoi(saved.at(kTokensSoFar), &tokens)) {
    return tokens;
  }
  // A checkpoint without the count gets an estimate from its place in the data.
  return std::llround(EpochsAt(position, train) *
                      static_cast<double>(train.counts().tokens));
}

absl::StatusOr<StartPoint> ResumeFrom(const Config& config,
                                      const Inputs& inputs,
                                      const FolderState& state,
                                      CheckpointSeries::Latest latest) {
  if (!latest.whole) {
    return Invalid("no checkpoint there is whole: ",
                   latest.later.empty() ? "" : latest.later.front().cause);
  }
  const std::string name = latest.whole->folder();
  const checkpoint::Manifest& manifest = latest.whole->manifest();
  const bool adapts = inputs.source.adapter.has_value();
  if (hf::IsAdapterFolder(name) != adapts) {
    return Invalid(name, " is of another run, which trained ",
                   adapts ? "no adapter" : "an adapter");
  }
  const std::vector<std::string> others = config::Changes(
      manifest.metadata, inputs.facts, config::OnChange::kRefuse);
  if (!others.empty()) {
    const bool is_base = adapts && std::ranges::any_of(others, [](auto& text) {
                           return text.starts_with("model.from");
                         });
    return Invalid(name,
                   is_base
                       ? " holds only an adapter, and its base has changed: "
                       : " is of another run: ",
                   ListSome(others));
  }
  const Job::Facts batch = {{"batch.global", inputs.facts.at("batch.global")}};
  if (config.epochs && !config::Changes(manifest.metadata, batch).empty()) {
    return Invalid(
        name,
        " was trained with another batch.global, so epochs no longer gives its "
        "length; keep that batch, or set steps");
  }
  if (manifest.counts.steps > inputs.steps) {
    return Invalid(name, " is past the end, as steps is ", inputs.steps);
  }
  if (state.has_model && manifest.counts.steps < state.finished_steps &&
      !config.output.overwrite) {
    return Invalid("the run there finished at step ", state.finished_steps,
                   ", and its newest whole checkpoint is of step ",
                   manifest.counts.steps,
                   ", so going on from that would replace its model");
  }
  if (state.has_model && state.finished_steps == 0 &&
      manifest.metadata.contains(kNoModel) &&
      !HasLogged(config.output.dir, inputs.steps) && Exports(config) &&
      !config.output.overwrite) {
    return Invalid(
        ModelFolder(config).string(),
        " holds a model that this run did not write and would replace");
  }
  StartPoint start{.damaged = std::move(latest.later),
                   .notes = config::Changes(manifest.metadata, inputs.facts,
                                            config::OnChange::kNote)};
  for (std::string& note : start.notes) {
    if (manifest.counts.loss_scale &&
        note.starts_with("precision.loss_scale.initial")) {
      absl::StrAppend(&note,
                      ", which has no effect, as the scale goes on from ",
                      manifest.counts.loss_scale->scale);
    }
  }
  SW_ASSIGN_OR_RETURN(
      start.position,
      PositionOf(*latest.whole, inputs.datasets.train.samples()));
  start.tokens =
      TokensOf(manifest.metadata, start.position, inputs.datasets.train);
  start.history = ValidationHistory::Load(manifest.metadata);
  start.checkpoint = std::move(latest.whole);
  return start;
}

}  // namespace

double EpochsAt(const data::Position& position, const data::Dataset& train) {
  return static_cast<double>(position.epoch) +
         report::Ratio(position.sample, train.samples());
}

ValidationHistory HistoryFor(const Inputs& inputs, const StartPoint& start) {
  std::string data;
  for (const auto& [name, value] : inputs.facts) {
    if (!name.starts_with("data.validation")) continue;
    absl::StrAppend(&data, data.empty() ? "" : "; ", value);
  }
  if (data.empty() || data == start.history.data) return start.history;
  if (start.history.best) {
    Note(
        "data.validation has changed, so the best step and evaluate.patience "
        "count from here");
  }
  return {.data = data};
}

absl::StatusOr<SavedDataFormat> FindSavedDataFormat(const Config& config,
                                                    Job& job) {
  constexpr std::string_view kPurpose = "finding a checkpoint";
  const CheckpointSeries series = CheckpointsOf(config.output.dir);
  SavedDataFormat saved_format;
  Job::Facts saved = {
      {kDataVersion, absl::StrCat(static_cast<int>(saved_format.version))},
      {kDataDate, absl::FormatCivilTime(saved_format.date)}};
  for (const int64_t step : series.Steps()) {
    const auto manifest = Checkpoint::ReadManifest(series.PathOf(step));
    if (!manifest.ok()) continue;
    saved = manifest->metadata;
    break;
  }
  SW_ASSIGN_OR_RETURN(const std::string version,
                      job.Broadcast(kPurpose, saved[kDataVersion]));
  SW_ASSIGN_OR_RETURN(const std::string length,
                      job.Broadcast(kPurpose, saved["data.sequence_length"]));
  SW_ASSIGN_OR_RETURN(const std::string date,
                      job.Broadcast(kPurpose, saved[kDataDate]));
  if (version.empty() || version == "1")
    saved_format.version = data::Version::k1;
  if (version == "2") saved_format.version = data::Version::k2;
  if (absl::CivilDay day; absl::ParseCivilTime(date, &day))
    saved_format.date = day;
  if (int64_t value = 0; absl::SimpleAtoi(length, &value) && value > 0) {
    saved_format.sequence_length = value;
  }
  return saved_format;
}

absl::StatusOr<StartPoint> FindStartPoint(const Config& config,
                                          const Inputs& inputs,
                                          const FolderState& state, Job& job) {
  SW_ASSIGN_OR_RETURN(CheckpointSeries::Latest latest,
                      CheckpointsOf(config.output.dir).OpenLatest(job));
  absl::StatusOr<StartPoint> start = ResumeFrom(config, inputs, state, latest);
  if (config.output.overwrite && (!start.ok() || !start->notes.empty())) {
    return StartPoint{
        .damaged = std::move(latest.later),
        .notes = {absl::StrCat(
            "output.overwrite starts afresh, as ",
            start.ok() ? start->notes.front() : start.status().message())}};
  }
  if (!start.ok()) return OverwriteError(start.status().message());
  return start;
}

absl::Status PrepareCheckpointFolder(const Config& config,
                                     const StartPoint& start) {
  const CheckpointSeries series = CheckpointsOf(config.output.dir);
  for (const auto& [step, cause] : start.damaged) {
    SW_ASSIGN_OR_RETURN(const std::string aside, series.SetAside(step));
    Warn(absl::StrCat("the checkpoint of step ", step, " is damaged (", cause,
                      "), and is now ", aside));
  }
  if (start.checkpoint) {
    return series.Prune(config.checkpoint.keep, start.history.kept_step());
  }
  if (!series.Steps().empty()) {
    Note(absl::StrCat("output.overwrite removes the checkpoints in ",
                      series.folder().string(),
                      " once this run has saved something"));
  }
  return series.Retire();
}

Job::Facts RecordedInputs(const std::filesystem::path& run_folder) {
  const io::Json summary = io::ReadJsonObject(run_folder / kSummaryFile)
                               .value_or(io::Json::object());
  Job::Facts saved;
  for (const auto& [key, value] : io::Member(summary, "inputs").items()) {
    if (value.is_string()) saved[key] = value;
  }
  const CheckpointSeries series = CheckpointsOf(run_folder);
  if (const std::vector<int64_t> steps = series.Steps();
      saved.empty() && !steps.empty()) {
    const auto manifest =
        Checkpoint::ReadManifest(series.PathOf(steps.front()));
    if (manifest.ok()) saved = manifest->metadata;
  }
  return saved;
}

absl::Status CheckSameContent(const Config& config, const Inputs& inputs) {
  const std::filesystem::path folder = config.output.dir;
  const Job::Facts saved = RecordedInputs(folder);
  if (saved.empty()) {
    return OverwriteError(
        folder.string() +
        " holds a finished run of these settings, with no record "
        "of the data and weights that it had");
  }
  const std::vector<std::string> changes =
      config::Changes(saved, config::FactsOfInputs(inputs.facts));
  if (changes.empty()) return absl::OkStatus();
  return OverwriteError(absl::StrCat(
      folder.string(),
      " holds a finished run of other inputs: ", ListSome(changes)));
}

std::set<std::string> OmittedFromCheckpoints(const Inputs& inputs) {
  return inputs.source.adapter ? nn::BaseParameters(*inputs.model)
                               : std::set<std::string>();
}

CheckpointExtras ExtrasOf(const Run& run) {
  const Inputs& inputs = run.inputs;
  CheckpointExtras extras;
  extras.metadata = config::FactsForCheckpoint(inputs.facts);
  extras.metadata[kEpoch] = absl::StrCat(run.position.epoch);
  extras.metadata[kSample] = absl::StrCat(run.position.sample);
  extras.metadata[kTokensSoFar] = absl::StrCat(run.tokens);
  run.history.Save(extras.metadata);
  extras.metadata[kDataVersion] =
      absl::StrCat(static_cast<int>(inputs.format.version));
  extras.metadata[kDataDate] = absl::FormatCivilTime(inputs.format.date);
  if (!run.found_model && !IsOver(run)) {
    extras.metadata[kNoModel] = "true";
  }
  extras.metadata[kExportType] = Settings(run.config).at("output.export");
  for (const auto& [name, content] :
       hf::ExportedTextFiles(inputs.source, DType::kF32)) {
    if (content.empty()) continue;
    extras.files[absl::StrReplaceAll(name, {{"/", kSlash}})] = content;
  }
  if (!inputs.source.carried.empty()) {
    extras.large_files[hf::kCarriedFile] =
        [tensors = inputs.source.carried](const io::Append& append) {
          return io::AppendSafetensors(tensors, append);
        };
  }
  extras.omitted = OmittedFromCheckpoints(inputs);
  return extras;
}

absl::StatusOr<hf::ModelSource> ModelOf(hf::ModelOptions options,
                                        const checkpoint::Manifest& manifest) {
  const std::filesystem::path folder = options.from;
  options.from = folder / hf::kConfigFile;
  options.is_saved = true;
  if (std::error_code error; !std::filesystem::exists(options.from, error)) {
    return Invalid(folder.string(), " has no ", hf::kConfigFile,
                   ", so it is not of a Hugging Face model");
  }
  SW_ASSIGN_OR_RETURN(hf::ModelSource source, hf::OpenModel(options));
  SW_RETURN_IF_ERROR(ReadSavedTemplates(folder, manifest, source.companions));
  return source;
}

absl::Status ReadSavedTemplates(const std::filesystem::path& folder,
                                const checkpoint::Manifest& manifest,
                                hf::Companions& companions) {
  const std::string prefix = absl::StrCat(hf::kTemplateFolder, kSlash);
  for (const auto& [name, bytes, crc32c] : manifest.files) {
    if (!name.starts_with(prefix)) continue;
    const std::string path =
        absl::StrCat(hf::kTemplateFolder, "/", name.substr(prefix.size()));
    SW_ASSIGN_OR_RETURN(companions[path], io::ReadText(folder / name, bytes));
  }
  return absl::OkStatus();
}

std::string SavedExportType(const Checkpoint& checkpoint) {
  const Job::Facts& saved = checkpoint.manifest().metadata;
  return saved.contains(kExportType) ? saved.at(kExportType) : "";
}

}  // namespace shardwright::trainer
