#include "shardwright/ir/provenance.h"

#include <array>
#include <optional>
#include <vector>

#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

using Coordinates = std::array<int64_t, kMaxRank>;

Coordinates Unflatten(int64_t index, const Shape& shape) {
  Coordinates at{};
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    at[axis] = index % shape[axis];
  }
  return at;
}

// One op back, or nothing if the op computes its elements.
std::optional<Element> StepBack(const Graph& graph, Element element) {
  const Node& node = graph.producer(element.value);
  if (node.inputs.empty()) return std::nullopt;
  ValueId from = node.inputs[0];
  if (node.aliasing() == Aliasing::kView) {
    return Element{from, element.index + ViewOffset(node)};
  }
  const Shape& shape = graph.type(element.value).shape;
  const Coordinates to = Unflatten(element.index, shape);
  Coordinates at = to;
  if (node.Is(OpCode::kSlice)) {
    at[node.attributes.Int("axis")] += node.attributes.Int("start");
  } else if (node.Is(OpCode::kTranspose)) {
    const std::vector<int64_t>& permutation =
        node.attributes.Ints("permutation");
    for (size_t axis = 0; axis < shape.size(); ++axis)
      at[permutation[axis]] = to[axis];
  } else if (node.Is(OpCode::kBroadcast)) {
    const Shape& small = graph.type(from).shape;
    for (size_t axis = 0; axis < small.size(); ++axis) {
      at[axis] = to[axis + shape.size() - small.size()] % small[axis];
    }
  } else if (node.Is(OpCode::kConcat)) {
    const int64_t axis = node.attributes.Int("axis");
    for (size_t part = 1; at[axis] >= graph.type(from).dim(axis); ++part) {
      at[axis] -= graph.type(from).dim(axis);
      from = node.inputs[part];
    }
  } else {
    return std::nullopt;
  }
  Element origin{from};
  for (int axis = 0; axis < graph.type(from).rank(); ++axis) {
    origin.index = (origin.index * graph.type(from).dim(axis)) + at[axis];
  }
  return origin;
}

}  // namespace

Element OriginOf(const Graph& graph, Element element) {
  while (const std::optional<Element> earlier = StepBack(graph, element))
    element = *earlier;
  return element;
}

}  // namespace shardwright
