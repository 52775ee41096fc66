#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/strings/str_cat.h"
#include "shardwright/app/report/plan_charts.h"
#include "shardwright/app/report/plan_terms.h"
#include "shardwright/base/text.h"

namespace shardwright::report {
namespace {

using Memory = PlanSummary::Memory;

int64_t Total(const Memory& memory) {
  int64_t total = 0;
  for (const Category& category : kCategories) total += memory.*category.bytes;
  return total;
}

// Returns the fullest moment in each of `count` equal parts of the step, so
// that no peak is lost, however many launches share a pixel.
std::vector<Memory> Columns(const Forecast& forecast, double seconds,
                            int count) {
  std::vector<Memory> columns(count);
  const auto column_at = [&](double time) {
    return std::min(count - 1, static_cast<int>(time / seconds * count));
  };
  const auto cover = [&](double from, double to, const Memory& memory) {
    for (int i = column_at(from); i <= column_at(to); ++i) {
      if (Total(memory) > Total(columns[i])) columns[i] = memory;
    }
  };
  double now = 0;  // The time is the compute stream's.
  for (size_t i = 0; i < forecast.memory.size(); ++i) {
    const Timeline::Span& span = forecast.timeline.spans[i];
    const bool computes =
        forecast.timeline.ops[span.op].metadata.stream == StreamId::kCompute;
    const double end = computes ? span.end : now;
    cover(now, end, forecast.memory[i]);
    now = end;
  }
  if (!forecast.memory.empty()) cover(now, seconds, forecast.memory.back());
  return columns;
}

}  // namespace

Chart MemoryChart(const Forecast& forecast) {
  const PlanSummary& plan = forecast.plan;
  const Axis time = TimeAxis(forecast);
  const auto allocated = static_cast<double>(plan.device_bytes);
  const auto budget = static_cast<double>(plan.budget.device);
  // A budget far above the plan would flatten everything else.
  const bool shows_budget = budget <= 3 * allocated;
  Chart chart("Device memory over the step", time,
              Axis::OfBytes(1.08 * (shows_budget ? budget : allocated)), 280);

  constexpr int kColumns = Chart::kWidth / 2;
  const std::vector<Memory> columns = Columns(forecast, time.high, kColumns);
  Chart::Points floor(kColumns);
  for (int i = 0; i < kColumns; ++i)
    floor[i].first = time.high * i / (kColumns - 1);
  // What never changes goes at the bottom.
  auto categories = kCategories;
  std::ranges::stable_partition(categories, [&](const Category& category) {
    return std::ranges::count(columns, columns[0].*category.bytes,
                              category.bytes) == kColumns;
  });
  for (const Category& category : categories) {
    const int64_t most =
        std::ranges::max(columns, {}, category.bytes).*category.bytes;
    if (most == 0) continue;
    Chart::Points band(floor.rbegin(), floor.rend());
    for (int i = 0; i < kColumns; ++i)
      floor[i].second += static_cast<double>(columns[i].*category.bytes);
    band.insert(band.end(), floor.begin(), floor.end());
    const std::string text =
        absl::StrCat(category.label, ", up to ", FormatBytes(most));
    chart.Polygon(band, category.key, text);
    chart.Legend(category.key, text);
  }

  chart.Line({{0, allocated}, {time.high, allocated}}, "allocated");
  const std::string limit = "budget " + FormatBytes(plan.budget.device);
  chart.Label(
      {0, allocated},
      absl::StrCat("allocated ", FormatBytes(plan.device_bytes),
                   shows_budget ? "" : "; the " + limit + " is off the scale"));
  if (shows_budget) {
    chart.Line({{0, budget}, {time.high, budget}}, "budget");
    chart.Label({time.high, budget}, limit);
  }
  return chart;
}

}  // namespace shardwright::report
