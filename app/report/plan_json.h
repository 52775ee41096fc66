// A plan, written out for programs. docs/inspecting.md describes the fields.

#ifndef SHARDWRIGHT_APP_REPORT_PLAN_JSON_H_
#define SHARDWRIGHT_APP_REPORT_PLAN_JSON_H_

#include <cstdint>
#include <string>

#include "nlohmann/json_fwd.hpp"
#include "shardwright/engine/summary.h"

namespace shardwright::report {

// What `plan --json` prints, and summary.json holds.
nlohmann::ordered_json PlanToJson(const PlanSummary& plan);

// The fields that a step's planned and measured traffic share.
nlohmann::ordered_json TrafficToJson(int64_t gathered_bytes,
                                     int64_t reduced_bytes,
                                     int64_t exchanged_bytes,
                                     const TierTraffic& moved);

// Returns indented text with a last line break. Bytes of a path that are not
// UTF-8 are replaced.
std::string JsonText(const nlohmann::ordered_json& json);

}  // namespace shardwright::report

#endif  // SHARDWRIGHT_APP_REPORT_PLAN_JSON_H_
