#include "shardwright/passes/memory/buffers.h"

#include <algorithm>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/memory/neighbours.h"
#include "shardwright/passes/memory/packing.h"

namespace shardwright {
namespace {

class Assigner {
 public:
  Assigner(const Graph& graph, const Liveness& liveness,
           const StateLayout& state)
      : graph_(graph),
        liveness_(liveness),
        state_(state),
        offsets_(liveness.buffers.size()) {}

  absl::StatusOr<Program> Run(bool poison) {
    SW_RETURN_IF_ERROR(LocateState());
    std::multimap<int, int> released;  // From a position to buffers.
    for (int buffer = 0; poison && buffer < std::ssize(liveness_.buffers);
         ++buffer) {
      released.emplace(liveness_.buffers[buffer].last, buffer);
    }
    Program program{.state_bytes = state_.bytes};
    for (const Tier tier : kTiers) program.arena_bytes[tier] = PackTier(tier);
    if (program.arena_bytes.disk > state_.bytes.disk) {
      return Internal("only state can be on disk");
    }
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
        program.instructions.push_back(
            Poison(RangeOf(it->second), node.metadata));
      }
    }
    return program;
  }

 private:
  static Instruction Poison(Range range, Metadata metadata) {
    if (range.tier == Tier::kHost) {
      metadata.stream = StreamId::kHost;
    } else if (IsOnHost(metadata.stream)) {
      metadata.stream = StreamId::kCompute;
    }
    const TensorType type{DType::kBF16, {CeilDiv(range.bytes, 2)}};
    return {.op = FindOp("poison"),
            .outputs = {{type, range.offset, Liveness::kNone, range.tier}},
            .metadata = metadata};
  }

  // Places a tier's scratch after its state, and returns the size of both.
  int64_t PackTier(Tier tier) {
    std::vector<size_t> buffers;
    std::vector<Lifetime> lifetimes;
    for (size_t i = 0; i < offsets_.size(); ++i) {
      if (liveness_.tiers[i] != tier) continue;
      buffers.push_back(i);
      lifetimes.push_back(liveness_.buffers[i]);
    }
    std::vector<std::vector<int>> runs;
    if (tier == Tier::kDevice) runs = NeighbouringBuffers(graph_, liveness_);
    for (std::vector<int>& run : runs) {
      for (int& member : run) {
        member = static_cast<int>(
            std::ranges::lower_bound(buffers, static_cast<size_t>(member)) -
            buffers.begin());
      }
    }
    const Packing packing = Pack(lifetimes, runs);
    for (size_t i = 0; i < buffers.size(); ++i) {
      offsets_[buffers[i]] = state_.bytes[tier] + packing.offsets[i];
    }
    return state_.bytes[tier] + packing.bytes;
  }

  absl::Status LocateState() {
    for (const Tier tier : kTiers) {
      if (state_.bytes[tier] < kMaxArenaBytes) continue;
      return absl::ResourceExhaustedError(
          "the model's state is more than 1 EiB");
    }
    for (const Node& node : graph_.nodes()) {
      const auto state = AsState(node);
      if (!state) continue;
      const StateLayout::Entry* entry =
          state_.Find(state->parameter, state->slot);
      if (entry == nullptr || entry->type != graph_.type(node.outputs[0]) ||
          entry->tier != state->tier) {
        return Internal(Describe(node), ": the state has no such tensor");
      }
      state_places_[&node] = {.offset = entry->offset, .tier = entry->tier};
    }
    return absl::OkStatus();
  }

  Range RangeOf(int buffer) const {
    if (buffer == Liveness::kNone) return {};
    return {offsets_[buffer], liveness_.buffers[buffer].bytes,
            liveness_.tiers[buffer]};
  }

  std::vector<Slot> SlotsOf(std::span<const ValueId> values) const {
    std::vector<Slot> slots;
    slots.reserve(values.size());
    for (const ValueId value : values) {
      const Liveness::Place& place = liveness_.places[value];
      const Range base = place.state != nullptr ? state_places_.at(place.state)
                                                : RangeOf(place.buffer);
      slots.push_back({graph_.type(value), base.offset + place.offset,
                       place.contents, base.tier});
    }
    return slots;
  }

  const Graph& graph_;
  const Liveness& liveness_;
  const StateLayout& state_;
  std::vector<int64_t> offsets_;  // By buffer.
  std::unordered_map<const Node*, Range> state_places_;
};

}  // namespace

StateLayout LayOutState(const Graph& graph) {
  std::map<ValueId, std::span<const ValueId>> run_of;
  const std::vector<std::vector<ValueId>> runs = NeighbouringState(graph);
  for (const std::vector<ValueId>& run : runs) {
    for (const ValueId member : run) run_of[member] = run;
  }
  StateLayout layout;
  for (const Node& node : graph.nodes()) {
    const auto state = AsState(node);
    if (!state) continue;
    const auto found = run_of.find(state->value);
    const std::span<const ValueId> run =
        found == run_of.end() ? std::span(&state->value, 1) : found->second;
    if (run.front() != state->value) continue;
    const Tier tier = state->tier;
    int64_t& end = layout.bytes[tier];
    for (const ValueId member : run) {
      const Attributes& names = graph.producer(member).attributes;
      const TensorType& type = graph.type(member);
      layout.entries[{names.String("name"), names.String("slot")}] = {type, end,
                                                                      tier};
      // The sum saturates, so that AssignBuffers refuses an arena that is too
      // large.
      end = std::min(end + type.bytes(), kMaxArenaBytes);
    }
    end = RoundUp(end, tier == Tier::kDisk ? kDiskAlignment : kBufferAlignment);
  }
  return layout;
}

absl::StatusOr<Program> AssignBuffers(const Graph& graph,
                                      const Liveness& liveness,
                                      const StateLayout& state, bool poison) {
  return Assigner(graph, liveness, state).Run(poison);
}

}  // namespace shardwright
