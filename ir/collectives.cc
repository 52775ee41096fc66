#include "shardwright/ir/collectives.h"

#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"

namespace shardwright {

CollectiveKind KindOf(const OpDef& op) {
  switch (op.code) {
    case OpCode::kAllGather:
    case OpCode::kAllGatherParts:
      return CollectiveKind::kAllGather;
    case OpCode::kReduceScatter:
    case OpCode::kReduceScatterParts:
      return CollectiveKind::kReduceScatter;
    case OpCode::kAllReduce:
      return CollectiveKind::kAllReduce;
    default:
      return CollectiveKind::kAllToAll;
  }
}

RankGroup GroupOf(const Attributes& attributes) {
  return RankGroup::Parse(attributes.String(kGroupAttribute))
      .value_or(RankGroup());
}

Attributes Among(const Mesh& mesh, RankGroup group) {
  return {{kGroupAttribute, Name(mesh.Canonical(group))}};
}

bool MovesActivation(const Node& node) {
  return node.Is(OpCode::kAllGatherParts) ||
         node.Is(OpCode::kReduceScatterParts) ||
         node.Is(OpCode::kAllToAllParts) || node.Is(OpCode::kOwnPart);
}

bool HasSplitVocabulary(const Node& node) {
  return node.attributes.Find(kVocabularyAttribute) != nullptr &&
         !node.attributes.String(kVocabularyAttribute).empty();
}

Tensor Collectives::AllGather(Tensor part) const {
  Attributes attributes = group_;
  attributes.Set("parts", size_);
  return Apply("all_gather_parts", Reshape(part, {-1}), {}, attributes);
}

Tensor Collectives::ReduceScatter(Tensor parts) const {
  return Apply("reduce_scatter_parts", Reshape(parts, {size_, -1}), {}, group_);
}

Tensor Collectives::AllToAll(Tensor parts) const {
  return Apply("all_to_all_parts", Reshape(parts, {size_, -1}), {}, group_);
}

Tensor Collectives::OwnPart(Tensor parts) const {
  return Apply("own_part", Reshape(parts, {size_, -1}), {}, group_);
}

Tensor Collectives::Index(Tensor like) const {
  return OwnPart(Iota(like, {size_, 1}, 0));
}

Tensor Collectives::OwnBounds(Tensor bounds) const {
  const int64_t ranges = bounds.elements() - 1;
  const Tensor begins = OwnPart(Slice(bounds, 0, 0, ranges));
  const Tensor ends = OwnPart(Slice(bounds, 0, 1, ranges));
  return Concat({begins, Slice(ends, 0, ends.elements() - 1, 1)}, 0);
}

}  // namespace shardwright
