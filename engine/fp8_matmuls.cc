#include "shardwright/engine/fp8_matmuls.h"

#include <algorithm>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/engine/quantized_weights.h"
#include "shardwright/ir/fp8.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

bool SuitsFp8(const HiddenMatrices& hidden, const Graph& graph,
              const Node& node) {
  const std::optional<MatmulForm> form = AsMatmul(node);
  if (!form || !form->is_plain() || form->transpose_a) return false;
  const auto weight = AsParameter(graph.producer(node.inputs[form->b()]));
  return weight && hidden.contains(weight->name) &&
         std::ranges::all_of(graph.type(weight->value).shape, [](int64_t size) {
           return size % fp8::kMultiple == 0;
         });
}

// Says whether there was a matmul to mark.
absl::StatusOr<bool> MarkFp8(const HiddenMatrices& hidden, Graph& graph) {
  Rewriter rewriter(graph);
  for (Node node : graph.nodes()) {
    if (SuitsFp8(hidden, graph, node)) {
      MatmulForm form = *AsMatmul(node);
      form.a_format = form.b_format = fp8::kForwardFormat;
      node.attributes = form.ToAttributes();
    }
    rewriter.Copy(node);
  }
  return rewriter.Finish();
}

}  // namespace

absl::StatusOr<Tracer> WithFp8Matmuls(const nn::Model& model, Tracer tracer,
                                      int64_t samples) {
  SW_ASSIGN_OR_RETURN(HiddenMatrices hidden,
                      FindHiddenMatrices(model, tracer, samples));
  SW_ASSIGN_OR_RETURN(Trace main,
                      tracer.trace(tracer.programs.front(), samples));
  SW_ASSIGN_OR_RETURN(const bool applies, MarkFp8(hidden, main.graph));
  if (!applies) {
    return Invalid(
        "precision.matmul is fp8, and the model has no matmul that it applies "
        "to: both sizes of a layer must be multiples of ",
        fp8::kMultiple,
        ", and output heads, experts, routers, adapters and modules in fp32 "
        "never run in fp8; set precision.matmul=auto");
  }
  tracer.trace = [plain = std::move(tracer.trace), hidden = std::move(hidden)](
                     ProgramKind kind, int64_t count) -> absl::StatusOr<Trace> {
    SW_ASSIGN_OR_RETURN(Trace trace, plain(kind, count));
    SW_RETURN_IF_ERROR(MarkFp8(hidden, trace.graph).status());
    return trace;
  };
  return tracer;
}

}  // namespace shardwright
