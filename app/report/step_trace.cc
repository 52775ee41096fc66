#include "shardwright/app/report/step_trace.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"
#include "shardwright/app/report/format.h"

namespace shardwright::report {
namespace {

using Json = nlohmann::ordered_json;

// Times are whole units, so that a span ends exactly where the next may begin.
int64_t Microseconds(double seconds) { return std::llround(seconds * 1e6); }

struct Row {
  StreamId stream = StreamId::kCompute;
  std::string_view op;
  double calls = 0;
  double measured = 0;
  double predicted = 0;
};

std::vector<Row> RowsOf(const Timeline& timeline) {
  std::set<int> ranks;
  for (const Timeline::Span& span : timeline.spans) ranks.insert(span.rank);
  const double share = 1 / static_cast<double>(ranks.size());
  std::map<std::pair<StreamId, std::string_view>, Row> by_op;
  for (const Timeline::Span& span : timeline.spans) {
    const Timeline::Op& op = timeline.ops[span.op];
    const StreamId stream = op.metadata.stream;
    Row& row = by_op.try_emplace({stream, op.name}, Row{stream, op.name})
                   .first->second;
    row.calls += share;
    row.measured += share * (span.end - span.begin);
    row.predicted += share * op.predicted_seconds;
  }
  std::vector<Row> rows;
  rows.reserve(by_op.size());
  for (const auto& [key, row] : by_op) rows.push_back(row);
  std::ranges::stable_sort(rows, {}, [](const Row& row) {
    return std::pair(row.stream, -row.measured);
  });
  return rows;
}

std::string Line(std::string_view label, const Row& row, double step_seconds) {
  return absl::StrFormat(
      "%-28s%8.0f%12s%12s%8s%9.1f%%\n", label, row.calls,
      FormatSeconds(row.measured), FormatSeconds(row.predicted),
      row.predicted > 0 ? absl::StrFormat("%.2f", row.measured / row.predicted)
                        : "",
      100 * row.measured / step_seconds);
}

}  // namespace

std::string ToTraceEvents(const Timeline& timeline) {
  std::string text = R"({"displayTimeUnit": "ms", "traceEvents": [)";
  std::string_view separator = "\n";
  const auto add = [&](const Json& event) {
    absl::StrAppend(&text, std::exchange(separator, ",\n"),
                    event.dump(-1, ' ', false, Json::error_handler_t::replace));
  };
  std::set<int> named;
  for (const Timeline::Span& span : timeline.spans) {
    const Timeline::Op& op = timeline.ops[span.op];
    // To a viewer, 0 is the idle task, and no two processes share a thread.
    const int process = (span.rank + 1) * 100;
    const int thread = process + 1 + static_cast<int>(op.metadata.stream);
    const auto name = [&](int id, const char* kind, std::string_view value) {
      if (!named.insert(id).second) return;
      add({{"ph", "M"},
           {"name", kind},
           {"pid", process},
           {"tid", id},
           {"args", {{"name", value}}}});
    };
    name(process, "process_name", absl::StrCat("rank ", span.rank));
    name(thread, "thread_name", Name(op.metadata.stream));
    add({{"ph", "X"},
         {"name", op.name},
         {"cat", Name(op.metadata.phase)},
         {"pid", process},
         {"tid", thread},
         {"ts", Microseconds(span.begin)},
         {"dur", Microseconds(span.end) - Microseconds(span.begin)},
         {"args",
          {{"module", op.metadata.module.str()},
           {"source", op.metadata.location.str()},
           {"micro_step", span.micro_step},
           {"predicted_us", Microseconds(op.predicted_seconds)}}}});
  }
  return text + "\n]}\n";
}

std::string ToOpTable(const Timeline& timeline) {
  double step_seconds = 0;
  for (const Timeline::Span& span : timeline.spans)
    step_seconds = std::max(step_seconds, span.end);
  std::string text = absl::StrFormat(
      "%-28s%8s%12s%12s%8s%10s\n", "A step of " + FormatSeconds(step_seconds),
      "calls", "measured", "predicted", "ratio", "of step");
  const std::vector<Row> rows = RowsOf(timeline);
  for (auto row = rows.begin(); row != rows.end();) {
    Row total{row->stream};
    std::string lines;
    for (; row != rows.end() && row->stream == total.stream; ++row) {
      lines += Line(absl::StrCat("  ", row->op), *row, step_seconds);
      total.calls += row->calls;
      total.measured += row->measured;
      total.predicted += row->predicted;
    }
    absl::StrAppend(
        &text,
        Line(absl::StrCat(Name(total.stream), " stream"), total, step_seconds),
        lines);
  }
  return text;
}

}  // namespace shardwright::report
