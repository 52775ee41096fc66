// A plan, written out for people.

#ifndef SHARDWRIGHT_APP_REPORT_PLAN_REPORT_H_
#define SHARDWRIGHT_APP_REPORT_PLAN_REPORT_H_

#include <cstdint>
#include <string>

#include "shardwright/engine/summary.h"

namespace shardwright::report {

// What `plan` prints. The host and the disk get detail only if it offloads.
std::string PlanToText(const PlanSummary& plan, int64_t sequence_length);

// Returns text such as "2 CPU ranks, fp32, 4 micro-steps of 2 samples".
std::string DescribeLayout(const PlanSummary& plan);

}  // namespace shardwright::report

#endif  // SHARDWRIGHT_APP_REPORT_PLAN_REPORT_H_
