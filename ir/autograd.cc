#include "shardwright/ir/autograd.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/op.h"

namespace shardwright {
namespace {

// One reverse sweep over the nodes that the builder holds at the start.
class Sweep {
 public:
  Sweep(GraphBuilder& builder, const std::vector<Tensor>& wrt)
      : builder_(builder),
        varies_(builder.graph().value_count()),
        gradients_(builder.graph().value_count()) {
    const Graph& graph = builder.graph();
    for (const Tensor& tensor : wrt) varies_[tensor.id()] = true;
    for (const Node& node : graph.nodes()) {
      if (node.outputs.empty() || !IsFloat(graph.type(node.outputs[0]).dtype)) {
        continue;
      }
      if (std::ranges::any_of(node.inputs,
                              [&](ValueId input) { return varies_[input]; })) {
        varies_[node.outputs[0]] = true;
      }
    }
  }

  // The sum of the contributions so far.
  Tensor Total(ValueId value) {
    JoinSlices(value);
    return gradients_[value];
  }

  void Contribute(ValueId value, Tensor gradient) {
    if (!varies_[value] || !gradient.valid()) return;
    const TensorType type = builder_.graph().type(value);
    if (gradient.shape() != type.shape) {
      builder_.Fail(
          "autograd",
          absl::StrCat("a gradient ", ToString(gradient.type()),
                       " does not match its tensor ", ToString(type)));
      return;
    }
    if (gradient.dtype() != type.dtype) gradient = Cast(gradient, type.dtype);
    Tensor& total = gradients_[value];
    total = total.valid() ? total + gradient : gradient;
  }

  // Passes the gradient of the node's result on to its operands. The node is a
  // copy, since the graph grows meanwhile.
  void Visit(const Node& node) {
    if (node.inputs.empty() || node.outputs.empty()) return;
    Backward backward{.attributes = node.attributes,
                      .dy = Total(node.outputs[0])};
    if (!backward.dy.valid()) return;
    builder_.metadata() = node.metadata;
    builder_.metadata().phase = Phase::kBackward;
    if (node.Is(OpCode::kSlice) && Defer(node, backward.dy)) return;
    if (!node.op->gradient) {
      builder_.Fail(node.op->name, "has no gradient");
      return;
    }
    for (const ValueId id : node.inputs) {
      backward.inputs.emplace_back(&builder_, id);
    }
    for (const ValueId id : node.outputs) {
      backward.outputs.emplace_back(&builder_, id);
    }
    const std::vector<Tensor> gradients = node.op->gradient(backward);
    if (gradients.size() > node.inputs.size()) {
      builder_.Fail(
          node.op->name,
          "its gradient rule gave more gradients than it has operands");
      return;
    }
    for (size_t i = 0; i < gradients.size(); ++i) {
      Contribute(node.inputs[i], gradients[i]);
    }
  }

 private:
  // The gradients of slices of one value that do not overlap. One concatenation
  // of them spares padding each with zeros and adding those up.
  struct Slices {
    int64_t axis = 0;
    Metadata metadata;
    std::map<int64_t, Tensor> by_start;
  };

  // Keeps a slice's gradient for JoinSlices, if it fits beside the others.
  bool Defer(const Node& slice, Tensor dy) {
    const int64_t axis = slice.attributes.Int("axis");
    const int64_t start = slice.attributes.Int("start");
    Slices& slices =
        slices_.try_emplace(slice.inputs[0], Slices{axis, builder_.metadata()})
            .first->second;
    if (slices.axis != axis) return false;
    for (const auto& [first, other] : slices.by_start) {
      if (first < start + dy.dim(axis) && start < first + other.dim(axis))
        return false;
    }
    slices.by_start.emplace(start, dy);
    return true;
  }

  void JoinSlices(ValueId value) {
    const auto found = slices_.extract(value);
    if (found.empty()) return;
    const Slices& slices = found.mapped();
    builder_.metadata() = slices.metadata;
    const Tensor whole(&builder_, value);
    std::vector<Operand> parts;
    int64_t covered = 0;
    const auto pad_to = [&](int64_t end) {
      TensorType gap = whole.type();
      gap.shape[slices.axis] = end - covered;
      if (end > covered) parts.emplace_back(Full(whole, gap, 0));
    };
    for (const auto& [start, dy] : slices.by_start) {
      pad_to(start);
      parts.emplace_back(dy);
      covered = start + dy.dim(slices.axis);
    }
    pad_to(whole.dim(slices.axis));
    Contribute(value, parts.size() == 1 ? Tensor(parts[0])
                                        : Concat(parts, slices.axis));
  }

  GraphBuilder& builder_;
  std::vector<bool> varies_;  // Whether a value depends on one of `wrt`.
  std::vector<Tensor> gradients_;
  std::map<ValueId, Slices> slices_;
};

// Maps a node's position to the indices of `wrt` whose gradients are complete
// once the sweep has passed it: it is their first reader.
std::multimap<int, int> CompletionPoints(const Graph& graph, int end,
                                         const std::vector<Tensor>& wrt) {
  std::vector<int> first_use(graph.value_count(), end);
  for (int position = end; position >= 0; --position) {
    for (const ValueId input : graph.nodes()[position].inputs) {
      first_use[input] = position;
    }
  }
  std::multimap<int, int> points;
  for (int i = 0; i < std::ssize(wrt); ++i) {
    points.emplace(first_use[wrt[i].id()], i);
  }
  return points;
}

}  // namespace

void Differentiate(Tensor y, Tensor dy, const std::vector<Tensor>& wrt,
                   const std::function<void(int, Tensor)>& ready) {
  if (!y.valid() || !y.builder()->status().ok()) return;
  GraphBuilder& builder = *y.builder();
  const Metadata outer = builder.metadata();
  builder.PinLocations();

  const int end = builder.graph().position(y.id());
  const auto points = CompletionPoints(builder.graph(), end, wrt);
  Sweep sweep(builder, wrt);
  sweep.Contribute(y.id(), dy);
  for (int position = end; position >= 0 && builder.status().ok(); --position) {
    sweep.Visit(Node(builder.graph().nodes()[position]));
    for (auto [it, last] = points.equal_range(position); it != last; ++it) {
      const Tensor gradient = sweep.Total(wrt[it->second].id());
      if (gradient.valid()) ready(it->second, gradient);
    }
  }
  builder.metadata() = outer;
}

std::vector<Tensor> Differentiate(Tensor y, Tensor dy,
                                  const std::vector<Tensor>& wrt) {
  std::vector<Tensor> gradients(wrt.size());
  Differentiate(y, dy, wrt, [&](int i, Tensor g) { gradients[i] = g; });
  return gradients;
}

}  // namespace shardwright
