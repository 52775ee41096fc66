#include "shardwright/engine/generation/passes.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/engine/generation/caches.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright::generate {
namespace {

// Up to this many rows, reading a weight takes longer than the arithmetic.
constexpr int64_t kFewRows = 16;

// Whether the operand is an embedding's table or a matmul's b.
bool ReadsAsMatrix(const Node& node, int operand) {
  const std::optional<MatmulForm> form = AsMatmul(node);
  if (!form) return node.Is("embedding") && operand == 0;
  return operand >= form->b() && operand < form->b(form->parts);
}

bool HasFewRows(const Graph& graph, const Node& node) {
  const std::optional<MatmulForm> form = AsMatmul(node);
  if (!form || form->transpose_a || !form->activation.empty()) return false;
  const TensorType& a = graph.type(node.inputs[form->a()]);
  return a.rank() == 2 && a.dim(0) <= kFewRows;
}

// shard_weights stores a frozen weight in the one type that it is cast to.
absl::StatusOr<bool> StreamWeights(const NarrowWeights& narrow, Graph& graph,
                                   const PassContext& context) {
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    rewriter.At(node);
    const bool has_few_rows = HasFewRows(graph, node);
    const bool looks_up = node.Is("embedding");
    bool mixes_types = false;
    std::vector<Tensor> inputs = rewriter.InputsOf(node);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto weight = AsParameter(graph.producer(node.inputs[i]));
      const auto stored = weight ? narrow.find(weight->name) : narrow.end();
      if (stored == narrow.end()) continue;
      inputs[i] = Cast(inputs[i], stored->second);
      if (looks_up ||
          (has_few_rows && ReadsAsMatrix(node, static_cast<int>(i)))) {
        mixes_types = true;
      } else {
        inputs[i] = Cast(inputs[i], DType::kF32);
      }
    }
    // cuBLASLt has kernels of its own for few rows, but takes only one type.
    if (has_few_rows &&
        (mixes_types || context.target.device == DeviceKind::kCpu)) {
      const std::vector<Tensor> products = rewriter.builder().Add(
          "matvec", inputs, node.attributes, graph.types(node.outputs));
      for (size_t i = 0; i < products.size(); ++i)
        rewriter.Map(node.outputs[i], products[i]);
      continue;
    }
    rewriter.Copy(node, inputs);
    if (mixes_types) {
      rewriter.Map(node.outputs[0],
                   Cast(rewriter[node.outputs[0]], DType::kF32));
    }
  }
  return rewriter.Finish();
}

}  // namespace

std::vector<std::string> FindNarrowable(const Graph& chunk) {
  std::vector<int> as_matrix(chunk.value_count());
  for (const Node& node : chunk.nodes()) {
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (ReadsAsMatrix(node, i)) ++as_matrix[node.inputs[i]];
    }
  }
  const std::vector<int> uses = chunk.UseCounts();
  std::vector<std::string> names;
  for (const Node& node : chunk.nodes()) {
    const auto weight = AsParameter(node);
    if (weight && uses[weight->value] > 0 &&
        uses[weight->value] == as_matrix[weight->value]) {
      names.push_back(weight->name);
    }
  }
  return names;
}

absl::StatusOr<Pipeline> GenerationPipeline(int64_t rows, int64_t context,
                                            NarrowWeights narrow) {
  Pipeline pipeline = Pipeline::Default();
  // The cache takes k and v by themselves, and a matvec has no activation.
  SW_RETURN_IF_ERROR(pipeline.Disable(
      {"join_projections", "join_attention_heads", "flash_attention",
       "cudnn_attention", "fuse_activations"}));
  SW_RETURN_IF_ERROR(pipeline.InsertBefore(
      "unroll",
      {"stream_weights", std::bind_front(StreamWeights, std::move(narrow))}));
  // It comes last, as the other passes take all state for a parameter's.
  SW_RETURN_IF_ERROR(pipeline.InsertAfter(pipeline.passes().back().name,
                                          UseCaches(rows, context)));
  return pipeline;
}

}  // namespace shardwright::generate
