#include "shardwright/app/report/plan_page.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "shardwright/app/report/format.h"
#include "shardwright/app/report/mesh_report.h"
#include "shardwright/app/report/plan_charts.h"
#include "shardwright/app/report/plan_report.h"
#include "shardwright/app/report/plan_terms.h"
#include "shardwright/base/text.h"
#include "shardwright/base/version.h"

namespace shardwright::report {
namespace {

constexpr std::string_view kHead = R"(<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --faint: #59636e; --rule: #dfe3e8 }
@media (prefers-color-scheme: dark) {
  :root { --page: #14181d; --ink: #e6e9ee; --faint: #9aa4b0; --rule: #323943 }
}
body { max-width: 992px; margin: 2em auto; padding: 0 1em; font: 15px/1.45 system-ui, sans-serif;
       background: var(--page); color: var(--ink) }
h1 { font-size: 1.5em; margin: 0; overflow-wrap: anywhere }
h2 { font-size: 1.15em; margin: 1.8em 0 0 }
p, dt, summary { color: var(--faint); margin: .3em 0 }
dl { display: flex; flex-wrap: wrap; gap: .5em 3em }
dt { margin: 0 }
dd { margin: 0; font-size: 1.4em; font-weight: 600 }
pre, .table { overflow-x: auto }
table { border-collapse: collapse; margin: .8em 0; width: 100%; font-size: 14px }
th, td { padding: .25em .5em; text-align: right; white-space: pre; border-bottom: 1px solid var(--rule) }
tr > :first-child { text-align: left }
text { font-size: 13px; fill: var(--faint) }
.label { fill: var(--ink); stroke: var(--page); stroke-width: 7px; stroke-linejoin: round; paint-order: stroke }
.grid { stroke: var(--rule) }
polygon, rect, circle { fill: var(--colour) }
rect:hover, polygon:hover { opacity: .7 }
polyline { fill: none; stroke: var(--colour); stroke-width: 2px }
.legend { display: flex; flex-wrap: wrap; gap: .1em 1.4em; list-style: none; margin: 0; padding: 0; font-size: 14px }
.legend i { display: inline-block; width: .8em; height: .8em; margin-right: .4em; background: var(--colour) }
.allocated { --colour: var(--ink); stroke-width: 1px; stroke-dasharray: 5 4 }
.budget, .wait { --colour: #d92b2b }
.masters, .backward, .series0 { --colour: #2f66b0 }
.optimizer, .forward { --colour: #86b6e8 }
.working_copies, .update, .series3 { --colour: #7d5ba6 }
.gathered_weights, .transfer, .series2 { --colour: #2a9d84 }
.gradients, .series1 { --colour: #e07b28 }
.activations, .recompute { --colour: #efc84a }
.temporaries { --colour: #cf7fae }
.staging { --colour: #8a6a4a }
.reserved { --colour: #9aa0a6 }
</style>
)";

std::string Element(std::string_view tag, std::string_view text) {
  return absl::StrCat("<", tag, ">", Escape(text), "</", tag, ">");
}

std::string Heading(std::string_view title, std::string_view explanation) {
  return absl::StrCat(Element("h2", title), Element("p", explanation), "\n");
}

std::string ToHtml(const Table& table) {
  std::string html = R"(<div class="table"><table>)";
  for (const std::vector<std::string>& row : table) {
    html += "<tr>";
    for (const std::string& cell : row)
      html += Element(&row == &table.front() ? "th" : "td", cell);
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string Figures(const PlanSummary& plan, int64_t sequence_length) {
  std::string html = "<dl>";
  for (const auto& [name, value] :
       {std::pair<std::string_view, std::string>(
            "Step", FormatSeconds(plan.step_seconds)),
        {"Tokens a second",
         FormatCount(TokensPerSecond(plan, sequence_length))},
        {"Exposed waits", absl::StrFormat("%.0f%%", 100 * ExposedSeconds(plan) /
                                                        plan.step_seconds)},
        {"Device memory", FormatBytes(plan.device_bytes)},
        {"Host memory", FormatBytes(plan.host_bytes)},
        {"Disk",
         plan.disk_bytes == 0 ? "none" : FormatBytes(plan.disk_bytes)}}) {
    absl::StrAppend(&html, "<div>", Element("dt", name), Element("dd", value),
                    "</div>");
  }
  return html + "</dl>\n";
}

}  // namespace

std::string PlanToHtml(const Forecast& forecast, std::string_view title,
                       int64_t sequence_length) {
  const PlanSummary& plan = forecast.plan;
  const std::string heading = absl::StrCat("Plan for ", title);
  std::string html = absl::StrCat(
      kPlanPageStart, kHead, Element("title", heading), Element("h1", heading),
      Element("p",
              absl::StrCat(
                  FormatCount(static_cast<double>(plan.parameters)),
                  " parameters on ", DescribeLayout(plan),
                  ". Memory is per rank. Times are simulated, for the machine ",
                  plan.machine, ".")),
      Figures(plan, sequence_length));
  for (const std::string& warning : plan.warnings) {
    html += Element("p", "Warning: " + warning);
  }
  for (const std::string& note : plan.notes)
    html += Element("p", "Note: " + note);

  if (plan.order.ranks > 1) {
    absl::StrAppend(&html,
                    Heading("Mesh",
                            "How the ranks divide the work, and the next best "
                            "ways that the search tried."),
                    ToHtml(MeshRows(plan)));
  }
  const std::string shortened =
      forecast.micro_steps == plan.micro_steps
          ? ""
          : absl::StrCat(" The middle micro-step is drawn once, and runs ",
                         plan.micro_steps - 2, " times.");
  absl::StrAppend(
      &html,
      Heading("Memory over the step",
              "What the device holds. The rest of its allocation is free at "
              "that moment, or between buffers." +
                  shortened),
      MemoryChart(forecast).ToHtml(),
      Heading("Streams",
              "The same step, on one rank. In an exposed wait the device has "
              "nothing to compute. Point at a bar for its op."),
      StreamChart(forecast).ToHtml());
  absl::StrAppend(
      &html,
      Heading("Layers",
              "Shares are of a layer's parameters. The rest are gathered or "
              "reduced again in every micro-step."),
      ToHtml(DecisionRows(plan.blocks)),
      Offloads(plan.blocks) ? ToHtml(PlacementRows(plan.blocks)) : "");
  absl::StrAppend(&html,
                  Heading("Step time against budget",
                          "With the other settings as they are. The baselines, "
                          "deepcompile and eager, are our reimplementations of "
                          "DeepSpeed's schedules, on our kernels."),
                  BudgetChart(forecast).ToHtml(), ToHtml(BudgetRows(forecast)));
  absl::StrAppend(
      &html, "<details>", Element("summary", "The plan as text"),
      Element("pre", PlanToText(plan, sequence_length)), "</details>\n",
      Element("p", absl::StrCat("Shardwright ", kVersion)), "\n</html>\n");
  return html;
}

}  // namespace shardwright::report
