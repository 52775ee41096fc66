// On CUDA, moves the work that surrounds the experts' matmuls into kernels that
// pass over the same rows anyway.

#include <algorithm>
#include <map>
#include <vector>

#include "shardwright/ir/grouped_form.h"
#include "shardwright/kernels/catalog/products.h"
#include "shardwright/passes/fusion/fuser.h"
#include "shardwright/passes/fusion/fusion.h"

namespace shardwright {
namespace {

class RoutingFuser {
 public:
  RoutingFuser(Graph& graph, const Target& target)
      : graph_(graph), target_(target), fuser_(graph) {}

  absl::StatusOr<bool> Run() {
    for (const Node& node : graph_.nodes()) {
      if (node.Is("dispatch") && CanBeGathered(node)) {
        sources_[&node] = Tensor();
      } else if (node.Is("slot_dot")) {
        PairWithDispatch(node);
      } else if (node.Is(OpCode::kAdd)) {
        PairWithProduct(node);
      }
    }
    if (sources_.empty() && absorbs_.empty()) return false;

    for (const Node& node : graph_.nodes()) {
      const auto absorbed = absorbs_.find(&node);
      const Node* other =
          absorbed == absorbs_.end() ? nullptr : absorbed->second;
      if (!node.outputs.empty() && fuser_.Has(node.outputs[0])) continue;
      if (sources_.contains(&node)) {
        fuser_.At(node);
        sources_[&node] = Apply("slot_tokens", fuser_[node.inputs[1]]);
      } else if (node.op->family == OpFamily::kGroupedMatmul) {
        EmitProduct(node, other);
      } else if (other != nullptr) {
        EmitCombineGrad(node, *other);
      } else {
        fuser_.Copy(node);
      }
    }
    return fuser_.Finish();
  }

 private:
  static GroupedForm FormOf(const Node& node) {
    return GroupedForm::Of(node.attributes, node.inputs.size());
  }

  bool AreSame(ValueId x, ValueId y) const {
    return fuser_.Root(x) == fuser_.Root(y) && graph_.type(x) == graph_.type(y);
  }

  // Whether a dispatch only copies its tokens, and only for grouped matmuls
  // that can read them where they lie.
  bool CanBeGathered(const Node& dispatch) const {
    const Node& weights = fuser_.Producer(dispatch.inputs[2]);
    const ValueId rows = dispatch.outputs[0];
    const auto can_gather = [&](int position) {
      const Node& reader = graph_.nodes()[position];
      if (reader.op->family != OpFamily::kGroupedMatmul) return false;
      const auto is_rows = [&](ValueId x) { return fuser_.Root(x) == rows; };
      const GroupedForm form = FormOf(reader);
      return !form.gathered && AreSame(reader.inputs[form.tokens()], rows) &&
             std::ranges::count_if(reader.inputs, is_rows) == 1 &&
             catalog::ChooseGroupedMatmul(SignatureOf(graph_, reader), target_)
                     .name == catalog::kGroupedMma;
    };
    return weights.Is(OpCode::kFill) &&
           weights.attributes.Float("value") == 1 &&
           !fuser_.Readers(rows).empty() &&
           std::ranges::all_of(fuser_.Readers(rows), can_gather);
  }

  // The gradient of a combine is a slot_dot and, right behind it, a dispatch.
  void PairWithDispatch(const Node& dot) {
    const auto end = graph_.nodes().end();
    const auto next = std::find_if_not(
        graph_.nodes().begin() + graph_.position(dot.outputs[0]) + 1, end,
        [&](const Node& node) { return fuser_.IsReshape(node); });
    if (next != end && next->Is("dispatch") && !CanBeGathered(*next) &&
        AreSame(next->inputs[0], dot.inputs[0]) &&
        AreSame(next->inputs[1], dot.inputs[1]) &&
        fuser_.Root(next->inputs[2]) != dot.outputs[0]) {
      absorbs_[&dot] = &*next;
    }
  }

  // The later of the two terms can add the earlier one to itself.
  void PairWithProduct(const Node& add) {
    const ValueId term = std::ranges::max(
        add.inputs, {}, [&](ValueId x) { return fuser_.Position(x); });
    const Node& product = fuser_.Producer(term);
    const TensorType& type = graph_.type(product.outputs[0]);
    if (product.Is("matmul_grouped") && FormOf(product).addends == 0 &&
        IsNarrow(type.dtype) && fuser_.HasOneReader(term) &&
        product.metadata.phase == add.metadata.phase &&
        graph_.type(add.inputs[0]) == type &&
        graph_.type(add.inputs[1]) == type) {
      absorbs_[&product] = &add;
    }
  }

  void EmitProduct(const Node& node, const Node* add) {
    const GroupedForm form = FormOf(node);
    fuser_.At(node);
    std::vector<Tensor> inputs = fuser_.InputsOf(node);
    Attributes attributes = node.attributes;
    const Node& dispatch = fuser_.Producer(node.inputs[form.tokens()]);
    if (sources_.contains(&dispatch)) {
      const TensorType& rows = graph_.type(dispatch.outputs[0]);
      inputs[form.tokens()] = fuser_.As(dispatch.inputs[0], {-1, rows.dim(1)});
      inputs.insert(inputs.begin() + form.sources(), sources_[&dispatch]);
      attributes.Set("gathered", true);
    }
    if (add != nullptr) {
      const bool is_first = fuser_.Root(add->inputs[0]) == node.outputs[0];
      inputs.insert(inputs.begin(), fuser_[add->inputs[is_first ? 1 : 0]]);
      attributes.Set("addend", true);
    }
    fuser_.Emit(node.op->name, inputs, attributes,
                add != nullptr ? add->outputs : node.outputs,
                graph_.types(node.outputs));
  }

  void EmitCombineGrad(const Node& dot, const Node& dispatch) {
    fuser_.At(dispatch);
    const ValueList operands = {dot.inputs[2], dot.inputs[1],
                                dispatch.inputs[2], dot.inputs[0]};
    fuser_.Emit("combine_grad", fuser_.InputsOf({.inputs = operands}),
                dispatch.attributes, {dispatch.outputs[0], dot.outputs[0]});
  }

  const Graph& graph_;
  const Target& target_;
  Fuser fuser_;
  // The dispatches that go, each with the sources that take its place.
  std::map<const Node*, Tensor> sources_;
  // For a node, the later one whose work it takes over.
  std::map<const Node*, const Node*> absorbs_;
};

}  // namespace

Pass FuseRouting() {
  return {"fuse_routing",
          [](Graph& graph, const PassContext& context) -> absl::StatusOr<bool> {
            if (context.target.device != DeviceKind::kCuda) return false;
            return RoutingFuser(graph, context.target).Run();
          },
          /*optional=*/true};
}

}  // namespace shardwright
