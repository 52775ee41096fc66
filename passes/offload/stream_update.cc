#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/rounding.h"
#include "shardwright/passes/offload/copies.h"
#include "shardwright/passes/offload/offload.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// So that a piece of any element type begins on a block of the disk.
constexpr int64_t kPieceAlignment = kDiskAlignment / SizeOf(DType::kBF16);

// The ops that update one parameter. They work element by element on flat
// tensors of one shape, and on scalars.
struct Group {
  Shape shape;
  Tier site = Tier::kDevice;
  std::vector<const Node*> nodes;
  // Under a MatrixRule, the ops up to `direction_of` are a group of their own,
  // whose `direction` the device needs whole.
  std::unique_ptr<Group> first_half;
  ValueId direction = kNoValue;
};

// Emits a group's ops on one run of its elements.
class Piece {
 public:
  // `scalars` holds the copies that the host has.
  Piece(const Graph& graph, const Group& group, int64_t offset, int64_t size,
        Rewriter& rewriter, std::map<ValueId, Tensor>& scalars)
      : graph_(graph),
        group_(group),
        offset_(offset),
        size_(size),
        rewriter_(rewriter),
        scalars_(scalars) {}

  // All copies of a direction come together, to travel as one batch.
  void Emit() {
    for (const Node* node : group_.nodes) {
      rewriter_.At(*node);
      for (size_t i = WritesAway(*node) ? 1 : 0; i < node->inputs.size(); ++i) {
        Fetch(node->inputs[i]);
      }
      for (const ValueId output : node->outputs) local_[output] = {};
    }
    for (const Node* node : group_.nodes) Compute(*node);
    for (const auto& [target, latest] : written_) {
      const Tier home = HomeOf(graph_, target);
      if (home == group_.site) continue;
      Store(Slice(target), local_[latest], {group_.site, home});
    }
  }

  // Brings the piece of a value that Emit made to the device.
  Tensor OnDevice(ValueId value) {
    if (group_.site == Tier::kDevice) return local_[value];
    return Move(local_[value], {group_.site, Tier::kDevice});
  }

 private:
  // Whether it only writes its first operand, which is in another tier.
  bool WritesAway(const Node& node) const {
    return node.Is(OpCode::kCastInto) &&
           HomeOf(graph_, node.inputs[0]) != group_.site;
  }

  TensorType Narrowed(ValueId value) const {
    const TensorType& type = graph_.type(value);
    return type.shape == group_.shape ? TensorType{type.dtype, {size_}} : type;
  }

  Tensor Slice(ValueId value) const {
    if (Narrowed(value) == graph_.type(value)) return rewriter_[value];
    return Apply("view", rewriter_[value], {}, {{"offset", offset_}},
                 {Narrowed(value)});
  }

  void Fetch(ValueId value) {
    if (local_.contains(value)) return;
    const Route route{HomeOf(graph_, value), group_.site};
    if (route.from == route.to) {
      local_[value] = Slice(value);
    } else if (graph_.type(value).shape == group_.shape) {
      local_[value] = Move(Slice(value), route);
    } else {
      Tensor& copy = scalars_[value];
      if (!copy.valid()) copy = Move(rewriter_[value], route);
      local_[value] = copy;
    }
  }

  void Compute(const Node& node) {
    rewriter_.At(node, group_.site == Tier::kHost ? StreamId::kHost
                                                  : StreamId::kCompute);
    std::vector<Tensor> outputs;
    if (WritesAway(node)) {
      outputs = {
          Cast(local_[node.inputs[1]], graph_.type(node.outputs[0]).dtype)};
    } else {
      std::vector<Tensor> inputs;
      inputs.reserve(node.inputs.size());
      for (const ValueId input : node.inputs) inputs.push_back(local_[input]);
      Types types;
      for (const ValueId output : node.outputs) {
        types.push_back(Narrowed(output));
      }
      // A piece takes the draws that its elements have in the whole.
      Attributes attributes = node.attributes;
      if (rounding::Rounds(attributes)) {
        attributes.Set(rounding::kFirst,
                       attributes.Int(rounding::kFirst) + offset_);
      }
      outputs =
          rewriter_.builder().Add(node.op->name, inputs, attributes, types);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      local_[node.outputs[i]] = outputs[i];
      if (node.aliasing() == Aliasing::kOverwrites) {
        NoteWrite(node.inputs[i], node.outputs[i]);
      }
    }
  }

