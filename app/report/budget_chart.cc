#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "shardwright/app/report/format.h"
#include "shardwright/app/report/plan_charts.h"
#include "shardwright/base/text.h"

namespace shardwright::report {

Chart BudgetChart(const Forecast& forecast) {
  const PlanSummary& plan = forecast.plan;
  double slowest = plan.step_seconds;
  for (const Forecast::Curve& curve : forecast.curves) {
    for (const auto& seconds : curve.seconds)
      slowest = std::max(slowest, seconds.value_or(0));
  }
  // The smallest plans can be so slow that the rest would look alike.
  const double top = 1.1 * std::min(slowest, 3 * plan.step_seconds);
  Chart chart(
      "Step time against the device's budget",
      Axis::OfBytes(1.03 * static_cast<double>(forecast.budgets.back())),
      Axis::OfSeconds(top), 260);

  for (size_t i = 0; i < forecast.curves.size(); ++i) {
    chart.Legend(absl::StrCat("series", i), forecast.curves[i].pipeline);
  }
  // The plan's own pipeline is drawn last, so that it lies on top.
  for (size_t i = forecast.curves.size(); i-- > 0;) {
    const Forecast::Curve& curve = forecast.curves[i];
    const std::string style = absl::StrCat("series", i);
    Chart::Points points;
    for (size_t j = 0; j < curve.seconds.size(); ++j) {
      if (!curve.seconds[j]) continue;
      points.emplace_back(forecast.budgets[j], *curve.seconds[j]);
      chart.Dot(
          points.back(), style,
          absl::StrCat(curve.pipeline, " in ", FormatBytes(forecast.budgets[j]),
                       ": ", FormatSeconds(*curve.seconds[j])));
    }
    chart.Line(points, style);
  }
  if (plan.budget.device <= forecast.budgets.back()) {
    const auto budget = static_cast<double>(plan.budget.device);
    chart.Line({{budget, 0}, {budget, top}}, "budget");
    chart.Label({budget, 0}, "this budget");
  }
  return chart;
}

Table BudgetRows(const Forecast& forecast) {
  Table table = {{"memory.device"}};
  for (const int64_t budget : forecast.budgets)
    table[0].push_back(FormatBytes(budget));
  for (const Forecast::Curve& curve : forecast.curves) {
    table.push_back({curve.pipeline});
    for (const auto& seconds : curve.seconds)
      table.back().push_back(seconds ? FormatSeconds(*seconds) : "no plan");
  }
  return table;
}

}  // namespace shardwright::report
