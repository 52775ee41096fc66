#include "shardwright/app/report/chart.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace shardwright::report {
namespace {

// These margins surround the plotted area.
constexpr double kLeft = 84;
constexpr double kRight = 28;
constexpr double kTop = 18;
constexpr double kBottom = 26;

// `units` are each `ratio` times the one before, and the first is `unit`.
Axis Ticked(double high, double unit, double ratio,
            const std::vector<const char*>& units) {
  Axis axis{std::max(high, unit)};
  size_t index = 0;
  for (; index + 1 < units.size() && axis.high >= unit * ratio; ++index)
    unit *= ratio;
  constexpr double kMostSteps = 8;
  const double least = axis.high / unit / kMostSteps;
  const double power = std::pow(10, std::floor(std::log10(least)));
  const std::array steps = {power, 2 * power, 5 * power, 10 * power};
  const double step = *std::lower_bound(steps.begin(), steps.end() - 1, least);
  for (int i = 0; i * step * unit <= axis.high; ++i) {
    axis.ticks.push_back(
        {i * step * unit,
         i == 0 ? "0" : absl::StrFormat("%g %s", i * step, units[index])});
  }
  return axis;
}

}  // namespace

std::string Escape(std::string_view text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"},
                                    {"<", "&lt;"},
                                    {">", "&gt;"},
                                    {"\"", "&quot;"},
                                    {"'", "&#39;"}});
}

Axis Axis::OfSeconds(double high) {
  return Ticked(high, 1e-6, 1000, {"us", "ms", "s"});
}

Axis Axis::OfBytes(double high) {
  return Ticked(high, 1, 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

Chart::Chart(std::string_view title, Axis x, Axis y, double height)
    : title_(Escape(title)),
      x_(std::move(x)),
      y_(std::move(y)),
      height_(height) {}

std::string Chart::Path(const Points& points) const {
  std::string path;
  for (const auto& [x, y] : points)
    absl::StrAppendFormat(&path, "%.1f,%.1f ", X(x), Y(y));
  return path;
}

void Chart::Polygon(const Points& points, std::string_view style,
                    std::string_view tip) {
  absl::StrAppendFormat(
      &shapes_,
      R"(<polygon class="%s" points="%s"><title>%s</title></polygon>)", style,
      Path(points), Escape(tip));
}

void Chart::Line(const Points& points, std::string_view style) {
  absl::StrAppendFormat(&shapes_, R"(<polyline class="%s" points="%s"/>)",
                        style, Path(points));
}

void Chart::Box(Point low, Point high, std::string_view style,
                std::string_view tip) {
  absl::StrAppendFormat(
      &shapes_,
      R"(<rect class="%s" x="%.2f" y="%.1f" width="%.2f" height="%.1f"><title>%s</title></rect>)",
      style, X(low.first), Y(high.second), X(high.first) - X(low.first),
      Y(low.second) - Y(high.second), Escape(tip));
}

void Chart::Dot(Point at, std::string_view style, std::string_view tip) {
  absl::StrAppendFormat(
      &shapes_,
      R"(<circle class="%s" cx="%.1f" cy="%.1f" r="4"><title>%s</title></circle>)",
      style, X(at.first), Y(at.second), Escape(tip));
}

void Chart::Label(Point at, std::string_view text) {
  const bool left = at.first > x_.high / 2;
  absl::StrAppendFormat(
      &labels_,
      R"(<text class="label" x="%.1f" y="%.1f" text-anchor="%s">%s</text>)",
      X(at.first) + (left ? -5 : 5), Y(at.second) - 5, left ? "end" : "start",
      Escape(text));
}

void Chart::Legend(std::string_view style, std::string_view text) {
  absl::StrAppendFormat(&legend_, R"(<li><i class="%s"></i>%s</li>)", style,
                        Escape(text));
}

std::string Chart::ToHtml() const {
  std::string grid;
  for (const auto& [value, label] : x_.ticks) {
    absl::StrAppendFormat(
        &grid,
        R"(<path class="grid" d="M%1$.1f 0V%2$.1f"/><text x="%1$.1f" y="%2$.1f" dy="18" text-anchor="middle">%3$s</text>)",
        X(value), height_, Escape(label));
  }
  for (const auto& [value, label] : y_.ticks) {
    absl::StrAppendFormat(
        &grid,
        R"(<path class="grid" d="M0 %1$.1fH%2$.1f"/><text x="-8" y="%1$.1f" dy="4" text-anchor="end">%3$s</text>)",
        Y(value), kWidth, Escape(label));
  }
  // The inner element clips the shapes to the plotted area.
  return absl::StrFormat(
      R"(<svg role="img" aria-label="%s" viewBox="%g %g %g %g">%s<svg width="%g" height="%g">%s</svg>%s</svg>)"
      "\n<ul class=\"legend\">%s</ul>\n",
      title_, -kLeft, -kTop, kLeft + kWidth + kRight, kTop + height_ + kBottom,
      grid, kWidth, height_, shapes_, labels_, legend_);
}

}  // namespace shardwright::report
