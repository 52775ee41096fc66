#include "shardwright/passes/buffers.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <vector>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/packing.h"

namespace shardwright {
namespace {

class Assigner {
 public:
  Assigner(const Graph& graph, const Liveness& liveness,
           const StateLayout& state)
      : graph_(graph),
        liveness_(liveness),
        state_(state),
        packing_(Pack(liveness.buffers)) {}

  absl::StatusOr<Program> Run(bool poison) {
    SW_RETURN_IF_ERROR(LocateState());
    std::multimap<int, int> released;  // From a position to buffers.
    for (int buffer = 0; poison && buffer < std::ssize(liveness_.buffers);
         ++buffer) {
      released.emplace(liveness_.buffers[buffer].last, buffer);
    }
    Program program{.state_bytes = state_.bytes,
                    .arena_bytes = state_.bytes + packing_.bytes};
    program.instructions.reserve(graph_.node_count());
    for (int position = 0; position < graph_.node_count(); ++position) {
      const Node& node = graph_.nodes()[position];
      if (node.op->kind != OpKind::kFree) {
        program.instructions.push_back(
            {node.op, node.attributes, SlotsOf(node.inputs),
             SlotsOf(node.outputs), RangeOf(liveness_.workspaces[position]),
             node.metadata});
      }
      for (auto [it, end] = released.equal_range(position); it != end; ++it) {
        const Range range = RangeOf(it->second);
        const TensorType type{DType::kBF16, {CeilDiv(range.bytes, 2)}};
        program.instructions.push_back(
            {.op = FindOp("poison"),
             .outputs = {{type, range.offset, Liveness::kNone}},
             .metadata = node.metadata});
      }
    }
    return program;
  }

 private:
  absl::Status LocateState() {
    if (state_.bytes >= kMaxArenaBytes) {
      return absl::ResourceExhaustedError(
          "the model's state is more than 1 EiB");
    }
    for (const Node& node : graph_.nodes()) {
      if (!node.Is("state")) continue;
      const StateLayout::Entry* entry = state_.Find(
          node.attributes.String("name"), node.attributes.String("slot"));
      if (entry == nullptr || entry->type != graph_.type(node.outputs[0])) {
        return Internal(Describe(node), ": the state has no such tensor");
      }
      state_offsets_[&node] = entry->offset;
    }
    return absl::OkStatus();
  }

  Range RangeOf(int buffer) const {
    if (buffer == Liveness::kNone) return {};
    return {state_.bytes + packing_.offsets[buffer],
            liveness_.buffers[buffer].bytes};
  }

  std::vector<Slot> SlotsOf(const std::vector<ValueId>& values) const {
    std::vector<Slot> slots;
    slots.reserve(values.size());
    for (const ValueId value : values) {
      const Liveness::Place& place = liveness_.places[value];
      const int64_t base = place.state != nullptr
                               ? state_offsets_.at(place.state)
                               : RangeOf(place.buffer).offset;
      slots.push_back(
          {graph_.type(value), base + place.offset, place.contents});
    }
    return slots;
  }

  const Graph& graph_;
  const Liveness& liveness_;
  const StateLayout& state_;
  Packing packing_;
  std::unordered_map<const Node*, int64_t> state_offsets_;
};

}  // namespace

StateLayout LayOutState(const Graph& graph) {
  StateLayout layout;
  for (const Node& node : graph.nodes()) {
    if (!node.Is("state")) continue;
    const TensorType& type = graph.type(node.outputs[0]);
    layout.entries[{node.attributes.String("name"),
                    node.attributes.String("slot")}] = {type, layout.bytes};
    // Saturates, so that AssignBuffers refuses it.
    layout.bytes = std::min(
        layout.bytes + RoundUp(type.bytes(), kBufferAlignment), kMaxArenaBytes);
  }
  return layout;
}

absl::StatusOr<Program> AssignBuffers(const Graph& graph,
                                      const Liveness& liveness,
                                      const StateLayout& state, bool poison) {
  return Assigner(graph, liveness, state).Run(poison);
}

}  // namespace shardwright
