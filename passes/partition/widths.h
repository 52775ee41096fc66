// Chooses the weights that the tensor axis splits.
//
// A width, such as an MLP's hidden size or attention's heads, is an axis that
// several tensors share. It can be split if layers make it, if layers or a
// cross-entropy sum over it, and if nothing between mixes it. The layers that
// make it are then split by their outputs, and the others by their inputs.

#ifndef SHARDWRIGHT_PASSES_PARTITION_WIDTHS_H_
#define SHARDWRIGHT_PASSES_PARTITION_WIDTHS_H_

#include <cstdint>
#include <map>
#include <string>

#include "shardwright/ir/graph.h"
#include "shardwright/passes/partition/node_cut.h"
#include "shardwright/passes/partition/split_axis.h"

namespace shardwright {

struct SplitWidths {
  std::map<const Node*, NodeCut> cuts;
  // The parameters, and the logits of each cross-entropy, that are split.
  std::map<ValueId, Split> values;
  // Why a layer that is not narrow has no cut.
  std::map<const Node*, std::string> reasons;
};

SplitWidths FindSplitWidths(const Graph& graph, const NodeCutter& cutter,
                            const AxisTask& task);

// Whether a split divides the first axis, or the last, into one run a rank.
bool SplitsFirstAxis(const Shape& shape, const Split& split);
bool SplitsLastAxis(const Shape& shape, const Split& split);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_PARTITION_WIDTHS_H_
