#include "shardwright/app/trainer/run_log.h"

#include <algorithm>
#include <fstream>
#include <system_error>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "nlohmann/json.hpp"
#include "shardwright/app/report/plan_json.h"
#include "shardwright/app/report/step_trace.h"
#include "shardwright/app/trainer/metrics.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/run_folder.h"
#include "shardwright/base/status.h"
#include "shardwright/io/output.h"

namespace shardwright::trainer {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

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

Json EndingToJson(const RunLog::Ending& ending) {
  const ValidationHistory& history = ending.history;
  Json json = {{kStepsField, ending.steps},
               {"stopped_early", ending.stopped_early},
               {"total_tokens", ending.tokens},
               {"loss", nullptr},
               {"validation_loss", nullptr}};
  if (const std::optional<StepRecord>& last = ending.last) {
    json["loss"] = last->result.loss;
    if (last->validation) PutValidation(*last->validation, json);
  }
  json["initial_validation_loss"] =
      history.initial ? Json(history.initial->loss) : Json();
  json["best_step"] = history.best ? Json(history.best->step) : Json();
  json["best_validation_loss"] =
      history.best ? Json(history.best->loss) : Json();
  json[kModelStepField] = ending.model_step;
  return json;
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
    const std::optional<StepRecord> record = FromMetricsLine(text);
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

void RunLog::AddScalars(int64_t step,
                        const report::EventFile::Scalars& scalars) {
  if (events_) WarnOnFailure(events_->Append(step, scalars));
}

void RunLog::AddValidation(const ValidationLoss& validation) {
  if (!resumed_) return;
  std::error_code error;
  fs::resize_file(metrics_.path(), resumed_offset_, error);
  WarnOnFailure(metrics_.Append(WithValidation(resumed_line_, validation)));
  AddScalars(resumed_->result.step, ToScalars(validation));
}

void RunLog::Append(const StepRecord& record) {
  // An earlier process may have had another layout, and so another speed.
  if (!last_) step_seconds_.clear();
  last_ = record.result;
  step_seconds_.push_back(record.seconds);
  WarnOnFailure(metrics_.Append(ToMetricsLine(record)));
  if (record.initial_validation) {
    AddScalars(0, ToScalars(*record.initial_validation));
  }
  AddScalars(record.result.step, ToScalars(record));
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

absl::Status RunLog::Finish(const Ending& ending, const PlanSummary& plan,
                            const Job::Facts& inputs) {
  Sync();
  const StepResult last = last_.value_or(StepResult());
  Json measured = report::TrafficToJson(last.gathered_bytes, last.reduced_bytes,
                                        last.exchanged_bytes, last.moved);
  measured["axis_bytes"] = last.axis_bytes;
  // A run that was killed while exporting takes no step to count.
  for (Json& bytes : measured) {
    if (!last_) bytes = nullptr;
  }
  measured["step_seconds"] = Median(step_seconds_);
  const Json summary = {{kFinalSection, EndingToJson(ending)},
                        {"plan", report::PlanToJson(plan)},
                        {"measured", measured},
                        {"inputs", inputs}};
  return io::WriteFile(folder_ / kSummaryFile, report::JsonText(summary));
}

}  // namespace shardwright::trainer
