// Which ops work on each token by itself. A tensor is taken as a matrix with a
// row for each token of the micro-batch, so a slice of it is a view.

#ifndef SHARDWRIGHT_PASSES_SLICE_ROW_SPLIT_H_
#define SHARDWRIGHT_PASSES_SLICE_ROW_SPLIT_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "shardwright/ir/graph.h"

namespace shardwright {

// How a node runs on some of the rows.
struct RowSplit {
  // For each operand, whether the node needs only the same rows of it.
  std::vector<bool> by_rows;
  // Whether the node has one result that is a sum over all rows, as a weight's
  // gradient is. If not, each result has a row for each row.
  bool sums = false;
};

// Returns nothing if the node cannot run on some of `rows` rows at a time.
std::optional<RowSplit> SplitByRows(const Graph& graph, const Node& node,
                                    int64_t rows);

// The type of `count` of a tensor's `rows` rows. It has the tensor's rank.
TensorType SliceType(TensorType type, int64_t rows, int64_t count);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_SLICE_ROW_SPLIT_H_
