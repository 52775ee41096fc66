#include "shardwright/passes/buffers.h"

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/packing.h"

namespace shardwright {
namespace {

constexpr int kNone = -1;

// Keeps every sum of offsets and sizes far from overflowing.
constexpr int64_t kMaxArenaBytes = int64_t{1} << 60;

// What one op makes, with all its views and in-place updates.
struct Contents {
  Lifetime lifetime;
  std::optional<int64_t> state_offset;
  int buffer = kNone;  // Contents that reuse others share their buffer.
};

// Where a value lies within its contents.
struct Window {
  int contents = kNone;
  int64_t offset = 0;
};

class Assigner {
 public:
  Assigner(const Graph& graph, const StateLayout& state, const Target& target)
      : graph_(graph),
        state_(state),
        target_(target),
        windows_(graph.value_count()),
        workspaces_(graph.node_count(), kNone) {}

  absl::StatusOr<Program> Run(bool poison) {
    for (int position = 0; position < graph_.node_count(); ++position) {
      SW_RETURN_IF_ERROR(Trace(position));
    }
    ExtendOverLoop();
    for (int position = 0; position < graph_.node_count(); ++position) {
      Allocate(position);
    }
    int64_t total = state_.bytes;
    for (const Lifetime& buffer : buffers_) {
      total += buffer.bytes;
      if (total > kMaxArenaBytes) {
        return absl::ResourceExhaustedError(
            "the step's tensors add up to more than 1 EiB");
      }
    }
    packing_ = Pack(buffers_);
    return Emit(poison);
  }

 private:
  Section SectionAt(int position) const {
    return graph_.nodes()[position].metadata.section;
  }

  // Finds the contents of the node's outputs, and keeps its inputs' alive.
  absl::Status Trace(int position) {
    const Node& node = graph_.nodes()[position];
    if (node.op->kind == OpKind::kAbstract) {
      return Internal(Describe(node), ": no pass has lowered it");
    }
    for (const ValueId input : node.inputs) {
      contents_[windows_[input].contents].lifetime.last = position;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const TensorType& type = graph_.type(node.outputs[i]);
      Window& window = windows_[node.outputs[i]];
      if (node.op->aliasing == Aliasing::kOverwrites) {
        window = windows_[node.inputs[i]];
      } else if (node.op->aliasing == Aliasing::kView) {
        window = windows_[node.inputs[0]];
        if (node.attributes.Find("offset") != nullptr) {
          window.offset += node.attributes.Int("offset") * SizeOf(type.dtype);
        }
      } else {
        window.contents = static_cast<int>(contents_.size());
        contents_.push_back({{type.bytes(), position, position}});
      }
    }
    if (!node.Is("state")) return absl::OkStatus();
    const StateLayout::Entry* entry = state_.Find(
        node.attributes.String("name"), node.attributes.String("slot"));
    if (entry == nullptr || entry->type != graph_.type(node.outputs[0])) {
      return Internal(Describe(node), ": the state has no such tensor");
    }
    contents_.back().state_offset = entry->offset;
    return absl::OkStatus();
  }

  // What the middle section reads from outside, its next replay reads again.
  void ExtendOverLoop() {
    const auto after =
        std::ranges::find_if(graph_.nodes(), [](const Node& node) {
          return node.metadata.section > Section::kMiddle;
        });
    for (Contents& contents : contents_) {
      Lifetime& lifetime = contents.lifetime;
      if (SectionAt(lifetime.first) == Section::kFirst &&
          SectionAt(lifetime.last) == Section::kMiddle) {
        lifetime.last = static_cast<int>(after - graph_.nodes().begin());
      }
    }
  }

  // Whether the node's first output may be written over the given operand.
  bool CanReuse(const Node& node, int position, ValueId operand) const {
    const Window& window = windows_[operand];
    const Contents& contents = contents_[window.contents];
    const TensorType& from = graph_.type(operand);
    const TensorType& to = graph_.type(node.outputs[0]);
    if (contents.state_offset || contents.lifetime.last != position ||
        contents.lifetime.bytes != from.bytes() || from.dtype != to.dtype ||
        (node.op->aliasing == Aliasing::kMayReuse &&
         from.bytes() != to.bytes())) {
      return false;
    }
    // Any other operand in that memory must be read element for element too.
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (windows_[node.inputs[i]].contents == window.contents &&
          (i >= node.op->reusable_inputs ||
           graph_.type(node.inputs[i]).bytes() != from.bytes())) {
        return false;
      }
    }
    return true;
  }

