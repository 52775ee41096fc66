#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/collectives.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/nf4.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/passes/rewriter.h"
#include "shardwright/passes/shard/shard.h"

namespace shardwright {
namespace {

struct Weight {
  Tensor shard;  // The master, or a frozen weight's only copy.
  std::string block;
  Decision decision;
  std::optional<nf4::Matrix> packed;  // If the shard is of words in NF4.
  bool is_narrow_master = false;

  // Whether reading it in this type takes a copy that must not last, as that
  // would undo what its storage saves.
  bool NeedsWidening(DType read_as) const {
    return packed || (is_narrow_master && read_as != shard.dtype());
  }
};

// A value that is a weight, perhaps cast and viewed. It is never kept for the
// backward pass: each reader makes it anew from whatever is gathered then.
struct Form {
  int weight = 0;
  TensorType type;
  int64_t offset = 0;
};

// What the step does with a weight.
struct WeightUse {
  std::set<DType> read_as;
  bool trains = false;
};

// Whether `node` only casts or views its operand, if that is a weight.
bool MakesForm(const Graph& graph, const Node& node) {
  return node.Is(OpCode::kView) ||
         (node.Is(OpCode::kCast) &&
          graph.type(node.inputs[0]).dtype == DType::kF32);
}

std::map<std::string, WeightUse> FindWeightUses(const Graph& graph) {
  std::map<std::string, WeightUse> uses;
  std::vector<WeightUse*> use_of(graph.value_count());
  for (const Node& node : graph.nodes()) {
    if (const auto parameter = AsParameter(node)) {
      use_of[parameter->value] = &uses[parameter->name];
    } else if (const auto gradient = AsGradient(node)) {
      uses[gradient->parameter].trains = true;
    } else if (MakesForm(graph, node)) {
      use_of[node.outputs[0]] = use_of[node.inputs[0]];
    } else {
      for (const ValueId input : node.inputs) {
        if (use_of[input] != nullptr)
          use_of[input]->read_as.insert(graph.type(input).dtype);
      }
    }
  }
  return uses;
}

class Sharder {
 public:
  Sharder(Graph& graph, const PassContext& context)
      : graph_(graph),
        context_(context),
        rewriter_(graph),
        forms_(graph.value_count()),
        uses_(FindWeightUses(graph)) {}

  absl::StatusOr<bool> Run() {
    for (const Node& node : graph_.nodes()) {
      if (const auto parameter = AsParameter(node)) {
        SW_RETURN_IF_ERROR(Declare(node, *parameter));
      } else if (!Derive(node)) {
        Release(node);
        rewriter_.Copy(node, Operands(node));
      }
    }
    return rewriter_.Finish();
  }

 private:
  using Key = std::pair<int, DType>;  // A weight in one element type.

  // The slot from which the model reads a weight, and the type that it has.
  std::pair<std::string_view, DType> Source(const std::string& name) const {
    if (context_.state != nullptr) {
      for (const std::string_view slot : {kMasterSlot, kWorkingSlot}) {
        if (const StateLayout::Entry* entry = context_.state->Find(name, slot))
          return {slot, entry->type.dtype};
      }
      return {kMasterSlot, DType::kF32};
    }
    const auto& [read_as, trains] = uses_.at(name);
    if (trains) {
      // A weight that mixed precision leaves in fp32 is meant to keep its bits.
      const bool is_kept =
          context_.compute != DType::kF32 && read_as.contains(DType::kF32);
      return {kMasterSlot, is_kept ? DType::kF32 : context_.master};
    }
    if (read_as.size() != 1 || read_as.contains(DType::kF32))
      return {kMasterSlot, DType::kF32};
    return {kWorkingSlot, *read_as.begin()};
  }

