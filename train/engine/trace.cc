#include "shardwright/train/engine/trace.h"

#include <algorithm>
#include <set>

#include "shardwright/base/status.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/pass.h"

namespace shardwright {
namespace {

// Finds the columns that ops read as indices, and their limits.
void LimitIndices(const Graph& graph, std::vector<ColumnSpec>& columns) {
  for (const Node& node : graph.nodes()) {
    if (!node.op->index_operand) continue;
    const IndexOperand operand =
        node.op->index_operand(SignatureOf(graph, node));
    const Node* source = &graph.producer(node.inputs[operand.input]);
    while (source->op->aliasing == Aliasing::kView) {
      source = &graph.producer(source->inputs[0]);
    }
    if (!source->Is("input")) continue;
    for (ColumnSpec& column : columns) {
      if (column.input.name != source->attributes.String("name")) continue;
      column.limit =
          std::min(column.limit.value_or(operand.limit), operand.limit);
      // Only labels are counted, so masking any other column would leave the
      // loss divided by too much.
      column.allows_negative = column.allows_negative &&
                               operand.negative_is_masked &&
                               column.input.labels;
    }
  }
}

}  // namespace

absl::StatusOr<Trace> TraceModel(const nn::Model& model,
                                 GraphBuilder::Options options) {
  GraphBuilder builder(options);
  std::set<std::string_view> names;
  for (const nn::Parameter* parameter : model.parameters()) {
    if (!names.insert(parameter->name()).second) {
      return Invalid("the model has two parameters named '", parameter->name(),
                     "'");
    }
    parameter->In(builder);
  }
  const int declared = builder.graph().node_count();

  nn::Inputs inputs(&builder);
  const Tensor losses = model.Loss(inputs);
  SW_RETURN_IF_ERROR(builder.status());
  if (!losses.valid() || losses.builder() != &builder) {
    return Invalid("the model's Loss returned an empty Tensor");
  }
  if (inputs.specs().empty()) return Invalid("the model declares no input");
  if (!IsFloat(losses.dtype()) || losses.rank() == 0 ||
      losses.dim(0) % options.samples != 0) {
    return Invalid(
        builder.graph().producer(losses.id()).metadata.location,
        ": the model's Loss returned ", ToString(losses.type()),
        "; it must return a float for each target, with the samples "
        "along axis 0, which the engine averages over the whole step");
  }
  for (const Node& node : builder.graph().nodes()) {
    if (node.Is("parameter") && node.outputs[0] >= declared) {
      return Invalid(
          "the parameter '", node.attributes.String("name"),
          "' is used by the model but belongs to none of its modules");
    }
  }

  Trace trace;
  trace.batch.losses_per_sample = losses.elements() / options.samples;
  const Tensor per_sample = Sum(Reshape(losses, {options.samples, -1}), 1);
  const Tensor weights = builder.Input(kSampleWeightInput, per_sample.type());
  builder.Output(kLossOutput, Sum(per_sample * weights));
  SW_ASSIGN_OR_RETURN(trace.graph, builder.Finish());

  for (const nn::InputSpec& input : inputs.specs()) {
    trace.batch.columns.push_back({input});
  }
  LimitIndices(trace.graph, trace.batch.columns);
  return trace;
}

}  // namespace shardwright
