#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "shardwright/app/report/format.h"
#include "shardwright/app/report/plan_charts.h"

namespace shardwright::report {
namespace {

constexpr std::string_view kWaitStyle = "wait";

// Some launches on one stream, one after another.
struct Bar {
  std::string_view style;
  double begin = 0;
  double end = 0;
  std::string first;  // What the first of them is.
  int count = 1;
};

// Joins what would be too thin to point at, which keeps a large model's page
// small.
class Lane {
 public:
  void Add(Bar bar, double pixel) {
    if (bar.end <= bar.begin) return;
    // Waits alternate with the work that they hold up, so each has its own
    // bars.
    std::vector<Bar>& bars = bar.style == kWaitStyle ? waits_ : work_;
    if (!bars.empty() && bars.back().style == bar.style &&
        bars.back().end - bars.back().begin < 4 * pixel &&
        bar.begin - bars.back().end < pixel / 20) {
      bars.back().end = bar.end;
      ++bars.back().count;
    } else {
      bars.push_back(std::move(bar));
    }
  }

  bool empty() const { return work_.empty(); }

  // A wait stands out above and below the work.
  void Draw(double middle, Chart& chart) const {
    for (const auto& [bars, half] : {std::pair(&work_, 0.3), {&waits_, 0.45}}) {
      for (const Bar& bar : *bars) {
        chart.Box(
            {bar.begin, middle - half}, {bar.end, middle + half}, bar.style,
            absl::StrCat(bar.first,
                         bar.count > 1
                             ? absl::StrCat(" and ", bar.count - 1, " more")
                             : "",
                         ": ", FormatSeconds(bar.end - bar.begin)));
      }
    }
  }

 private:
  std::vector<Bar> work_;
  std::vector<Bar> waits_;
};

std::string_view StyleOf(const Metadata& metadata) {
  if (metadata.stream != StreamId::kCompute &&
      metadata.stream != StreamId::kHost)
    return "transfer";
  return Name(metadata.section == Section::kUpdate ? Phase::kUpdate
                                                   : metadata.phase);
}

std::string NameOf(const Timeline::Op& op) {
  return absl::StrCat(op.name, op.metadata.module.empty() ? "" : " in ",
                      op.metadata.module);
}

}  // namespace

Axis TimeAxis(const Forecast& forecast) {
  return Axis::OfSeconds(
      std::ranges::max(forecast.timeline.spans, {}, &Timeline::Span::end).end);
}

Chart StreamChart(const Forecast& forecast) {
  const Axis time = TimeAxis(forecast);
  const double pixel = time.high / Chart::kWidth;
  std::map<StreamId, Lane> lanes;
  std::vector<std::string_view> styles;
  const auto add = [&](StreamId stream, Bar bar) {
    if (bar.end > bar.begin && std::ranges::count(styles, bar.style) == 0)
      styles.push_back(bar.style);
    lanes[stream].Add(std::move(bar), pixel);
  };
  // Below this, a wait is the rounding of the simulator's clock.
  const double least_wait = time.high * 1e-9;
  double computed = 0;
  for (size_t i = 0; i < forecast.waits.size(); ++i) {
    const Timeline::Span& span = forecast.timeline.spans[i];
    const Timeline::Op& op = forecast.timeline.ops[span.op];
    const StreamId stream = op.metadata.stream;
    double begin = span.begin;
    if (stream == StreamId::kCompute) {
      const double waited =
          forecast.waits[i] < least_wait ? 0 : forecast.waits[i];
      add(stream,
          {kWaitStyle, begin - waited, begin, "the wait before " + NameOf(op)});
      // What transfers cost this stream counts as its work.
      if (waited == 0) begin = computed;
      computed = span.end;
    }
    add(stream, {StyleOf(op.metadata), begin, span.end, NameOf(op)});
  }
  if (time.high - computed > least_wait) {
    add(StreamId::kCompute, {kWaitStyle, computed, time.high,
                             "the wait for the other streams to end"});
  }
  std::erase_if(lanes, [](const auto& lane) { return lane.second.empty(); });

  Axis rows{static_cast<double>(lanes.size())};
  for (const auto& [stream, lane] : lanes) {
    rows.ticks.push_back(
        {rows.high - static_cast<double>(rows.ticks.size()) - 0.5,
         std::string(Name(stream))});
  }
  Chart chart("Work on each stream", time, rows, 40 * rows.high);
  auto row = rows.ticks.begin();
  for (const auto& [stream, lane] : lanes) lane.Draw((row++)->value, chart);
  for (const std::string_view style : styles)
    chart.Legend(style, style == kWaitStyle ? "exposed wait" : style);
  return chart;
}

}  // namespace shardwright::report
