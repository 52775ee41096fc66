// The passes that prepare attention nodes.

#include "shardwright/kernels/catalog/attention.h"

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "shardwright/passes/fusion/fuser.h"
#include "shardwright/passes/fusion/fusion.h"

namespace shardwright {
namespace {

// The tensor of which q, k and v are the slices, side by side for each
// position, or kNoValue.
ValueId JoinedSource(const Graph& graph, const Fuser& fuser, const Node& node) {
  const TensorType& q = graph.type(node.inputs[0]);
  const int64_t positions = q.dim(0) * q.dim(1);
  if (graph.type(node.inputs[1]).dim(1) != q.dim(1)) return kNoValue;
  ValueId source = kNoValue;
  int64_t covered = 0;  // Elements of each position.
  for (int i = 0; i < 3; ++i) {
    const Node& slice = fuser.Producer(node.inputs[i]);
    if (!slice.Is(OpCode::kSlice) || !fuser.HasOneReader(node.inputs[i])) {
      return kNoValue;
    }
    const TensorType& whole = graph.type(slice.inputs[0]);
    const auto axis = whole.shape.begin() + slice.attributes.Int("axis");
    const int64_t step = Elements({axis + 1, whole.shape.end()});
    if (i == 0) source = fuser.Root(slice.inputs[0]);
    if (fuser.Root(slice.inputs[0]) != source ||
        Elements({whole.shape.begin(), axis}) != positions ||
        slice.attributes.Int("start") * step != covered) {
      return kNoValue;
    }
    covered += slice.attributes.Int("size") * step;
  }
  return covered * positions == graph.type(source).elements() ? source
                                                              : kNoValue;
}

absl::StatusOr<bool> JoinHeads(Graph& graph, const PassContext& /*context*/) {
  Fuser fuser(graph);
  // By position.
  std::vector<ValueId> sources(graph.node_count(), kNoValue);
  std::vector<bool> gone(graph.node_count());
  bool found = false;
  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    if (!node.Is(OpCode::kAttention)) continue;
    sources[position] = JoinedSource(graph, fuser, node);
    if (sources[position] == kNoValue) continue;
    for (int i = 0; i < 3; ++i) gone[fuser.Position(node.inputs[i])] = true;
    found = true;
  }
  if (!found) return false;

  for (int position = 0; position < graph.node_count(); ++position) {
    const Node& node = graph.nodes()[position];
    if (sources[position] == kNoValue) {
      if (!gone[position]) fuser.Copy(node);
      continue;
    }
    const TensorType& q = graph.type(node.inputs[0]);
    fuser.At(node);
    std::vector<Tensor> inputs(
        3, fuser.As(sources[position], {q.dim(0), q.dim(1), -1, q.dim(3)}));
    for (size_t i = 3; i < node.inputs.size(); ++i) {
      inputs.push_back(fuser[node.inputs[i]]);
    }
    Attributes attributes = node.attributes;
    attributes.Set("joined_heads", q.dim(2));
    fuser.Emit("attention", inputs, attributes, node.outputs);
  }
  return fuser.Finish();
}

// Whether `kernel` takes an attention, and is faster than the kernel that it
// has now: by the profile's timing, or else by the back end's estimate.
bool IsFaster(std::string_view kernel, const OpDef& op, Signature call,
              const PassContext& context) {
  // Nothing replaces a winner.
  if (context.costs.Tuned(op, call) != nullptr) return false;
  const TunedKernel* winner = context.costs.Winner(op, call);
  if (winner == nullptr || winner->kernel != kernel)
    return catalog::IsFasterAttention(kernel, call, context.target);
  call.attributes.Set("kernel", winner->kernel);
  return context.costs.Tuned(op, call) != nullptr;
}

// Asks for `kernel` wherever it is the faster.
absl::StatusOr<bool> PreferKernel(std::string_view kernel, Graph& graph,
                                  const PassContext& context) {
  Rewriter rewriter(graph);
  for (Node node : graph.nodes()) {
    if (node.Is(OpCode::kAttention) &&
        IsFaster(kernel, *node.op, SignatureOf(graph, node), context)) {
      node.attributes.Set("kernel", std::string(kernel));
    }
    rewriter.Copy(node);
  }
  return rewriter.Finish();
}

}  // namespace

Pass JoinAttentionHeads() {
  return {"join_attention_heads", JoinHeads, /*optional=*/true};
}

Pass FlashAttention() {
  return {"flash_attention", std::bind_front(PreferKernel, catalog::kFlash),
          /*optional=*/true};
}

Pass CudnnAttention() {
  return {"cudnn_attention", std::bind_front(PreferKernel, catalog::kCudnn),
          /*optional=*/true};
}

}  // namespace shardwright