  int ReusedBuffer(const Node& node, int position) const {
    if (node.op->aliasing != Aliasing::kMayReuse &&
        node.op->aliasing != Aliasing::kMayExtend) {
      return kNone;
    }
    for (int i = 0; i < node.op->reusable_inputs; ++i) {
      if (CanReuse(node, position, node.inputs[i])) {
        return contents_[windows_[node.inputs[i]].contents].buffer;
      }
    }
    return kNone;
  }

  int NewBuffer(const Lifetime& lifetime) {
    buffers_.push_back(lifetime);
    return static_cast<int>(buffers_.size()) - 1;
  }

  void Allocate(int position) {
    const Node& node = graph_.nodes()[position];
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Contents& contents = contents_[windows_[node.outputs[i]].contents];
      if (contents.state_offset || contents.buffer != kNone) continue;
      if (i == 0) contents.buffer = ReusedBuffer(node, position);
      if (contents.buffer == kNone) {
        contents.buffer = NewBuffer(contents.lifetime);
      }
      Lifetime& buffer = buffers_[contents.buffer];
      buffer.bytes = std::max(buffer.bytes, contents.lifetime.bytes);
      buffer.last = contents.lifetime.last;
    }
    const int64_t workspace =
        node.op->workspace
            ? node.op->workspace(SignatureOf(graph_, node), target_)
            : 0;
    if (workspace > 0) {
      workspaces_[position] = NewBuffer({workspace, position, position});
    }
  }

  Range RangeOf(int buffer) const {
    return {state_.bytes + packing_.offsets[buffer], buffers_[buffer].bytes};
  }

  std::vector<Slot> SlotsOf(const std::vector<ValueId>& values) const {
    std::vector<Slot> slots;
    for (const ValueId value : values) {
      const Window& window = windows_[value];
      const Contents& contents = contents_[window.contents];
      const int64_t base = contents.state_offset
                               ? *contents.state_offset
                               : RangeOf(contents.buffer).offset;
      slots.push_back(
          {graph_.type(value), base + window.offset, window.contents});
    }
    return slots;
  }

  Program Emit(bool poison) const {
    std::multimap<int, int> released;  // From a position to buffers.
    for (int buffer = 0; poison && buffer < std::ssize(buffers_); ++buffer) {
      released.emplace(buffers_[buffer].last, buffer);
    }
    Program program{.state_bytes = state_.bytes,
                    .arena_bytes = state_.bytes + packing_.bytes};
    for (int position = 0; position < graph_.node_count(); ++position) {
      const Node& node = graph_.nodes()[position];
      const int workspace = workspaces_[position];
      if (node.op->kind != OpKind::kFree) {
        program.instructions.push_back(
            {node.op, node.attributes, SlotsOf(node.inputs),
             SlotsOf(node.outputs),
             workspace == kNone ? Range() : RangeOf(workspace), node.metadata});
      }
      for (auto [it, end] = released.equal_range(position); it != end; ++it) {
        const Range range = RangeOf(it->second);
        const TensorType type{DType::kBF16, {CeilDiv(range.bytes, 2)}};
        program.instructions.push_back(
            {.op = FindOp("poison"),
             .outputs = {{type, range.offset, kNone}},
             .metadata = node.metadata});
      }
    }
    return program;
  }

  const Graph& graph_;
  const StateLayout& state_;
  const Target& target_;
  std::vector<Window> windows_;  // By value.
  std::vector<Contents> contents_;
  std::vector<Lifetime> buffers_;
  std::vector<int> workspaces_;  // A buffer for each position.
  Packing packing_;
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
                                      const StateLayout& state,
                                      const Target& target, bool poison) {
  return Assigner(graph, state, target).Run(poison);
}

}  // namespace shardwright
