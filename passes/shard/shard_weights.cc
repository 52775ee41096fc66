#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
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

  // The type of the one copy of a weight that has no master, or fp32.
  DType StoredType(const std::string& name) const {
    if (context_.state != nullptr) {
      const StateLayout::Entry* copy = context_.state->Find(name, kWorkingSlot);
      const bool has_master =
          context_.state->Find(name, kMasterSlot) != nullptr;
      return has_master || copy == nullptr ? DType::kF32 : copy->type.dtype;
    }
    const WeightUse& use = uses_.at(name);
    return use.trains || use.read_as.size() != 1 ? DType::kF32
                                                 : *use.read_as.begin();
  }

  absl::Status Declare(const Node& node, const ParameterView& parameter) {
    const TensorType& type = graph_.type(parameter.value);
    SW_ASSIGN_OR_RETURN(const Decision decision,
                        context_.decisions.Get(parameter.name));
    const std::optional<nf4::Matrix> packed = nf4::Matrix::Stored(
        node.attributes.String(nf4::kStorageAttribute), type.shape);
    const auto [dtype, shape] =
        packed ? TensorType{DType::kI32, {packed->layout().words()}}
               : TensorType{StoredType(parameter.name), type.shape};
    const ShardLayout layout =
        decision.LayoutOf(Elements(shape), context_.target.ranks);
    const std::string slot(dtype == DType::kF32 ? kMasterSlot : kWorkingSlot);
    rewriter_.At(node);
    const Tensor shard =
        rewriter_.builder().AddOne("state", {},
                                   {{"name", parameter.name},
                                    {"slot", slot},
                                    {"shape", shape},
                                    {"block", parameter.block}},
                                   {{dtype, {layout.shard_elements()}}});
    forms_[parameter.value] = {static_cast<int>(weights_.size()), type};
    weights_.push_back({shard, parameter.block, decision, packed});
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
        const Tensor whole =
            weights_[key.first].packed ? Widened(key, node) : Whole(key, node);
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

  // The floats of a packed weight. However long its words stay gathered, they
  // last for one visit to its block, in the forward or the backward pass.
  Tensor Widened(const Key& key, const Node& reader) {
    Tensor& widened = widened_[key];
    if (widened.valid()) return widened;
    const nf4::Matrix matrix =
        weights_[key.first].packed.value_or(nf4::Matrix());
    const Tensor padded = Whole({key.first, DType::kI32}, reader);
    rewriter_.At(reader);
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
