// The nodes of each mixture of experts that work on rows sorted by expert. No
// axis rule describes those, so the partitioning passes take them as a whole.

#ifndef SHARDWRIGHT_PASSES_PARTITION_EXPERT_REGIONS_H_
#define SHARDWRIGHT_PASSES_PARTITION_EXPERT_REGIONS_H_

#include <cstddef>
#include <cstdint>
#include <set>
#include <vector>

#include "shardwright/ir/graph.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/partition/node_cut.h"

namespace shardwright {

class ExpertRegions {
 public:
  // `graph` must outlive it.
  ExpertRegions(const Graph& graph, const NodeCutter& cutter);

  // The sort_by_group of the node's region. It is null outside any region, and
  // in one that does anything but work on each row by itself.
  const Node* SortOf(const Node& node) const;
  // Whether that is so for some region.
  bool has_irregular() const { return !irregular_.empty(); }

  // Whether a value is a region's slots, offsets or rows.
  bool IsInside(ValueId value) const { return sorts_[value] != nullptr; }
  // Whether a node of a region gives each row its own expert's weights.
  bool IsGrouped(const Node& node) const;

 private:
  // Whatever the region's state.
  const Node* Find(const Node& node) const;
  bool IsRegular(const Node& node, const Node& sort,
                 const NodeCutter& cutter) const;

  const Graph& graph_;
  std::vector<const Node*> sorts_;  // By value.
  std::set<const Node*> irregular_;
};

// The result types of a node of a region that now has so many rows.
Types WithRows(const Graph& graph, const Node& node, int64_t rows);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_PARTITION_EXPERT_REGIONS_H_
