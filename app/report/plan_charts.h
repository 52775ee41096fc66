// The pictures on a plan's page.

#ifndef SHARDWRIGHT_APP_REPORT_PLAN_CHARTS_H_
#define SHARDWRIGHT_APP_REPORT_PLAN_CHARTS_H_

#include <string>

#include "shardwright/app/report/chart.h"
#include "shardwright/app/report/layer_report.h"
#include "shardwright/engine/forecast.h"

namespace shardwright::report {

// The memory chart and the stream chart share this axis.
Axis TimeAxis(const Forecast& forecast);

// The device's memory over the step, by category.
Chart MemoryChart(const Forecast& forecast);

// A lane for each stream, with the waits of the compute stream marked.
Chart StreamChart(const Forecast& forecast);

// Step time against budget for each pipeline, and the figures behind it.
Chart BudgetChart(const Forecast& forecast);
Table BudgetRows(const Forecast& forecast);

}  // namespace shardwright::report

#endif  // SHARDWRIGHT_APP_REPORT_PLAN_CHARTS_H_
