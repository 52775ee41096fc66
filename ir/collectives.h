// What passes, verifiers and the executor ask about collectives, and the
// functions that make those of activations.

#ifndef SHARDWRIGHT_IR_COLLECTIVES_H_
#define SHARDWRIGHT_IR_COLLECTIVES_H_

#include <cstdint>

#include "shardwright/ir/attributes.h"
#include "shardwright/ir/graph.h"
#include "shardwright/ir/links.h"
#include "shardwright/ir/mesh.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/tensor.h"

namespace shardwright {

inline constexpr const char* kGroupAttribute = "group";
// On an embedding or a cross-entropy, and on their gradients: the group that
// the vocabulary is split over, until the pass split_vocabulary lowers that.
inline constexpr const char* kVocabularyAttribute = "vocabulary";

// The op must be of kind kCollective.
CollectiveKind KindOf(const OpDef& op);
// For a collective or an own_shard.
RankGroup GroupOf(const Attributes& attributes);
Attributes Among(const Mesh& mesh, RankGroup group);

// Whether the node gives a rank its part of an activation, or the other ranks'.
// Such a node runs in line with the kernels, and can be recomputed like one.
bool MovesActivation(const Node& node);
bool HasSplitVocabulary(const Node& node);

// One group of a mesh, with the ops that move activations within it. Each is
// linear, and its gradient is its transpose. So the gradients of all the ranks'
// losses add up to that of their sum, whatever was split.
class Collectives {
 public:
  Collectives(const Mesh& mesh, RankGroup group)
      : size_(mesh.Size(group)), group_(Among(mesh, group)) {}

  int64_t size() const { return size_; }
  const std::string& name() const { return group_.String(kGroupAttribute); }

  // [m] -> [size, m], with a row from each rank.
  Tensor AllGather(Tensor part) const;
  // [size, m] -> [m]: the sum over the ranks of this rank's row.
  Tensor ReduceScatter(Tensor parts) const;
  // [size, m] -> [size, m]: each rank's row for this rank.
  Tensor AllToAll(Tensor parts) const;
  // [size, m] -> [m]: this rank's row, with no communication.
  Tensor OwnPart(Tensor parts) const;

  // i32[1]: this rank's place in the group.
  Tensor Index(Tensor like) const;
  // i32[size * n + 1] -> i32[n + 1]. Of the bounds of some ranges, it gives
  // those of this rank's n ranges.
  Tensor OwnBounds(Tensor bounds) const;

 private:
  int64_t size_;
  Attributes group_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_COLLECTIVES_H_