  void NoteWrite(ValueId before, ValueId after) {
    for (auto& [target, latest] : written_) {
      if (latest == before) latest = after;
    }
    if (graph_.producer(before).Is(OpCode::kState)) written_[before] = after;
  }

  const Graph& graph_;
  const Group& group_;
  int64_t offset_;
  int64_t size_;
  Rewriter& rewriter_;
  std::map<ValueId, Tensor>& scalars_;
  std::map<ValueId, Tensor> local_;     // At the site, by old value.
  std::map<ValueId, ValueId> written_;  // From state to its latest value.
};

// Moves the nodes that `group` has so far to its first half.
void EndFirstHalf(const Graph& graph, ValueId direction, Group& group,
                  std::vector<Group*>& members) {
  group.first_half =
      std::make_unique<Group>(Group{.shape = group.shape,
                                    .site = group.site,
                                    .nodes = std::exchange(group.nodes, {}),
                                    .direction = direction});
  for (const Node* node : group.first_half->nodes) {
    members[node - graph.nodes().data()] = group.first_half.get();
  }
}

// For each position, the group that its node is in, or null.
std::vector<Group*> FindMembers(const Graph& graph,
                                std::map<std::string, Group>& groups) {
  std::vector<Group*> members(graph.node_count());
  std::vector<Group*> owners(graph.value_count());
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    Group*& group = members[position];
    const auto state = AsState(node);
    if (const auto gradient = AsUpdateGradient(node); state || gradient) {
      const auto found =
          groups.find(state ? state->parameter : gradient->parameter);
      if (found != groups.end()) owners[node.outputs[0]] = &found->second;
      continue;
    }
    if (node.Is(OpCode::kDirectionOf)) {
      Group* owner = owners[node.inputs[0]];
      if (owner != nullptr)
        EndFirstHalf(graph, node.inputs[0], *owner, members);
      continue;
    }
    // The norm reads a gradient whole.
    if (node.metadata.section != Section::kUpdate ||
        node.Is(OpCode::kSumSquares)) {
      continue;
    }
    for (const ValueId input : node.inputs) {
      if (owners[input] != nullptr) group = owners[input];
    }
    if (group == nullptr) continue;
    group->nodes.push_back(&node);
    for (const ValueId output : node.outputs) owners[output] = group;
  }
  return members;
}

// Equal pieces of about `wanted` elements.
int64_t PieceSize(int64_t elements, int64_t wanted) {
  if (wanted == 0) return elements;
  return RoundUp(CeilDiv(elements, CeilDiv(elements, wanted)), kPieceAlignment);
}

absl::StatusOr<bool> RunStreamUpdate(Graph& graph, const PassContext& context) {
  std::map<std::string, Group> groups;
  for (const Node& node : graph.nodes()) {
    const auto gradient = AsUpdateGradient(node);
    if (!gradient) continue;
    const std::string& name = gradient->parameter;
    SW_ASSIGN_OR_RETURN(const Decision decision, context.decisions.Get(name));
    groups[name] = {graph.type(node.outputs[0]).shape,
                    decision.placement.update};
  }
  if (groups.empty()) return false;
  const std::vector<Group*> members = FindMembers(graph, groups);

  Rewriter rewriter(graph);
  std::map<ValueId, Tensor> scalars;
  std::map<ValueId, std::vector<Operand>> directions;  // In pieces.
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    const Group* group = members[position];
    if (node.Is(OpCode::kDirectionOf) && directions.contains(node.inputs[0])) {
      const std::vector<Operand>& pieces = directions[node.inputs[0]];
      rewriter.At(node);
      rewriter.Map(node.inputs[0], pieces.size() == 1 ? Tensor(pieces.front())
                                                      : Concat(pieces, 0));
    }
    if (group == nullptr) rewriter.Copy(node);
    if (group == nullptr || group->nodes.back() != &node) continue;
    const int64_t elements = Elements(group->shape);
    const int64_t size =
        PieceSize(elements, context.decisions.transfers().update_piece);
    for (int64_t offset = 0; offset < elements; offset += size) {
      Piece piece(graph, *group, offset, std::min(size, elements - offset),
                  rewriter, scalars);
      piece.Emit();
      if (const ValueId direction = group->direction; direction != kNoValue) {
        directions[direction].emplace_back(piece.OnDevice(direction));
      }
    }
  }
  return rewriter.Finish();
}

}  // namespace

Pass StreamUpdate() {
  return {
      .name = "stream_update", .run = RunStreamUpdate, .follows_plan = true};
}

}  // namespace shardwright
