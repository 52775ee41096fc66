#ifndef SHARDWRIGHT_APP_REPORT_PLAN_PAGE_H_
#define SHARDWRIGHT_APP_REPORT_PLAN_PAGE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "shardwright/engine/forecast.h"

namespace shardwright::report {

// How every such page begins.
inline constexpr std::string_view kPlanPageStart =
    "<!DOCTYPE html>\n<!-- Written by `shardwright plan`. -->\n";

// What `plan --html` writes: one file that has no script and fetches nothing.
std::string PlanToHtml(const Forecast& forecast, std::string_view title,
                       int64_t sequence_length);

}  // namespace shardwright::report

#endif  // SHARDWRIGHT_APP_REPORT_PLAN_PAGE_H_
