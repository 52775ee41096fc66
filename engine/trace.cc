#include "shardwright/engine/trace.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "shardwright/base/status.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/provenance.h"
#include "shardwright/ir/sample_check.h"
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
    if (origin.index < std::ssize(reads) && source.Is(OpCode::kInput) &&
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
    // divided by too much, unless the model has said otherwise.
    position.allows_negative =
        position.allows_negative && operand.negative_is_masked &&
        (column.input.labels || column.input.uncounted_targets);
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

// Marks the values that `results` depend on.
std::vector<bool> Reaching(const Graph& graph,
                           const std::vector<ValueId>& results) {
  std::vector<bool> reaches(graph.value_count());
  for (const ValueId result : results) reaches[result] = true;
  for (const Node& node : graph.nodes() | std::views::reverse) {
    if (std::ranges::none_of(node.outputs,
                             [&](ValueId value) { return reaches[value]; }))
      continue;
    for (const ValueId input : node.inputs) reaches[input] = true;
  }
  return reaches;
}

// One call of a model's Loss or Predict.
class ModelCall {
 public:
  ModelCall(const nn::Model& model, ProgramKind kind, int64_t samples)
      : model_(model),
        kind_(kind),
        samples_(samples),
        builder_(
            {.samples = samples,
             .training = kind == ProgramKind::kTrain && model.allows_dropout(),
             .model = static_cast<const nn::Module*>(&model)}) {}

  absl::Status Run() {
    SW_RETURN_IF_ERROR(DeclareParameters());
    if (kind_ == ProgramKind::kPredict) {
      model_.Predict(inputs_);
    } else {
      losses_ = model_.Loss(inputs_);
    }
    SW_RETURN_IF_ERROR(builder_.status());
    if (kind_ != ProgramKind::kPredict) SW_RETURN_IF_ERROR(CheckLosses());
    if (inputs_.specs().empty()) return Invalid("the model declares no input");
    return absl::OkStatus();
  }

  bool has_outputs() const { return !inputs_.outputs().empty(); }

  // These two follow a Run that succeeded.
  absl::Status CheckSamples() {
    std::vector<ValueId> columns;
    for (const nn::InputSpec& spec : inputs_.specs())
      columns.push_back(ValueOf(spec));
    return CheckSamplesStayApart(builder_.graph(), samples_, columns,
                                 Results());
  }

  absl::StatusOr<Trace> Finish() {
    Trace trace;
    for (const nn::Parameter* parameter : model_.parameters()) {
      if (parameter->is_buffer()) trace.buffers.insert(parameter->name());
    }
    const std::vector<bool> is_read = Reaching(builder_.graph(), Results());
    const auto needs = [&](const nn::InputSpec& spec) {
      return kind_ != ProgramKind::kPredict || is_read[ValueOf(spec)];
    };
    // Some column must say how many samples a batch has.
    const bool needs_any = std::ranges::any_of(inputs_.specs(), needs);
    for (const nn::InputSpec& spec : inputs_.specs()) {
      if (needs(spec) || !needs_any) {
        trace.batch.columns.push_back(DescribeColumn(builder_.graph(), spec));
      } else {
        trace.batch.unread.push_back(spec.name);
      }
    }
    if (kind_ != ProgramKind::kPredict) AddLoss(trace);
    if (kind_ != ProgramKind::kTrain) {
      for (const auto& [name, values] : inputs_.outputs()) {
        builder_.Add("output", {Cast(values, DType::kF32)},
                     {{"name", absl::StrCat(kOutputPrefix, name)}});
        trace.outputs.push_back(name);
      }
    }
    SW_ASSIGN_OR_RETURN(trace.graph, builder_.Finish());
    return trace;
  }

 private:
  absl::Status DeclareParameters() {
    std::set<std::string_view> names;
    for (const nn::Parameter* parameter : model_.parameters()) {
      if (!names.insert(parameter->name()).second) {
        return Invalid("the model has two parameters named '",
                       parameter->name(), "'");
      }
      parameter->In(builder_);
    }
    for (const std::string& module : model_.float32_modules())
      builder_.Add("keep_float32", {}, {{"module", module}});
    return absl::OkStatus();
  }

  absl::Status CheckLosses() const {
    if (!losses_.valid() || losses_.builder() != &builder_) {
      return Invalid("the model's Loss returned ",
                     losses_.expired()
                         ? "a Tensor that was kept from an earlier call"
                         : "an empty Tensor");
    }
    if (IsFloat(losses_.dtype()) && losses_.rank() > 0 &&
        losses_.dim(0) % samples_ == 0)
      return absl::OkStatus();
    return Invalid(
        builder_.graph().producer(losses_.id()).metadata.location,
        ": the model's Loss returned ", ToString(losses_.type()),
        "; it must return a float for each target, with the samples along axis "
        "0, which the engine averages over the whole step");
  }

  ValueId ValueOf(const nn::InputSpec& spec) {
    TensorType type = spec.sample;
    type.shape.insert(type.shape.begin(), samples_);
    return builder_.Input(spec.name, type).id();
  }

  // What this program hands to the host, for each sample.
  std::vector<ValueId> Results() const {
    std::vector<ValueId> results;
    if (kind_ != ProgramKind::kPredict) results.push_back(losses_.id());
    for (const auto& [name, values] : inputs_.outputs()) {
      if (kind_ != ProgramKind::kTrain) results.push_back(values.id());
    }
    for (const auto& [name, values] : inputs_.reports()) {
      if (Reports(name)) results.push_back(values.id());
    }
    return results;
  }

  bool Reports(const std::string& name) const {
    return kind_ == ProgramKind::kEvaluate ||
           (kind_ == ProgramKind::kTrain && inputs_.metrics().contains(name));
  }

  // Sums the losses and the reports, with the samples' weights.
  void AddLoss(Trace& trace) {
    trace.batch.losses_per_sample = losses_.elements() / samples_;
    trace.batch.averages_losses = inputs_.averages_losses();
    const Tensor per_sample = Sum(Reshape(losses_, {samples_, -1}), 1);
    const Tensor weights =
        builder_.Input(kSampleWeightInput, per_sample.type());
    builder_.Report(kLossOutput, Sum(per_sample * weights));
    for (const auto& [name, values] : inputs_.reports()) {
      if (!Reports(name)) continue;
      Tensor rows = Cast(Reshape(values, {samples_, -1}), DType::kF32);
      if (inputs_.metrics().contains(name))
        rows = Sum(rows, 1, /*keep_axis=*/true);
      builder_.Report(absl::StrCat(kReportPrefix, name),
                      Sum(rows * Reshape(weights, {-1, 1}), 0));
      trace.reports.push_back(name);
    }
  }

  const nn::Model& model_;
  ProgramKind kind_;
  int64_t samples_;
  GraphBuilder builder_;
  nn::Inputs inputs_{&builder_};
  Tensor losses_;
};

}  // namespace

