// A plan, written out for people and for programs.

#ifndef SHARDWRIGHT_TRAIN_CLI_PLAN_REPORT_H_
#define SHARDWRIGHT_TRAIN_CLI_PLAN_REPORT_H_

#include <cstdint>
#include <string>

#include "nlohmann/json_fwd.hpp"
#include "shardwright/train/engine/summary.h"

namespace shardwright::cli {

// What `plan` prints.
std::string PlanToText(const PlanSummary& plan, int64_t sequence_length);

// What `plan --json` prints, and summary.json holds.
nlohmann::ordered_json PlanToJson(const PlanSummary& plan);

// Indented, with a last line break. Bytes of a path that are not UTF-8 are
// replaced.
std::string JsonText(const nlohmann::ordered_json& json);

// "2 CPU ranks, fp32, 4 micro-steps of 2 samples".
std::string DescribeLayout(const PlanSummary& plan);

// "850 us", "12.3 ms", "4.56 s".
std::string FormatSeconds(double seconds);

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_TRAIN_CLI_PLAN_REPORT_H_
