// How one axis of a mesh divides a tensor, and how a tensor gets from one
// division to another.

#ifndef SHARDWRIGHT_PASSES_PARTITION_SPLIT_H_
#define SHARDWRIGHT_PASSES_PARTITION_SPLIT_H_

#include <cstdint>
#include <optional>

#include "shardwright/base/integer.h"
#include "shardwright/ir/collectives.h"
#include "shardwright/ir/tensor.h"
#include "shardwright/ir/type.h"

namespace shardwright {

// A tensor is taken as [outer, extent, inner], and each rank has a run of the
// extent. This says nothing of axes, so a reshape leaves it alone.
//
// If the ranks do not divide the extent, the last parts are padded with copies
// of its last entry. Those compute like real tokens, so they stay finite, and
// their gradients are zero.
struct Split {
  // Gives the one spelling of each split: with no padding, extent is `parts`.
  static Split Of(int64_t outer, int64_t extent, int64_t inner, int64_t parts);

  bool padded() const { return extent != parts; }
  // A rank's entries of the extent.
  int64_t share() const { return CeilDiv(extent, parts); }
  bool operator==(const Split&) const = default;

  int64_t outer = 1;
  int64_t extent = 1;
  int64_t inner = 1;
  int64_t parts = 1;
};

// Empty for a tensor that each rank has whole.
using Layout = std::optional<Split>;

// The fewest neighbouring axes of a shape that a split lies within. Together
// they are [before, extent, after].
struct AxisRange {
  static AxisRange Of(const Shape& shape, const Split& split);

  int first = 0;
  int last = 0;
  int64_t before = 1;
  int64_t after = 1;
};

// A part's shape. The last axis of the range takes all that is left of it.
Shape PartShape(const Shape& shape, const Split& split);

// Emits whatever takes a rank's tensor from one layout to another. The result
// has the right elements in any shape.
Tensor Reshard(const Collectives& ranks, Tensor x, const Layout& from,
               const Layout& to);

// Sums a whole tensor over the ranks, and leaves each a part of the sum.
Tensor SumToParts(const Collectives& ranks, Tensor x, const Split& to);

}  // namespace shardwright

#endif  // SHARDWRIGHT_PASSES_PARTITION_SPLIT_H_