  absl::Status Declare(const Node& node, const ParameterView& parameter) {
    const TensorType& type = graph_.type(parameter.value);
    SW_ASSIGN_OR_RETURN(const Decision decision,
                        context_.decisions.Get(parameter.name));
    const std::optional<nf4::Matrix> packed = nf4::Matrix::Stored(
        node.attributes.String(nf4::kStorageAttribute), type.shape);
    const auto [slot, dtype] =
        packed ? std::pair(kWorkingSlot, DType::kI32) : Source(parameter.name);
    const Shape shape = packed ? Shape{packed->layout().words()} : type.shape;
    const ShardLayout layout =
        decision.LayoutOf(Elements(shape), context_.target.mesh());
    // An optimizer is written for fp32, so a master is fp32 until NarrowState.
    const bool is_master = slot == kMasterSlot;
    const DType declared =
        is_master && context_.state == nullptr ? DType::kF32 : dtype;
    rewriter_.At(node);
    Tensor shard =
        rewriter_.builder().AddOne("state", {},
                                   {{"name", parameter.name},
                                    {"slot", std::string(slot)},
                                    {"shape", shape},
                                    {"block", parameter.block}},
                                   {{declared, {layout.shard_elements()}}});
    if (declared != dtype) shard = Cast(shard, dtype);
    forms_[parameter.value] = {static_cast<int>(weights_.size()), type};
    weights_.push_back({shard, parameter.block, decision, packed,
                        is_master && dtype != DType::kF32});
    return absl::OkStatus();
  }

  // Whether `node` only makes another form of a weight.
  bool Derive(const Node& node) {
    if (!MakesForm(graph_, node)) return false;
    std::optional<Form> form = forms_[node.inputs[0]];
    if (!form) return false;
    form->offset += ViewOffset(node);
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
      widened_.clear();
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
    const auto ends = [&](const Key& key) {
      return std::ranges::count(blocks, weights_[key.first].block) == 0;
    };
    std::erase_if(widened_, [&](const auto& copy) { return ends(copy.first); });
    std::erase_if(transient_, [&](const Key& key) {
      if (ends(key)) wholes_.erase(key);
      return ends(key);
    });
  }

  std::vector<Tensor> Operands(const Node& node) {
    std::vector<Tensor> operands = rewriter_.InputsOf(node);
    for (size_t i = 0; i < operands.size(); ++i) {
      if (const auto& form = forms_[node.inputs[i]]) {
        const Key key{form->weight, form->type.dtype};
        const Tensor whole = weights_[key.first].NeedsWidening(key.second)
                                 ? Widened(key, node)
                                 : Whole(key, node);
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
    whole = weight.shard;
    if (weight.decision.sharded) {
      rewriter_.At(reader, StreamId::kGather);
      const Mesh mesh = context_.target.mesh();
      const RankGroup sharers = weight.decision.split.sharers();
      whole = Apply("all_gather", whole, {}, Among(mesh, sharers),
                    {{whole.dtype(), {whole.elements() * mesh.Size(sharers)}}});
    }
    rewriter_.At(reader);
    if (key.second != whole.dtype()) whole = Cast(whole, key.second);
    if (weight.decision.residency == Residency::kBlock)
      transient_.push_back(key);
    return whole;
  }

  // A packed weight or a narrow master in the type that the model reads.
  // However long the weight stays gathered, this lasts for one visit to its
  // block, in the forward or the backward pass.
  Tensor Widened(const Key& key, const Node& reader) {
    Tensor& widened = widened_[key];
    if (widened.valid()) return widened;
    const Weight& weight = weights_[key.first];
    const Tensor padded = Whole({key.first, weight.shard.dtype()}, reader);
    rewriter_.At(reader);
    if (!weight.packed) return widened = Cast(padded, key.second);
    const nf4::Matrix& matrix = *weight.packed;
    const Tensor words = Apply("view", padded, {}, {{"offset", int64_t{0}}},
                               {{DType::kI32, {matrix.layout().words()}}});
    TensorType type{key.second, matrix.shape};
    if (matrix.transposed) std::ranges::reverse(type.shape);
    widened = Apply(nf4::kWidenOp, words, {}, {}, {type});
    if (matrix.transposed) widened = Transpose(widened, {1, 0});
    return widened;
  }

  const Graph& graph_;
  const PassContext& context_;
  Rewriter rewriter_;
  std::vector<Weight> weights_;
  std::vector<std::optional<Form>> forms_;  // By old value.
  std::map<std::string, WeightUse> uses_;
  std::map<Key, Tensor> wholes_;
  std::vector<Key> transient_;  // Those of `wholes_` that last for one block.
  std::map<Key, Tensor> widened_;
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