std::string_view Name(ProgramKind kind) {
  constexpr std::array kNames = {"train", "evaluate", "predict"};
  return kNames[static_cast<size_t>(kind)];
}

absl::StatusOr<Tracer> TracerOf(const nn::Model& model, bool trains) {
  constexpr int64_t kSeveral = 3;
  Tracer tracer;
  if (model.has_loss() && trains)
    tracer.programs.push_back(ProgramKind::kTrain);
  if (model.has_loss()) tracer.programs.push_back(ProgramKind::kEvaluate);
  tracer.programs.push_back(ProgramKind::kPredict);
  bool has_outputs = false;
  bool traced_loss = true;
  for (const ProgramKind kind : tracer.programs) {
    // Other mistakes are reported by the trace at the plan's own micro-batch.
    ModelCall call(model, kind, kSeveral);
    const bool traced = call.Run().ok();
    if (traced) SW_RETURN_IF_ERROR(call.CheckSamples());
    // A Predict that fails where Loss did not has a mistake of its own to
    // report.
    has_outputs = call.has_outputs() || (!traced && traced_loss);
    traced_loss = traced;
  }
  if (!has_outputs && !model.has_loss())
    return Invalid("the model's Predict declares no Inputs::Output");
  if (!has_outputs) tracer.programs.pop_back();
  tracer.trace = [&model](ProgramKind kind,
                          int64_t samples) -> absl::StatusOr<Trace> {
    ModelCall call(model, kind, samples);
    SW_RETURN_IF_ERROR(call.Run());
    SW_RETURN_IF_ERROR(call.CheckSamples());
    return call.Finish();
  };
  return tracer;
}

}  // namespace shardwright
