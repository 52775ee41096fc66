// A step as a line of metrics.jsonl, and as scalars for TensorBoard.

#ifndef SHARDWRIGHT_APP_TRAINER_METRICS_H_
#define SHARDWRIGHT_APP_TRAINER_METRICS_H_

#include <optional>
#include <string>
#include <string_view>

#include "nlohmann/json_fwd.hpp"
#include "shardwright/app/report/tensorboard.h"
#include "shardwright/app/trainer/step_record.h"

namespace shardwright::trainer {

// The lines that these two return end with a line break.
std::string ToMetricsLine(const StepRecord& record);
std::string WithValidation(std::string_view line,
                           const ValidationLoss& validation);

// Reads back what a resumed run reports of a step. Returns nothing for a line
// that a kill cut short.
std::optional<StepRecord> FromMetricsLine(std::string_view line);

// Sets `validation_loss`, and `validation_sources` if there are any, with
// `prefix` before each name.
void PutValidation(const ValidationLoss& validation,
                   nlohmann::ordered_json& object,
                   const std::string& prefix = "");

report::EventFile::Scalars ToScalars(const ValidationLoss& validation);
report::EventFile::Scalars ToScalars(const StepRecord& record);

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_METRICS_H_
