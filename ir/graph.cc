#include "shardwright/ir/graph.h"

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "shardwright/ir/op.h"

namespace shardwright {

std::string_view Name(Phase phase) {
  constexpr std::array kNames = {"forward", "backward", "recompute", "update"};
  return kNames[static_cast<int>(phase)];
}

std::string_view Name(Section section) {
  constexpr std::array kNames = {"first", "middle", "last", "update"};
  return kNames[static_cast<int>(section)];
}

std::string_view Name(StreamId stream) {
  constexpr std::array kNames = {"compute",  "gather", "reduce", "upload",
                                 "download", "host",   "read",   "write"};
  return kNames[static_cast<int>(stream)];
}

bool Node::Is(OpCode code) const { return op->code == code; }
bool Node::Is(std::string_view op_name) const { return op->name == op_name; }
Aliasing Node::aliasing() const { return AliasingOf(*op, attributes); }

std::string Describe(std::string_view op_name, const Metadata& metadata) {
  return absl::StrCat(metadata.location, metadata.location.empty() ? "" : ": ",
                      op_name, metadata.module.empty() ? "" : " in ",
                      metadata.module);
}

std::string Describe(const Node& node) {
  return Describe(node.op->name, node.metadata);
}

const Node& Graph::Append(Node node, const std::vector<TensorType>& types) {
  node.outputs.clear();
  for (const TensorType& type : types) {
    node.outputs.push_back(value_count());
    types_.push_back(std::make_shared<const TensorType>(type));
    positions_.push_back(node_count());
  }
  return nodes_.emplace_back(std::move(node));
}

const Node& Graph::AppendLike(Node node, const Graph& source) {
  for (ValueId& output : node.outputs) {
    types_.push_back(source.types_[output]);
    positions_.push_back(node_count());
    output = value_count() - 1;
  }
  return nodes_.emplace_back(std::move(node));
}

void Graph::ReserveLike(const Graph& other) {
  nodes_.reserve(other.nodes_.size() * 5 / 4);
  types_.reserve(other.types_.size() * 5 / 4);
  positions_.reserve(types_.capacity());
}

bool Graph::operator==(const Graph& other) const {
  return nodes_ == other.nodes_ &&
         std::ranges::equal(
             types_, other.types_,
             [](const auto& a, const auto& b) { return a == b || *a == *b; });
}

std::vector<TensorType> Graph::types(std::span<const ValueId> values) const {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const ValueId value : values) types.push_back(type(value));
  return types;
}

std::vector<ValueId> Graph::ViewedValues() const {
  std::vector<ValueId> viewed(value_count());
  for (ValueId value = 0; value < value_count(); ++value) {
    const Node& node = producer(value);
    viewed[value] =
        node.aliasing() == Aliasing::kView ? viewed[node.inputs[0]] : value;
  }
  return viewed;
}

std::vector<int> Graph::UseCounts() const {
  std::vector<int> counts(value_count());
  for (const Node& node : nodes_) {
    for (const ValueId input : node.inputs) ++counts[input];
  }
  return counts;
}

int SectionBegin(const Graph& graph, Section section) {
  const auto found = std::ranges::partition_point(
      graph.nodes(),
      [&](const Node& node) { return node.metadata.section < section; });
  return static_cast<int>(found - graph.nodes().begin());
}

}  // namespace shardwright
