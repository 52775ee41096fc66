#include "shardwright/train/cli/run_log.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "nlohmann/json.hpp"
#include "shardwright/base/status.h"
#include "shardwright/train/cli/process.h"
#include "shardwright/train/cli/run_folder.h"
#include "shardwright/train/files/output.h"
#include "shardwright/train/report/plan_json.h"
#include "shardwright/train/report/step_trace.h"

namespace shardwright::cli {
namespace {

namespace fs = std::filesystem;
// It writes a double in its shortest exact form, and a non-finite one as null.
using Json = nlohmann::ordered_json;

constexpr std::string_view kMetricsFile = "metrics.jsonl";
constexpr std::string_view kTraceFolder = "trace";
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

// Those after `steps` would pass for this run's.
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

// Empty for a line that a kill cut short.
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

absl::StatusOr<RunLog> RunLog::Start(const Config& resolved, int64_t steps) {
  RunLog log(resolved.output.dir);
  std::error_code error;
  const fs::path summary = log.folder_ / kSummaryFile;
  fs::remove(summary, error);
  if (error) {
    return Internal("cannot remove ", summary.string(), ": ", error.message());
  }
  SW_RETURN_IF_ERROR(
      files::WriteFile(log.folder_ / kConfigFile,
                       absl::StrCat(kConfigHeader, "\n", ToYaml(resolved))));
  SW_RETURN_IF_ERROR(log.Reopen(steps, std::nullopt));
  SW_ASSIGN_OR_RETURN(log.events_, report::EventFile::Create(
                                       log.folder_ / "tensorboard", steps));
  RemoveTraces(log.folder_ / kTraceFolder, steps);
  if (std::ssize(log.step_seconds_) < steps) {
    Warn(absl::StrCat((log.folder_ / kMetricsFile).string(), " has only ",
                      log.step_seconds_.size(), " of the ", steps,
                      " steps before the checkpoint"));
  }
  return log;
}

absl::Status RunLog::Reopen(int64_t steps,
                            std::optional<double> validation_loss) {
  const fs::path path = folder_ / kMetricsFile;
  metrics_.close();
  step_seconds_.clear();
  const auto copy = [&](const files::Append& append) {
    std::ifstream old(path);
    std::string kept;
    int64_t latest = 0;
    for (std::string text; latest < steps && std::getline(old, text);) {
      Json line = Json::parse(text, nullptr, /*allow_exceptions=*/false);
      const std::optional<StepRecord> record = FromLine(line);
      if (!record || record->result.step <= latest) continue;
      latest = record->result.step;
      if (latest > steps) break;
      step_seconds_.push_back(record->seconds);
      if (latest == steps && validation_loss) {
        line["validation_loss"] = *validation_loss;
      }
      if (latest == steps) resumed_ = FromLine(line);
      absl::StrAppend(&kept, line.dump(), "\n");
    }
    return append(kept);
  };
  // With nothing to keep it is emptied in place, for whoever is following it.
  if (steps > 0) SW_RETURN_IF_ERROR(files::WriteFile(path, copy));
  metrics_.open(path, steps > 0 ? std::ios::app : std::ios::trunc);
  return CheckMetrics();
}

absl::Status RunLog::AddValidation(double loss) {
  if (!resumed_) return absl::OkStatus();
  const int64_t step = resumed_->result.step;
  SW_RETURN_IF_ERROR(Reopen(step, loss));
  return events_->Append(step, {{kValidationTag, loss}});
}

absl::Status RunLog::Append(const StepRecord& record) {
  // An earlier process may have had another layout, and so another speed.
  if (!last_) step_seconds_.clear();
  last_ = record.result;
  step_seconds_.push_back(record.seconds);
  metrics_ << ToLine(record).dump() << '\n' << std::flush;
  SW_RETURN_IF_ERROR(CheckMetrics());
  return events_->Append(record.result.step, ToScalars(record));
}

absl::Status RunLog::WriteTrace(int64_t step, const Timeline& timeline) const {
  SW_RETURN_IF_ERROR(files::MakeWritable(folder_ / kTraceFolder));
  const std::string stem = folder_ / kTraceFolder / absl::StrCat("step-", step);
  SW_RETURN_IF_ERROR(
      files::WriteFile(stem + ".json", report::ToTraceEvents(timeline)));
  return files::WriteFile(stem + ".txt", report::ToOpTable(timeline));
}

absl::Status RunLog::Sync() const {
  return files::Sync(folder_ / kMetricsFile);
}

absl::Status RunLog::Finish(const PlanSummary& plan) {
  metrics_.close();
  SW_RETURN_IF_ERROR(CheckMetrics());
  const StepResult last = last_.value_or(StepResult());
  Json measured = report::TrafficToJson(last.gathered_bytes, last.reduced_bytes,
                                        last.moved);
  // A run that was killed while exporting takes no step to count.
  for (Json& bytes : measured) {
    if (!last_) bytes = nullptr;
  }
  measured["step_seconds"] = Median(step_seconds_);
  const Json summary = {{"plan", report::PlanToJson(plan)},
                        {"measured", measured}};
  return files::WriteFile(folder_ / kSummaryFile, report::JsonText(summary));
}

absl::Status RunLog::CheckMetrics() const {
  if (metrics_.good()) return absl::OkStatus();
  const int cause = errno;
  return Internal("cannot write ", (folder_ / kMetricsFile).string(), ": ",
                  std::strerror(cause));
}

}  // namespace shardwright::cli
