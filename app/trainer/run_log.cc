#include "shardwright/app/trainer/run_log.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <system_error>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "nlohmann/json.hpp"
#include "shardwright/app/report/plan_json.h"
#include "shardwright/app/report/step_trace.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/base/status.h"
#include "shardwright/io/output.h"

namespace shardwright::trainer {
namespace {

namespace fs = std::filesystem;
// It writes a double in its shortest exact form, and a non-finite one as null.
using Json = nlohmann::ordered_json;

constexpr const char* kValidationTag = "validation/loss";

Json ToLine(const StepRecord& record) {
  const StepResult& step = record.result;
  Json line = {{"step", step.step},           {"loss", step.loss},
               {"grad_norm", step.grad_norm}, {"lr", step.lr},
               {"tokens", step.targets},      {"seconds", record.seconds},
               {"skipped", step.skipped}};
  if (step.loss_scale) line["loss_scale"] = *step.loss_scale;
  if (record.validation_loss) line["validation_loss"] = *record.validation_loss;
  return line;
}

report::EventFile::Scalars ToScalars(const StepRecord& record) {
  const StepResult& step = record.result;
  report::EventFile::Scalars scalars = {
      {"train/loss", step.loss},
      {"train/grad_norm", step.grad_norm},
      {"train/lr", step.lr},
      {"train/skipped", step.skipped},
      {"speed/step_seconds", record.seconds},
      {"speed/tokens_per_second",
       static_cast<double>(step.targets) / record.seconds}};
  if (step.loss_scale)
    scalars.emplace_back("train/loss_scale", *step.loss_scale);
  if (record.validation_loss)
    scalars.emplace_back(kValidationTag, *record.validation_loss);
  return scalars;
}

// Removes the traces of steps after `steps`, which would pass for this run's.
void RemoveTraces(const fs::path& folder, int64_t steps) {
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end;
       it.increment(error)) {
    const std::string stem = it->path().stem();
    std::string_view number = stem;
    const fs::path extension = it->path().extension();
    if (int64_t step = 0; (extension == ".json" || extension == ".txt") &&
                          absl::ConsumePrefix(&number, "step-") &&
                          absl::SimpleAtoi(number, &step) && step > steps) {
      fs::remove(it->path(), error);
    }
  }
}

// Returns nothing for a line that a kill cut short.
std::optional<StepRecord> FromLine(const Json& line) {
  const auto real = [&](const char* key) {
    return line.at(key).is_null() ? NAN : line.at(key).get<double>();
  };
  try {
    StepRecord record{{.step = line.at("step"),
                       .loss = static_cast<float>(real("loss")),
                       .grad_norm = static_cast<float>(real("grad_norm")),
                       .lr = real("lr"),
                       .targets = line.at("tokens"),
                       .skipped = line.at("skipped")},
                      real("seconds")};
    if (line.contains("validation_loss")) {
      record.validation_loss = real("validation_loss");
    }
    return record;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

Json Median(std::vector<double> values) {
  if (values.empty()) return nullptr;
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

RunLog::RunLog(const fs::path& folder)
    : folder_(folder), metrics_(folder / kMetricsFile) {}

absl::StatusOr<RunLog> RunLog::Start(const Config& resolved, int64_t steps) {
  RunLog log(resolved.output.dir);
  if (IsRunFolder(log.folder_)) RemoveTraces(log.folder_ / kTraceFolder, steps);
  std::error_code error;
  const fs::path summary = log.folder_ / kSummaryFile;
  fs::remove(summary, error);
  if (error) {
    return Internal("cannot remove ", summary.string(), ": ", error.message());
  }
  SW_RETURN_IF_ERROR(
      io::WriteFile(log.folder_ / kConfigFile,
                    absl::StrCat(kConfigHeader, "\n", ToYaml(resolved))));
  log.Rewind(steps);
  log.WarnOnFailure(
      log.metrics_.Append(""));  // So that it can be followed at once.
  absl::StatusOr<report::EventFile> events =
      report::EventFile::Create(log.folder_ / kTensorBoardFolder, steps);
  log.WarnOnFailure(events.status());
  if (events.ok()) log.events_ = *std::move(events);
  if (std::ssize(log.step_seconds_) < steps) {
    Warn(absl::StrCat((log.folder_ / kMetricsFile).string(), " has only ",
                      log.step_seconds_.size(), " of the ", steps,
                      " steps before the checkpoint"));
  }
  return log;
}

// The file is cut in place, which needs no disk space and does not disturb a
// reader who follows it.
void RunLog::Rewind(int64_t steps) {
  std::error_code error;
  if (!fs::is_regular_file(metrics_.path(), error)) return;
  std::ifstream old(metrics_.path());
  int64_t offset = 0;
  int64_t kept = 0;
  // A line without its end is one that a kill cut short.
  for (std::string text; std::getline(old, text) && !old.eof();) {
    const int64_t start = std::exchange(offset, offset + std::ssize(text) + 1);
    const std::optional<StepRecord> record =
        FromLine(Json::parse(text, nullptr, /*allow_exceptions=*/false));
    if (!record) continue;
    if (record->result.step > steps) break;
    step_seconds_.push_back(record->seconds);
    kept = offset;
    if (record->result.step < steps) continue;
    resumed_ = record;
    resumed_line_ = text;
    resumed_offset_ = start;
  }
  fs::resize_file(metrics_.path(), kept, error);
}

void RunLog::WarnOnFailure(const absl::Status& status) {
  if (!status.ok() && failures_.emplace(status.message()).second) {
    Warn(absl::StrCat(status.message(), "; the run goes on"));
  }
}

void RunLog::AddValidation(double loss) {
  if (!resumed_) return;
  Json line = Json::parse(resumed_line_);
  line["validation_loss"] = loss;
  std::error_code error;
  fs::resize_file(metrics_.path(), resumed_offset_, error);
  WarnOnFailure(metrics_.Append(line.dump() + "\n"));
  if (events_)
    WarnOnFailure(
        events_->Append(resumed_->result.step, {{kValidationTag, loss}}));
}

void RunLog::Append(const StepRecord& record) {
  // An earlier process may have had another layout, and so another speed.
  if (!last_) step_seconds_.clear();
  last_ = record.result;
  step_seconds_.push_back(record.seconds);
  WarnOnFailure(metrics_.Append(ToLine(record).dump() + "\n"));
  if (events_)
    WarnOnFailure(events_->Append(record.result.step, ToScalars(record)));
}

void RunLog::WriteTrace(int64_t step, const Timeline& timeline) {
  WarnOnFailure(io::MakeWritable(folder_ / kTraceFolder));
  const std::string stem = folder_ / kTraceFolder / absl::StrCat("step-", step);
  WarnOnFailure(io::WriteFile(stem + ".json", report::ToTraceEvents(timeline)));
  WarnOnFailure(io::WriteFile(stem + ".txt", report::ToOpTable(timeline)));
}

void RunLog::Sync() {
  WarnOnFailure(metrics_.Append(""));
  WarnOnFailure(io::Sync(metrics_.path()));
}

absl::Status RunLog::Finish(const PlanSummary& plan, const Job::Facts& inputs) {
  Sync();
  const StepResult last = last_.value_or(StepResult());
  Json measured = report::TrafficToJson(last.gathered_bytes, last.reduced_bytes,
                                        last.moved);
  // A run that was killed while exporting takes no step to count.
  for (Json& bytes : measured) {
    if (!last_) bytes = nullptr;
  }
  measured["step_seconds"] = Median(step_seconds_);
  const Json summary = {{"plan", report::PlanToJson(plan)},
                        {"measured", measured},
                        {"inputs", inputs}};
  return io::WriteFile(folder_ / kSummaryFile, report::JsonText(summary));
}

}  // namespace shardwright::trainer
