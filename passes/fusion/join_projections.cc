#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "shardwright/ir/functions.h"
#include "shardwright/ir/joined.h"
#include "shardwright/ir/matmul_form.h"
#include "shardwright/kernels/catalog/attention.h"
#include "shardwright/passes/fusion/fuser.h"
#include "shardwright/passes/fusion/fusion.h"
#include "shardwright/passes/rewrite/activations.h"

namespace shardwright {
namespace {

// Projections, and what reads them.
struct JoinedGroup {
  std::vector<const Node*> matmuls;
  ValueList biases;  // One for each matmul, or none.
  // The rotation of q and k, or the activation of the gate. It may be null.
  const Node* between = nullptr;
  std::vector<int> replaced;  // The positions of all but the last reader.
};

// The signature of an attention that reads q, k and v in one tensor.
Signature WithJoinedHeads(Signature call) {
  TensorType all = call.inputs[0];
  call.attributes.Set("joined_heads", all.dim(2));
  all.shape[2] += 2 * call.inputs[1].dim(2);
  std::fill_n(call.inputs.begin(), 3, all);
  return call;
}

class Joiner {
 public:
  Joiner(Graph& graph, const Target& target)
      : graph_(graph), target_(target), activations_(graph), fuser_(graph) {}

  absl::StatusOr<bool> Run() {
    std::map<int, JoinedGroup> groups;  // By the position of the last reader.
    std::vector<bool> replaced(graph_.node_count());
    for (int position = 0; position < graph_.node_count(); ++position) {
      const std::optional<JoinedGroup> group = Find(position);
      if (!group) continue;
      for (const int member : group->replaced) replaced[member] = true;
      groups.emplace(position, *group);
    }
    if (groups.empty()) return false;
    for (int position = 0; position < graph_.node_count(); ++position) {
      const Node& node = graph_.nodes()[position];
      if (const auto found = groups.find(position); found == groups.end()) {
        if (!replaced[position]) fuser_.Copy(node);
      } else if (node.Is(OpCode::kAttention)) {
        EmitAttention(node, found->second);
      } else {
        EmitGate(node, found->second);
      }
    }
    return fuser_.Finish();
  }

 private:
  std::optional<JoinedGroup> Find(int position) const {
    const Node& node = graph_.nodes()[position];
    std::optional<JoinedGroup> group;
    if (node.Is(OpCode::kAttention)) {
      group = FindHeads(node);
    } else if (node.Is("mul")) {
      group = FindGate(node.inputs[0], node.inputs[1]);
      if (!group) group = FindGate(node.inputs[1], node.inputs[0]);
    }
    // Weights of another block would have to stay gathered.
    const bool in_one_block =
        group && std::ranges::all_of(group->replaced, [&](int member) {
          return activations_.block(member) == activations_.block(position);
        });
    return in_one_block ? group : std::nullopt;
  }

  // Takes the node that makes `value` into the group, if nothing else reads the
  // value.
  const Node* Take(ValueId value, JoinedGroup& group) const {
    if (!fuser_.HasOneReader(value)) return nullptr;
    group.replaced.push_back(fuser_.Position(value));
    return &fuser_.Producer(value);
  }

  // Adds the linear layer that makes `value`, with `columns` for each row, if
  // it is like those that the group has.
  bool TakeProjection(ValueId value, int64_t columns,
                      JoinedGroup& group) const {
    const Node* node = Take(value, group);
    if (node != nullptr && node->Is(OpCode::kAdd)) {
      const ValueId bias = node->inputs[1];
      if (activations_.weight(bias) == nullptr ||
          graph_.type(bias).shape != Shape{columns}) {
        return false;
      }
      group.biases.push_back(bias);
      node = Take(node->inputs[0], group);
    }
    if (node == nullptr || !IsLinear(graph_, *node) ||
        node->inputs.size() != 2 ||
        node->attributes != MatmulForm{.transpose_b = true}.ToAttributes() ||
        activations_.weight(node->inputs[1]) == nullptr) {
      return false;
    }
    group.matmuls.push_back(node);
    const ValueId x = group.matmuls.front()->inputs[0];
    const TensorType& y = graph_.type(node->outputs[0]);
    const int64_t word = joined::kAlignment / SizeOf(y.dtype);
    return fuser_.Root(node->inputs[0]) == fuser_.Root(x) &&
           graph_.type(node->inputs[0]) == graph_.type(x) &&
           y.elements() == graph_.type(value).elements() &&
           y.dim(1) == columns && columns % word == 0 &&
           graph_.type(x).dim(1) % word == 0 &&
           (group.biases.empty() ||
            group.biases.size() == group.matmuls.size());
  }

