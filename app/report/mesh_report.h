// The mesh that a plan chose, beside those that it passed over.

#ifndef SHARDWRIGHT_APP_REPORT_MESH_REPORT_H_
#define SHARDWRIGHT_APP_REPORT_MESH_REPORT_H_

#include <string>

#include "shardwright/app/report/layer_report.h"
#include "shardwright/engine/summary.h"

namespace shardwright::report {

// A heading, the chosen mesh, and then the next best.
Table MeshRows(const PlanSummary& plan);
// The same as text. It is empty for one rank.
std::string MeshSection(const PlanSummary& plan);

}  // namespace shardwright::report

#endif  // SHARDWRIGHT_APP_REPORT_MESH_REPORT_H_
