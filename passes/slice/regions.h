#ifndef SHARDWRIGHT_PASSES_SLICE_REGIONS_H_
#define SHARDWRIGHT_PASSES_SLICE_REGIONS_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "shardwright/ir/graph.h"
#include "shardwright/passes/fusion/fuser.h"
#include "shardwright/passes/slice/row_split.h"

namespace shardwright {

// Connected token-wise nodes of one block and one pass. Other nodes may stand
// between them, but only the followers need their results, so all of the region
// can run where its last node stands.
struct Region {
  std::string block;
  std::map<int, RowSplit> nodes;  // By position.
  // The positions of the nodes that wait for its sums, such as the marks on the
  // weights' gradients.
  std::set<int> followers;
  // The results with rows that are read outside it, and so must be made whole.
  std::set<ValueId> escaping;
};

// The tokens of a micro-batch, which are the most rows that a weight
// multiplies.
int64_t TokenRows(const Graph& graph);

// Finds the regions that slicing makes smaller: those with a tensor inside that
// is wider than any that enters or leaves.
std::vector<Region> FindRegions(const Graph& graph, const Fuser& fuser,
                                int64_t rows);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_SLICE_REGIONS_H_
