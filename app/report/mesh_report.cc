#include "shardwright/app/report/mesh_report.h"

#include <vector>

#include "absl/strings/str_format.h"
#include "shardwright/app/report/format.h"

namespace shardwright::report {

Table MeshRows(const PlanSummary& plan) {
  Table table = {{"Mesh", "step", ""},
                 {ToString(plan.order.mesh()), FormatSeconds(plan.step_seconds),
                  "chosen"}};
  for (const auto& [mesh, seconds, simulated] : plan.next_best) {
    table.push_back(
        {ToString(mesh), FormatSeconds(seconds),
         absl::StrFormat("%+.0f%%%s", 100 * ((seconds / plan.step_seconds) - 1),
                         simulated ? "" : ", estimated")});
  }
  return table;
}

std::string MeshSection(const PlanSummary& plan) {
  if (plan.order.ranks == 1) return "";
  const Table table = MeshRows(plan);
  std::string text = "Mesh\n";
  for (auto row = table.begin() + 1; row != table.end(); ++row)
    absl::StrAppendFormat(&text, "  %-44s%10s  %s\n", (*row)[0], (*row)[1],
                          (*row)[2]);
  return text + "\n";
}

}  // namespace shardwright::report
