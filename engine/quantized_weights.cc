#include "shardwright/engine/quantized_weights.h"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/engine/fp8_matmuls.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/ir/op.h"
#include "shardwright/nn/lora.h"
#include "shardwright/passes/rewriter.h"

namespace shardwright {
namespace {

// How the programs of a model read one parameter.
struct Readers {
  nf4::Matrix matrix;
  bool trainable = false;
  // Whether a product of it goes on to another layer, as a head's never does.
  bool is_hidden = false;
  // Whether some reader rules quantising out.
  bool is_excluded = false;
};
using ReadersByName = std::map<std::string, Readers>;

// What a value goes on to, through ops on floats.
struct Fate {
  bool reaches_layer = false;
  // Whether it reaches a top_k before any layer.
  bool is_ranked = false;
};

// Whether that operand is a matrix by which the node multiplies rows.
bool IsMatrixOperand(const Graph& graph, const Node& node, size_t operand) {
  if (!AsParameter(graph.producer(node.inputs[operand]))) return false;
  if (node.op->family == OpFamily::kGroupedMatmul) return operand > 0;
  return AsMatmul(node) && operand == 1 &&
         graph.type(node.inputs[operand]).rank() == 2;
}

bool IsInFloat32(const nn::Model& model, const std::string& path) {
  return std::ranges::any_of(model.float32_modules(),
                             [&](const std::string& module) {
                               return module.empty() || path == module ||
                                      path.starts_with(module + ".");
                             });
}

void NoteReaders(const nn::Model& model, const Graph& graph,
                 ReadersByName& all) {
  std::vector<Fate> fates(graph.value_count());
  for (const Node& node : graph.nodes() | std::views::reverse) {
    Fate fate{.is_ranked = node.Is("top_k")};
    for (const ValueId output : node.outputs) {
      if (!IsFloat(graph.type(output).dtype)) continue;
      fate.reaches_layer |= fates[output].reaches_layer;
      fate.is_ranked |= fates[output].is_ranked;
    }
    bool is_layer = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const auto parameter = AsParameter(graph.producer(node.inputs[i]));
      if (!parameter) continue;
      Readers& readers = all[parameter->name];
      if (!IsMatrixOperand(graph, node, i)) {
        readers.is_excluded = true;
        continue;
      }
      is_layer = true;
      // A stack is quantised in the order in which it lies.
      const Shape& shape = graph.type(parameter->value).shape;
      readers.matrix = {
          shape, shape.size() == 2 && !node.attributes.Bool("transpose_b")};
      readers.trainable = parameter->trainable;
      readers.is_hidden |= fate.reaches_layer;
      readers.is_excluded |=
          fate.is_ranked || IsInFloat32(model, node.metadata.module);
    }
    if (is_layer) fate = {.reaches_layer = true};
    for (const ValueId input : node.inputs) {
      fates[input].reaches_layer |= fate.reaches_layer;
      fates[input].is_ranked |= fate.is_ranked;
    }
  }
}

absl::StatusOr<QuantizedWeights> Choose(const nn::Model& model,
                                        const Tracer& tracer, int64_t samples) {
  SW_ASSIGN_OR_RETURN(const HiddenMatrices all,
                      FindHiddenMatrices(model, tracer, samples));
  QuantizedWeights frozen;
  QuantizedWeights trainable;
  for (const auto& [name, hidden] : all)
    (hidden.trainable ? trainable : frozen).emplace(name, hidden.matrix);
  if (!frozen.empty()) return frozen;
  if (trainable.empty()) {
    return Invalid(
        "model.quantize is nf4, and the model has no matrix that it applies "
        "to: embeddings, output heads and modules in fp32 are not quantised");
  }
  if (tracer.programs.front() != ProgramKind::kTrain) return trainable;
  return Invalid("model.quantize is nf4, and '", trainable.begin()->first,
                 "' trains, like all the other matrices; only frozen weights "
                 "can be quantised, so set lora.rank, or name some in "
                 "model.freeze");
}

absl::Status Mark(const QuantizedWeights& weights, Graph& graph) {
  Rewriter rewriter(graph);
  for (Node node : graph.nodes()) {
    if (const auto parameter = AsParameter(node)) {
      if (const auto it = weights.find(parameter->name); it != weights.end()) {
        node.attributes.Set(nf4::kStorageAttribute,
                            std::string(it->second.storage()));
      }
    }
    rewriter.Copy(node);
  }
  return rewriter.Finish().status();
}

}  // namespace

absl::StatusOr<HiddenMatrices> FindHiddenMatrices(const nn::Model& model,
                                                  const Tracer& tracer,
                                                  int64_t samples) {
  ReadersByName all;
  for (const ProgramKind kind : tracer.programs) {
    SW_ASSIGN_OR_RETURN(const Trace trace, tracer.trace(kind, samples));
    NoteReaders(model, trace.graph, all);
  }
  HiddenMatrices hidden;
  for (const auto& [name, readers] : all) {
    if (readers.is_hidden && !readers.is_excluded &&
        !nn::IsAdapterParameter(name))
      hidden[name] = {readers.matrix, readers.trainable};
  }
  return hidden;
}

absl::StatusOr<QuantizedWeights> ChooseQuantized(const nn::Model& model,
                                                 bool trains) {
  SW_ASSIGN_OR_RETURN(const Tracer tracer, TracerOf(model, trains));
  return Choose(model, tracer, /*samples=*/1);
}

absl::StatusOr<Tracer> TracerFor(const nn::Model& model,
                                 const EngineOptions& options) {
  SW_ASSIGN_OR_RETURN(Tracer tracer, TracerOf(model, options.trains));
  if (options.precision.matmul == EngineOptions::Matmul::kFp8) {
    SW_ASSIGN_OR_RETURN(tracer,
                        WithFp8Matmuls(model, std::move(tracer),
                                       options.batch.micro.value_or(1)));
  }
  if (options.quantize == EngineOptions::Quantize::kNone) return tracer;
  SW_ASSIGN_OR_RETURN(QuantizedWeights weights,
                      Choose(model, tracer, options.batch.micro.value_or(1)));
  tracer.trace =
      [plain = std::move(tracer.trace), weights = std::move(weights)](
          ProgramKind kind, int64_t samples) -> absl::StatusOr<Trace> {
    SW_ASSIGN_OR_RETURN(Trace trace, plain(kind, samples));
    SW_RETURN_IF_ERROR(Mark(weights, trace.graph));
    return trace;
  };
  return tracer;
}

}  // namespace shardwright
