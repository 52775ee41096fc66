// A plan's decisions for each layer, written out for people.

#ifndef SHARDWRIGHT_APP_REPORT_LAYER_REPORT_H_
#define SHARDWRIGHT_APP_REPORT_LAYER_REPORT_H_

#include <span>
#include <string>
#include <vector>

#include "shardwright/engine/summary.h"

namespace shardwright::report {

// Whether anything leaves the device.
bool Offloads(std::span<const PlanSummary::Block> blocks);

// The headings, then the rows. A cell may have several lines.
using Table = std::vector<std::vector<std::string>>;

// This table shows sharding and recomputation. Neighbours that are alike share
// a row.
Table DecisionRows(std::span<const PlanSummary::Block> blocks);

// The tiers that hold each layer's tensors and run its update, in the same way.
// Activations are shown as shares of a row's layers.
Table PlacementRows(std::span<const PlanSummary::Block> blocks);

// These return the same two tables as text.
std::string DecisionTable(std::span<const PlanSummary::Block> blocks);
std::string PlacementTable(std::span<const PlanSummary::Block> blocks);

// Returns "40% of weights, optimizer state, activations of 3 layers", or
// nothing.
std::string DescribeOffload(std::span<const PlanSummary::Block> blocks);

}  // namespace shardwright::report

#endif  // SHARDWRIGHT_APP_REPORT_LAYER_REPORT_H_
