#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/passes/offload/copies.h"
#include "shardwright/passes/offload/offload.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

class Fetcher {
 public:
  Fetcher(Graph& graph, const PassContext& context)
      : graph_(graph),
        context_(context),
        rewriter_(graph),
        viewed_(graph.ViewedValues()),
        read_(graph.value_count()),
        tiers_(graph.value_count(), Tier::kDevice) {}

  absl::StatusOr<bool> Run() {
    for (const Node& node : graph_.nodes()) {
      if (!IsReader(node)) continue;
      for (const ValueId input : node.inputs) read_[viewed_[input]] = true;
    }
    for (const Node& node : graph_.nodes()) {
      if (const auto state = AsState(node)) {
        SW_RETURN_IF_ERROR(Place(node, *state));
      } else if (IsReader(node)) {
        Release(node);
        rewriter_.Copy(node, Operands(node));
      } else {
        rewriter_.Copy(node);
      }
    }
    return rewriter_.Finish();
  }

 private:
  static bool IsReader(const Node& node) {
    return node.op->kind != OpKind::kFree &&
           node.metadata.section != Section::kUpdate;
  }

  // Empty for a value that is not state.
  std::optional<std::string_view> BlockOf(ValueId value) const {
    const auto state = AsState(graph_.producer(value));
    if (!state) return std::nullopt;
    return state->block;
  }

  absl::Status Place(Node node, const StateView& state) {
    const std::string& name = state.parameter;
    SW_ASSIGN_OR_RETURN(const Decision decision, context_.decisions.Get(name));
    Tier& tier = tiers_[node.outputs[0]];
    tier = read_[node.outputs[0]] ? decision.placement.weight
                                  : decision.placement.optimizer;
    if (context_.state != nullptr) {
      const StateLayout::Entry* entry = context_.state->Find(name, state.slot);
      if (entry != nullptr) tier = entry->tier;
    }
    node.attributes.Set("tier", std::string(Name(tier)));
    rewriter_.Copy(node);
    return absl::OkStatus();
  }

  // Forgets the copies whose visit ends before `reader`.
  void Release(const Node& reader) {
    if (reader.metadata.section != section_ || reader.Is(OpCode::kAllGather))
      copies_.clear();
    section_ = reader.metadata.section;
    std::vector<std::string_view> blocks;
    for (const ValueId input : reader.inputs) {
      if (const auto block = BlockOf(viewed_[input])) blocks.push_back(*block);
    }
    if (blocks.empty()) return;
    std::erase_if(copies_, [&](const auto& copy) {
      return std::ranges::count(blocks, BlockOf(copy.first)) == 0;
    });
  }

  std::vector<Tensor> Operands(const Node& reader) {
    rewriter_.At(reader);
    std::vector<Tensor> operands = rewriter_.InputsOf(reader);
    for (size_t i = 0; i < operands.size(); ++i) {
      const ValueId state = viewed_[reader.inputs[i]];
      if (tiers_[state] == Tier::kDevice) continue;
      Tensor& copy = copies_[state];
      if (!copy.valid()) {
        copy = Move(rewriter_[state], {tiers_[state], Tier::kDevice});
      }
      operands[i] = ViewAs(graph_, reader.inputs[i], copy);
    }
    return operands;
  }

  const Graph& graph_;
  const PassContext& context_;
  Rewriter rewriter_;
  // By value.
  std::vector<ValueId> viewed_;
  std::vector<bool> read_;  // Whether a micro-step reads the value.
  std::vector<Tier> tiers_;
  // The device's copy of each fetched state tensor.
  std::map<ValueId, Tensor> copies_;
  Section section_ = Section::kFirst;
};

absl::StatusOr<bool> RunFetchWeights(Graph& graph, const PassContext& context) {
  if (!context.decisions.OffloadsState()) return false;
  return Fetcher(graph, context).Run();
}

}  // namespace

Pass FetchWeights() {
  return {
      .name = "fetch_weights", .run = RunFetchWeights, .follows_plan = true};
}

}  // namespace shardwright
