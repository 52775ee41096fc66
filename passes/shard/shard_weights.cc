#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/functions.h"
#include "shardwright/passes/rewriter.h"
#include "shardwright/passes/shard/shard.h"

namespace shardwright {
namespace {

struct Weight {
  Tensor master;
  std::string block;
  Decision decision;
};

// A value that is a weight, perhaps cast and viewed. It is never kept for the
// backward pass: each reader makes it anew from whatever is gathered then.
struct Form {
  int weight = 0;
  TensorType type;
  int64_t offset = 0;
};

class Sharder {
 public:
  Sharder(Graph& graph, const PassContext& context)
      : graph_(graph),
        context_(context),
        rewriter_(graph),
        forms_(graph.value_count()) {}

  absl::StatusOr<bool> Run() {
    for (const Node& node : graph_.nodes()) {
      if (node.Is("parameter")) {
        SW_RETURN_IF_ERROR(Declare(node));
      } else if (!Derive(node)) {
        Release(node);
        rewriter_.Copy(node, Operands(node));
      }
    }
    return rewriter_.Finish();
  }

 private:
  using Key = std::pair<int, DType>;  // A weight in one element type.

  absl::Status Declare(const Node& node) {
    const std::string& name = node.attributes.String("name");
    const std::string& block = node.attributes.String("block");
    const TensorType& type = graph_.type(node.outputs[0]);
    SW_ASSIGN_OR_RETURN(const Decision decision, context_.decisions.Get(name));
    const int64_t size =
        CeilDiv(type.elements(), decision.sharded ? context_.target.ranks : 1);
    rewriter_.At(node);
    const Tensor master = rewriter_.builder().AddOne(
        "state", {}, {{"name", name}, {"shape", type.shape}, {"block", block}},
        {{type.dtype, {size}}});
    forms_[node.outputs[0]] = {static_cast<int>(weights_.size()), type};
    weights_.push_back({master, block, decision});
    return absl::OkStatus();
  }

  // Whether `node` only makes another form of a weight.
  bool Derive(const Node& node) {
    if (node.inputs.size() != 1) return false;
    std::optional<Form> form = forms_[node.inputs[0]];
    if (!form) return false;
    if (node.Is("view")) {
      form->offset += node.attributes.Int("offset");
    } else if (!node.Is("cast") || form->type.dtype != DType::kF32) {
      return false;
    }
    form->type = graph_.type(node.outputs[0]);
    forms_[node.outputs[0]] = form;
    return true;
  }

  // Forgets the whole weights whose residency ends before `node`.
  void Release(const Node& node) {
    const bool forward = node.metadata.phase == Phase::kForward;
    if (node.metadata.section != section_ || forward != forward_) {
      const bool new_section = node.metadata.section != section_;
      std::erase_if(wholes_, [&](const auto& whole) {
        const Residency residency =
            weights_[whole.first.first].decision.residency;
        return new_section ? residency != Residency::kStep
                           : residency == Residency::kPhase;
      });
      if (new_section) transient_.clear();
      section_ = node.metadata.section;
      forward_ = forward;
    }
    std::vector<std::string> blocks;
    for (const ValueId input : node.inputs) {
      if (const auto& form = forms_[input]) {
        blocks.push_back(weights_[form->weight].block);
      }
    }
    if (blocks.empty()) return;
    std::erase_if(transient_, [&](const Key& key) {
      const bool ends =
          std::ranges::count(blocks, weights_[key.first].block) == 0;
      if (ends) wholes_.erase(key);
      return ends;
    });
  }

  std::vector<Tensor> Operands(const Node& node) {
    std::vector<Tensor> operands = rewriter_.InputsOf(node);
    for (size_t i = 0; i < operands.size(); ++i) {
      if (const auto& form = forms_[node.inputs[i]]) {
        const Tensor whole = Whole({form->weight, form->type.dtype}, node);
        rewriter_.At(node);
        operands[i] =
            Apply("view", whole, {}, {{"offset", form->offset}}, {form->type});
      }
    }
    return operands;
  }

  // The flat, padded weight, gathered for `reader` unless it is still there.
  Tensor Whole(const Key& key, const Node& reader) {
    Tensor& whole = wholes_[key];
    if (whole.valid()) return whole;
    const Weight& weight = weights_[key.first];
    whole = weight.master;
    if (weight.decision.sharded) {
      rewriter_.At(reader, StreamId::kGather);
      whole =
          Apply("all_gather", whole, {}, {},
                {{whole.dtype(), {whole.elements() * context_.target.ranks}}});
    }
    rewriter_.At(reader);
    if (key.second != whole.dtype()) whole = Cast(whole, key.second);
    if (weight.decision.residency == Residency::kBlock)
      transient_.push_back(key);
    return whole;
  }

  const Graph& graph_;
  const PassContext& context_;
  Rewriter rewriter_;
  std::vector<Weight> weights_;
  std::vector<std::optional<Form>> forms_;  // By old value.
  std::map<Key, Tensor> wholes_;
  std::vector<Key> transient_;  // Those of `wholes_` that last for one block.
  Section section_ = Section::kFirst;
  bool forward_ = true;
};

}  // namespace

Pass ShardWeights() {
  return {.name = "shard_weights",
          .run =
              [](Graph& graph, const PassContext& context) {
                return Sharder(graph, context).Run();
              },
          .follows_plan = true};
}

}  // namespace shardwright
