#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/rounding.h"
#include "shardwright/passes/rewriter.h"
#include "shardwright/passes/shard/shard.h"

namespace shardwright {
namespace {

// A tensor of the state that is stored in bf16.
struct NarrowTensor {
  Tensor latest;
  int64_t stream = 0;
  int64_t shard = 0;
  std::string key;  // The name of an input.
};

// Marks the values that the micro-steps read, and only through casts to bf16.
std::vector<bool> FindReadAsBFloat16(const Graph& graph) {
  std::vector<int> readers(graph.value_count());
  std::vector<int> casts(graph.value_count());
  for (const Node& node : graph.nodes()) {
    if (node.metadata.section == Section::kUpdate) break;
    for (const ValueId input : node.inputs) ++readers[input];
    if (node.Is(OpCode::kCast) &&
        graph.type(node.outputs[0]).dtype == DType::kBF16) {
      ++casts[node.inputs[0]];
    }
  }
  std::vector<bool> marked(graph.value_count());
  for (ValueId value = 0; value < graph.value_count(); ++value)
    marked[value] = casts[value] > 0 && casts[value] == readers[value];
  return marked;
}

class StateNarrower {
 public:
  StateNarrower(Graph& graph, const PassContext& context)
      : graph_(graph),
        context_(context),
        rewriter_(graph),
        read_as_bf16_(FindReadAsBFloat16(graph)),
        tensor_of_(graph.value_count()) {}

  absl::StatusOr<bool> Run() {
    for (const Node& node : graph_.nodes()) {
      const bool updates = node.metadata.section == Section::kUpdate;
      if (updates && keys_.empty()) ReadKeys();
      rewriter_.At(node);
      if (const auto state = AsState(node); state && IsStoredNarrow(*state)) {
        SW_RETURN_IF_ERROR(Declare(node, *state));
      } else if (!TouchesNarrowState(node)) {
        rewriter_.Copy(node);
      } else if (!updates) {
        // It is a cast of a master, which now has that type already.
        rewriter_.Map(node.outputs[0], rewriter_[node.inputs[0]]);
      } else if (CanRoundItself(node)) {
        EmitRounding(node);
      } else {
        SW_RETURN_IF_ERROR(EmitInFloat32(node));
      }
    }
    return rewriter_.Finish();
  }

 private:
  // The keys come first, so that they arrive before any update needs them.
  void ReadKeys() {
    rewriter_.AtUpdate();
    for (const Node& node : graph_.nodes()) {
      const auto state = AsState(node);
      if (!state) continue;
      const std::string name =
          KeyOf(context_.decisions.Get(state->parameter).value_or(Decision()));
      keys_[name] =
          rewriter_.builder().Input(name, {DType::kI32, {rounding::kKeyWords}});
    }
  }

  static std::string KeyOf(const Decision& decision) {
    return rounding::KeyInput(decision.split.group, decision.sharded);
  }

  bool IsStoredNarrow(const StateView& state) const {
    if (state.slot == kMasterSlot)
      return context_.master == DType::kBF16 && read_as_bf16_[state.value];
    // A slot with a $ is the engine's, such as a gradient kept for reading.
    return context_.moments == DType::kBF16 && state.slot != kWorkingSlot &&
           !state.slot.starts_with('$');
  }

  absl::Status Declare(const Node& node, const StateView& state) {
    SW_ASSIGN_OR_RETURN(const Decision decision,
                        context_.decisions.Get(state.parameter));
    rewriter_.Copy(node, {}, DType::kBF16);
    tensor_of_[state.value] = &tensors_.emplace_back(NarrowTensor{
        rewriter_[state.value], rounding::StreamOf(state.parameter, state.slot),
        decision.owners().empty() ? 0 : graph_.type(state.value).elements(),
        KeyOf(decision)});
    return absl::OkStatus();
  }

  bool TouchesNarrowState(const Node& node) const {
    return std::ranges::any_of(node.inputs, [&](ValueId input) {
      return tensor_of_[input] != nullptr;
    });
  }

