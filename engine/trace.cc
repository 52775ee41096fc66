#include "shardwright/engine/trace.h"

#include <algorithm>
#include <set>

#include "shardwright/base/status.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/provenance.h"
#include "shardwright/passes/pass.h"

namespace shardwright {
namespace {

// Notes which positions of a column an op reads as indices. All samples are
// alike, so the first stands for them.
void NoteIndices(const Graph& graph, const Node& node, ColumnSpec& column) {
  const IndexOperand operand = node.op->index_operand(SignatureOf(graph, node));
  const ValueId indices = node.inputs[operand.input];
  std::vector<int64_t> reads(column.positions.size());
  for (int64_t i = 0, count = graph.type(indices).elements(); i < count; ++i) {
    const Element origin = OriginOf(graph, {indices, i});
    const Node& source = graph.producer(origin.value);
    if (origin.index < std::ssize(reads) && source.Is("input") &&
        source.attributes.String("name") == column.input.name) {
      ++reads[origin.index];
    }
  }
  for (size_t i = 0; i < reads.size(); ++i) {
    if (reads[i] == 0) continue;
    ColumnSpec::Position& position = column.positions[i];
    position.limit =
        std::min(position.limit.value_or(operand.limit), operand.limit);
    // Only labels are counted, so masking any other column would leave the loss
    // divided by too much.
    position.allows_negative = position.allows_negative &&
                               operand.negative_is_masked &&
                               column.input.labels;
    // Two losses on one label are terms of one target's loss.
    if (operand.negative_is_masked)
      position.targets = std::max(position.targets, reads[i]);
  }
}

ColumnSpec DescribeColumn(const Graph& graph, const nn::InputSpec& input) {
  ColumnSpec column{input};
  if (IsFloat(input.sample.dtype)) return column;
  column.positions.resize(input.sample.elements());
  for (const Node& node : graph.nodes()) {
    if (node.op->index_operand) NoteIndices(graph, node, column);
  }
  // Labels that go into a loss of the model's own making all count.
  if (std::ranges::all_of(column.positions, [](const ColumnSpec::Position& p) {
        return p.targets == 0;
      })) {
    for (ColumnSpec::Position& position : column.positions)
      position.targets = 1;
  }
  return column;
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
  for (const std::string& module : model.float32_modules()) {
    builder.Add("keep_float32", {}, {{"module", module}});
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
  for (const auto& [name, values] : inputs.reports()) {
    if (options.training) break;
    const Tensor rows =
        Cast(Reshape(values, {options.samples, -1}), DType::kF32);
    builder.Output(absl::StrCat(kReportPrefix, name),
                   Sum(rows * Reshape(weights, {-1, 1}), 0));
    trace.reports.push_back(name);
  }
  for (const auto& [name, values] : inputs.outputs()) {
    if (options.training) break;
    builder.Add("emit", {Cast(values, DType::kF32)},
                {{"name", absl::StrCat(kOutputPrefix, name)}});
    trace.outputs.push_back(name);
  }
  SW_ASSIGN_OR_RETURN(trace.graph, builder.Finish());

  for (const nn::InputSpec& input : inputs.specs()) {
    trace.batch.columns.push_back(DescribeColumn(trace.graph, input));
  }
  return trace;
}

}  // namespace shardwright
