// A plan's decisions for each layer, written out for people.

#ifndef SHARDWRIGHT_TRAIN_CLI_LAYER_REPORT_H_
#define SHARDWRIGHT_TRAIN_CLI_LAYER_REPORT_H_

#include <span>
#include <string>

#include "shardwright/train/engine/summary.h"

namespace shardwright::cli {

// Whether anything leaves the device.
bool Offloads(std::span<const PlanSummary::Block> blocks);

// Sharding and recomputation. Neighbours that are alike share a row.
std::string DecisionTable(std::span<const PlanSummary::Block> blocks);

// The tiers that hold each layer's tensors and run its update, in the same way.
// Activations are shown as shares of a row's layers.
std::string PlacementTable(std::span<const PlanSummary::Block> blocks);

// "40% of weights, optimizer state, activations of 3 layers", or nothing.
std::string DescribeOffload(std::span<const PlanSummary::Block> blocks);

}  // namespace shardwright::cli

#endif  // SHARDWRIGHT_TRAIN_CLI_LAYER_REPORT_H_