  // Whether the op has a form that takes its narrow operands as they are.
  bool CanRoundItself(const Node& node) const {
    if (node.attributes.Find(rounding::kStreams) == nullptr) return false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const NarrowTensor* tensor = tensor_of_[node.inputs[i]];
      if (tensor != nullptr &&
          (i >= node.outputs.size() ||
           rewriter_[node.inputs[i]].id() != tensor->latest.id())) {
        return false;
      }
    }
    return true;
  }

  void EmitRounding(const Node& node) {
    Attributes attributes = node.attributes;
    std::vector<int64_t> streams(node.outputs.size());
    Tensor key;
    for (size_t i = 0; i < streams.size(); ++i) {
      if (const NarrowTensor* tensor = tensor_of_[node.inputs[i]]) {
        streams[i] = tensor->stream;
        attributes.Set(rounding::kShard, tensor->shard);
        key = keys_.at(tensor->key);
      }
    }
    attributes.Set(rounding::kStreams, std::move(streams));
    std::vector<Tensor> inputs = rewriter_.InputsOf(node);
    inputs.push_back(key);
    const std::vector<Tensor> outputs =
        rewriter_.builder().Add(node.op->name, inputs, attributes);
    for (size_t i = 0; i < outputs.size(); ++i) {
      rewriter_.Map(node.outputs[i], outputs[i]);
      NarrowTensor* tensor = tensor_of_[node.inputs[i]];
      tensor_of_[node.outputs[i]] = tensor;
      if (tensor != nullptr) tensor->latest = outputs[i];
    }
  }

  // Runs the op on widened copies, and rounds back each that it overwrites.
  // Later ops read the copy, so they see the value before it was rounded. A
  // skipped step leaves the copy alone, and rounding that changes nothing.
  absl::Status EmitInFloat32(const Node& node) {
    for (const ValueId input : node.inputs) {
      if (tensor_of_[input] != nullptr &&
          rewriter_[input].dtype() != DType::kF32) {
        rewriter_.Map(input, Cast(rewriter_[input], DType::kF32));
      }
    }
    rewriter_.Copy(node);
    const bool overwrites = node.aliasing() == Aliasing::kOverwrites;
    if (!overwrites && node.aliasing() != Aliasing::kView)
      return absl::OkStatus();
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      NarrowTensor* tensor = tensor_of_[node.inputs[i]];
      tensor_of_[node.outputs[i]] = tensor;
      if (tensor == nullptr || !overwrites) continue;
      if (graph_.type(node.outputs[i]).elements() !=
          tensor->latest.elements()) {
        return Invalid(Describe(node),
                       ": it overwrites only a part of a tensor that is stored "
                       "in bf16; set precision.master and precision.moments "
                       "to fp32");
      }
      tensor->latest =
          Apply("round_into", tensor->latest,
                {rewriter_[node.outputs[i]], keys_.at(tensor->key)},
                {{rounding::kStreams, std::vector<int64_t>{tensor->stream}},
                 {rounding::kShard, tensor->shard}});
    }
    return absl::OkStatus();
  }

  const Graph& graph_;
  const PassContext& context_;
  Rewriter rewriter_;
  std::map<std::string, Tensor> keys_;
  std::deque<NarrowTensor> tensors_;
  // By old value.
  std::vector<bool> read_as_bf16_;
  std::vector<NarrowTensor*> tensor_of_;  // Whose memory it is, or null.
};

absl::StatusOr<bool> RunNarrowState(Graph& graph, const PassContext& context) {
  if (context.optimizer == nullptr ||
      (context.master == DType::kF32 && context.moments == DType::kF32)) {
    return false;
  }
  return StateNarrower(graph, context).Run();
}

}  // namespace

Pass NarrowState() {
  return {.name = "narrow_state", .run = RunNarrowState, .follows_plan = true};
}

}  // namespace shardwright
