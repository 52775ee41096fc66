#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "shardwright/passes/fusion/fuser.h"
#include "shardwright/passes/fusion/fusion.h"

namespace shardwright {
namespace {

// A host is a node that takes over sums of the rows that it visits anyway.
class SumFuser {
 public:
  explicit SumFuser(Graph& graph)
      : graph_(graph), fuser_(graph), taken_(graph.node_count()) {}

  absl::StatusOr<bool> Run() {
    for (int position = 0; position < graph_.node_count(); ++position) {
      const Node& node = graph_.nodes()[position];
      if (node.Is("norm_grad") || node.Is("norm_grad_plus")) {
        PlanNormGrad(node, position);
      } else if (node.Is("gelu_grad") || node.Is("gelu_tanh_grad")) {
        PlanGeluGrad(node, position);
      }
    }
    if (hosts_.empty()) return false;
    for (int position = 0; position < graph_.node_count(); ++position) {
      const Node& node = graph_.nodes()[position];
      if (const auto found = hosts_.find(position); found != hosts_.end()) {
        Emit(node, found->second);
      } else if (!taken_[position]) {
        fuser_.Copy(node);
      }
    }
    return fuser_.Finish();
  }

 private:
  struct Host {
    const char* op;
    Attributes attributes;
    ValueList results;
    // If it is not 0, the operands become matrices of this width.
    int64_t width = 0;
  };

  // Takes the first reader of `value` that `matches`, and that can run where
  // the host stands. Returns its result.
  template <typename Matches>
  std::optional<ValueId> Take(ValueId value, int host, const Matches& matches) {
    for (const int position : fuser_.Readers(value)) {
      const Node& node = graph_.nodes()[position];
      if (taken_[position] || !matches(node) ||
          node.metadata.phase != graph_.nodes()[host].metadata.phase) {
        continue;
      }
      const std::vector<int>& readers = fuser_.Readers(node.outputs[0]);
      if (!readers.empty() && readers.front() <= host) continue;
      taken_[position] = true;
      return node.outputs[0];
    }
    return std::nullopt;
  }

  // The length of the rows that the node adds up, or 0 if it is no such sum.
  int64_t SummedWidth(const Node& node) const {
    if (!node.Is(OpCode::kSum)) return 0;
    const Shape& shape = graph_.type(node.inputs[0]).shape;
    const auto axis = shape.begin() + node.attributes.Int("axis");
    return Elements({shape.begin(), axis}) == 1
               ? Elements({axis + 1, shape.end()})
               : 0;
  }

  void PlanNormGrad(const Node& node, int position) {
    const std::span operands = std::span(node.inputs).last(4);
    const ValueId dx = node.outputs[0];
    const int64_t width = graph_.type(dx).dim(-1);
    const auto root = [&](ValueId value) { return fuser_.Root(value); };
    const std::optional<ValueId> dweight =
        Take(operands[0], position, [&](const Node& other) {
          return other.Is("norm_weight_grad") &&
                 std::ranges::equal(other.inputs, operands.first(3), {}, root,
                                    root);
        });
    if (!dweight) return;
    Host host{"norm_grad_sums", node.attributes, {dx, *dweight}};
    host.attributes.Set("addend", node.inputs.size() > operands.size());
    for (const auto& [name, value] :
         {std::pair("sum_dy", operands[0]), {"sum_dx", dx}}) {
      const std::optional<ValueId> sum =
          Take(value, position,
               [&](const Node& other) { return SummedWidth(other) == width; });
      host.attributes.Set(name, sum.has_value());
      if (sum) host.results.push_back(*sum);
    }
    hosts_.emplace(position, std::move(host));
  }

  void PlanGeluGrad(const Node& node, int position) {
    const ValueId dx = node.outputs[0];
    const std::optional<ValueId> sum =
        Take(dx, position,
             [&](const Node& other) { return SummedWidth(other) > 1; });
    if (!sum) return;
    hosts_.emplace(position, Host{"gelu_grad_sum",
                                  {{"tanh", node.Is("gelu_tanh_grad")}},
                                  {dx, *sum},
                                  graph_.type(*sum).elements()});
  }

  void Emit(const Node& node, const Host& host) {
    fuser_.At(node);
    std::vector<Tensor> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) {
      const int64_t elements = graph_.type(input).elements();
      inputs.push_back(
          host.width == 0
              ? fuser_[input]
              : fuser_.As(input, {elements / host.width, host.width}));
    }
    fuser_.Emit(host.op, inputs, host.attributes, host.results);
  }

  const Graph& graph_;
  Fuser fuser_;
  std::vector<bool> taken_;    // By position.
  std::map<int, Host> hosts_;  // By position.
};

}  // namespace

Pass FuseSums() {
  return {"fuse_sums",
          [](Graph& graph, const PassContext& context) -> absl::StatusOr<bool> {
            if (context.target.device != DeviceKind::kCuda) return false;
            return SumFuser(graph).Run();
          },
          /*optional=*/true};
}

}  // namespace shardwright