  std::optional<JoinedGroup> FindGate(ValueId gate, ValueId up) const {
    const TensorType& type = graph_.type(up);
    JoinedGroup group;
    group.between = Take(gate, group);
    if (group.between == nullptr || type.rank() == 0 ||
        graph_.type(gate) != type ||
        std::ranges::count(joined::kGateActivations, group.between->op->name) ==
            0 ||
        !TakeProjection(group.between->inputs[0], type.dim(-1), group) ||
        !TakeProjection(up, type.dim(-1), group)) {
      return std::nullopt;
    }
    return group;
  }

  // Adds the rotation that makes `value`, if it turns whole heads and is like
  // the group's.
  bool TakeRope(ValueId value, JoinedGroup& group) const {
    const Node* rope = Take(value, group);
    if (rope == nullptr || !rope->Is("rope")) return false;
    if (group.between == nullptr) group.between = rope;
    return graph_.type(rope->outputs[0]) == graph_.type(value) &&
           graph_.type(rope->inputs[1]).dim(-1) == graph_.type(value).dim(-1) &&
           rope->attributes == group.between->attributes &&
           fuser_.Root(rope->inputs[1]) ==
               fuser_.Root(group.between->inputs[1]);
  }

  std::optional<JoinedGroup> FindHeads(const Node& attention) const {
    const Signature call = SignatureOf(graph_, attention);
    if (call.inputs[0].dim(1) != call.inputs[1].dim(1) || LosesCudnn(call))
      return std::nullopt;
    const bool rotates = fuser_.Producer(attention.inputs[0]).Is("rope");
    JoinedGroup group;
    for (int i = 0; i < 3; ++i) {
      ValueId value = attention.inputs[i];
      if (rotates && i < 2) {
        if (!TakeRope(value, group)) return std::nullopt;
        value = fuser_.Producer(value).inputs[0];
      }
      const TensorType& heads = call.inputs[i];
      if (!TakeProjection(value, heads.dim(2) * heads.dim(3), group))
        return std::nullopt;
    }
    return group;
  }

  // cuDNN gains more than the join does, and does not take every joined call.
  bool LosesCudnn(Signature call) const {
    call.attributes.Set("kernel", std::string(catalog::kFlash));
    return catalog::IsFasterAttention(catalog::kCudnn, call, target_) &&
           !catalog::IsFasterAttention(catalog::kCudnn, WithJoinedHeads(call),
                                       target_);
  }

  Tensor EmitProjections(const JoinedGroup& group) {
    const Node& first = *group.matmuls.front();
    fuser_.At(first);
    std::vector<Tensor> parameters;
    parameters.reserve(group.matmuls.size() + group.biases.size());
    for (const Node* matmul : group.matmuls)
      parameters.push_back(fuser_[matmul->inputs[1]]);
    for (const ValueId bias : group.biases) parameters.push_back(fuser_[bias]);
    return Apply(joined::kMatmul, fuser_[first.inputs[0]], parameters,
                 {{"bias", !group.biases.empty()}});
  }

  void EmitGate(const Node& product, const JoinedGroup& group) {
    const Tensor both = EmitProjections(group);
    fuser_.At(product);
    fuser_.Emit(joined::kGate, {both},
                {{"activation", group.between->op->name}}, product.outputs);
  }

  void EmitAttention(const Node& attention, const JoinedGroup& group) {
    const Signature call = WithJoinedHeads(SignatureOf(graph_, attention));
    Tensor all = Reshape(EmitProjections(group), call.inputs[0].shape);
    if (const Node* rope = group.between) {
      fuser_.At(*rope);
      const int64_t heads =
          all.dim(2) - graph_.type(attention.inputs[2]).dim(2);
      all = Apply(
          joined::kRope, all, {fuser_[rope->inputs[1]]},
          {{"heads", heads}, {"inverse", rope->attributes.Bool("inverse")}});
    }
    fuser_.At(attention);
    std::vector<Tensor> inputs(3, all);
    for (size_t i = 3; i < attention.inputs.size(); ++i)
      inputs.push_back(fuser_[attention.inputs[i]]);
    fuser_.Emit("attention", inputs, call.attributes, attention.outputs);
  }

  const Graph& graph_;
  const Target& target_;
  Activations activations_;
  Fuser fuser_;
};

}  // namespace

Pass JoinProjections() {
  return {"join_projections",
          [](Graph& graph, const PassContext& context) -> absl::StatusOr<bool> {
            if (context.target.device != DeviceKind::kCuda) return false;
            return Joiner(graph, context.target).Run();
          },
          /*optional=*/true};
}

}  // namespace shardwright
