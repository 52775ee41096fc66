#include "shardwright/train/cli/resume.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/train/cli/process.h"
#include "shardwright/train/cli/run_folder.h"

namespace shardwright::cli {
namespace {

constexpr const char* kEpoch = "position.epoch";
constexpr const char* kSample = "position.sample";

// Under a change to these, the state or the place in the data means nothing.
bool IsIdentity(std::string_view key) {
  return key.starts_with("model.") || key == "optimizer.type" ||
         key == "data.train" || key == "data.sequence_length";
}

// These may change in the course of a run, and change what it learns.
bool Steers(std::string_view key) {
  return key.starts_with("optimizer.") || key.starts_with("schedule.") ||
         key.starts_with("precision.loss_scale.") || key == "seed" ||
         key == "batch.global" || key == "data.shuffle";
}

// A key that only one side has is from another version, and no difference.
std::vector<std::string> Differences(const Job::Facts& saved,
                                     const Job::Facts& now,
                                     bool (*matters)(std::string_view)) {
  std::vector<std::string> differences;
  for (const auto& [key, value] : now) {
    const auto before = saved.find(key);
    if (matters(key) && before != saved.end() && before->second != value) {
      differences.push_back(
          absl::StrCat(key, " was ", before->second, " and is ", value));
    }
  }
  return differences;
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

absl::StatusOr<Origin> Continue(const Config& config, const Inputs& inputs,
                                CheckpointSeries::Latest latest) {
  if (!latest.whole) {
    return Invalid("no checkpoint there is whole: ",
                   latest.later.empty() ? "" : latest.later.front().cause);
  }
  const std::string name = latest.whole->folder();
  const checkpoint::Manifest& manifest = latest.whole->manifest();
  const std::vector<std::string> others =
      Differences(manifest.metadata, inputs.facts, IsIdentity);
  if (!others.empty()) {
    constexpr size_t kMostShown = 4;
    return Invalid(name, " is of another run: ",
                   absl::StrJoin(std::span(others).first(
                                     std::min(kMostShown, others.size())),
                                 "; "));
  }
  const auto is_batch = [](std::string_view key) {
    return key == "batch.global";
  };
  if (inputs.counts_epochs &&
      !Differences(manifest.metadata, inputs.facts, is_batch).empty()) {
    return Invalid(
        name,
        " was trained with another batch.global, so epochs no longer gives its "
        "length; keep that batch, or set steps");
  }
  if (manifest.counts.steps > config.engine.steps) {
    return Invalid(name, " is past the end, as steps is ", config.engine.steps);
  }
  Origin origin{.damaged = std::move(latest.later),
                .notes = Differences(manifest.metadata, inputs.facts, Steers)};
  for (std::string& note : origin.notes) {
    if (manifest.counts.loss_scale &&
        note.starts_with("precision.loss_scale.initial")) {
      absl::StrAppend(&note,
                      ", which has no effect, as the scale goes on from ",
                      manifest.counts.loss_scale->scale);
    }
  }
  SW_ASSIGN_OR_RETURN(
      origin.position,
      PositionOf(*latest.whole, inputs.datasets.train.samples()));
  origin.checkpoint = std::move(latest.whole);
  return origin;
}

}  // namespace

absl::StatusOr<Origin> FindOrigin(const Config& config, const Inputs& inputs,
                                  Job& job) {
  SW_ASSIGN_OR_RETURN(CheckpointSeries::Latest latest,
                      CheckpointsOf(config.output.dir).OpenLatest(job));
  absl::StatusOr<Origin> origin = Continue(config, inputs, latest);
  if (config.output.overwrite && (!origin.ok() || !origin->notes.empty())) {
    return Origin{
        .damaged = std::move(latest.later),
        .notes = {absl::StrCat(
            "output.overwrite starts afresh, as ",
            origin.ok() ? origin->notes.front() : origin.status().message())}};
  }
  if (!origin.ok()) return WouldDestroy(origin.status().message());
  return origin;
}

absl::Status ClearTheWay(const Config& config, const Origin& origin) {
  const CheckpointSeries series = CheckpointsOf(config.output.dir);
  for (const auto& [step, cause] : origin.damaged) {
    SW_ASSIGN_OR_RETURN(const std::string aside, series.SetAside(step));
    Warn(absl::StrCat("the checkpoint of step ", step, " is damaged (", cause,
                      "), and is now ", aside));
  }
  if (!origin.checkpoint && !series.Steps().empty()) {
    Note(absl::StrCat("output.overwrite removes the checkpoints in ",
                      series.folder().string()));
  }
  return series.Prune(origin.checkpoint ? config.checkpoint.keep : 0);
}

CheckpointExtras ExtrasOf(const Config& resolved, const Inputs& inputs,
                          data::Position position) {
  CheckpointExtras extras{.files = inputs.source.companions};
  for (const auto& [key, value] : inputs.facts) {
    if (IsIdentity(key) || Steers(key) || key == "output.export") {
      extras.metadata[key] = value;
    }
  }
  extras.metadata[kEpoch] = absl::StrCat(position.epoch);
  extras.metadata[kSample] = absl::StrCat(position.sample);
  std::erase_if(extras.files,
                [](const auto& file) { return file.second.empty(); });
  extras.files[std::string(hf::kConfigFile)] =
      inputs.source.config.ToJson(hf::WeightType::kF32);
  extras.on_commit = [series = CheckpointsOf(resolved.output.dir),
                      keep = resolved.checkpoint.keep] {
    return series.Prune(keep);
  };
  return extras;
}

}  // namespace shardwright::cli
