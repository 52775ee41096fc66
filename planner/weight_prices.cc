#include "shardwright/planner/weight_prices.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "shardwright/base/status.h"
#include "shardwright/ir/builder.h"
#include "shardwright/ir/fp8.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/nf4.h"
#include "shardwright/ir/op.h"
#include "shardwright/passes/memory/buffers.h"
#include "shardwright/passes/memory/liveness.h"
#include "shardwright/passes/shard/matrix_rounds.h"

namespace shardwright {
namespace {

// A weight of another block. Reading it ends a visit to the priced weight's.
constexpr std::string_view kOtherWeight = "$other";

// `await` stands for the ops that read a weight, as it costs nothing.
absl::StatusOr<Graph> ProbeGraph(const ModelProfile::Weight* weight,
                                 DType compute) {
  GraphBuilder builder;
  const Tensor other =
      builder.Parameter(kOtherWeight, {1}, kOtherWeight, /*trainable=*/false);
  if (weight == nullptr) return builder.Finish();
  const int64_t elements = Elements(weight->shape);
  const Tensor value =
      builder.AddOne("parameter", {},
                     {{"name", weight->name},
                      {"block", weight->block},
                      {nf4::kStorageAttribute, weight->storage}},
                     {{DType::kF32, {elements, 1}}});
  Tensor scale;
  const auto narrow = [&] {
    const Tensor copy = Cast(value, compute);
    if (!weight->read_in_fp8) return copy;
    if (!scale.valid()) scale = Apply(fp8::kScaleOp, copy);
    return Apply(fp8::kCastOp, copy, {scale});
  };
  const auto read = [&] {
    if (weight->read_narrow) builder.Add("await", {narrow()});
    if (weight->read_wide) builder.Add("await", {value});
  };
  const auto visit = [&](int times) {
    for (int i = 0; i < times; ++i) {
      builder.Add("await", {other});
      read();
    }
  };
  visit(weight->forward_gathers);

  builder.metadata().phase = Phase::kBackward;
  builder.Add("await", {builder.AddOne("reserve", {}, {}, {{DType::kI32}})});
  // The last block's visit lasts from forward into backward.
  if (weight->read_in_backward && weight->backward_gathers == 0) read();
  visit(weight->backward_gathers);
  if (weight->gradient_bytes > 0) {
    const auto factor = [&](int64_t rows) {
      return builder.AddOne("reserve", {}, {}, {{compute, {rows, 1}}});
    };
    const Tensor gradient = builder.AddOne(
        "matmul", {factor(elements), factor(1)}, {}, {{DType::kF32}});
    builder.Add("gradient", {gradient}, {{"name", weight->name}});
  }
  return builder.Finish();
}

void AddSeconds(const Graph& graph, const CostModel& costs,
                PlanEstimate& estimate) {
  for (const Node& node : graph.nodes()) {
    // The model's profile has the time of the gradient's own op.
    if (node.op->kind == OpKind::kFree || node.Is(OpCode::kMatmul) ||
        node.Is(OpCode::kAwait))
      continue;
    // Several weights share a round, so WorkingPlan prices the rounds.
    if (node.metadata.module.str() == kWholeMatricesModule) continue;
    const Signature signature = SignatureOf(graph, node);
    // All updates on the host share one copy of the rate and the other scalars.
    if (node.op->kind == OpKind::kMove && signature.inputs.back().rank() == 0)
      continue;
    const auto& [module, location, phase, section, own_stream] = node.metadata;
    const bool on_link = node.op->kind == OpKind::kCollective;
    // Buckets can spare a collective its latency.
    const double seconds =
        costs.Seconds(*node.op, signature, own_stream) -
        (on_link ? costs.TimeOf(*node.op, signature).latency : 0);
    const StreamId stream = on_link ? StreamId::kGather : own_stream;
    if (section == Section::kUpdate) {
      estimate.update[stream] += seconds;
      continue;
    }
    PlanEstimate::MicroStep& step =
        estimate.sections[static_cast<size_t>(section)];
    (phase == Phase::kForward ? step.forward : step.backward)[stream] +=
        seconds;
    step.interference += costs.Interference(*node.op, signature, own_stream);
  }
}

// The device's scratch that is live on both sides of a position.
int64_t BytesAcross(const Liveness& liveness, int position,
                    bool gradients_only = false) {
  int64_t bytes = 0;
  for (size_t i = 0; i < liveness.buffers.size(); ++i) {
    const Lifetime& buffer = liveness.buffers[i];
    if (liveness.tiers[i] == Tier::kDevice && buffer.first < position &&
        position <= buffer.last &&
        (!gradients_only || liveness.purposes[i] == Purpose::kGradients))
      bytes += buffer.bytes;
  }
  return bytes;
}

absl::Status AddBytes(const Graph& graph, const PassContext& context,
                      PlanEstimate& estimate) {
  SW_ASSIGN_OR_RETURN(const Liveness liveness,
                      AnalyzeLiveness(graph, context.target));
  // The second micro-step is the fullest: the first has no sums to add to, and
  // the last keeps no weight for the next.
  const bool accumulates = context.micro_steps > 1;
  const int update = SectionBegin(graph, Section::kUpdate);
  int backward = accumulates ? SectionBegin(graph, Section::kMiddle) : 0;
  while (backward < update &&
         graph.nodes()[backward].metadata.phase == Phase::kForward)
    ++backward;
  const int64_t at_backward = BytesAcross(liveness, backward);
  const int64_t at_update = BytesAcross(liveness, update);
  const int64_t scratch =
      accumulates ? std::max(at_backward, at_update) : at_backward + at_update;
  estimate.bytes = LayOutState(graph).bytes;
  estimate.bytes.device += scratch;
  estimate.free_at_backward = scratch - at_backward;
  estimate.free_at_update = scratch - at_update;
  estimate.accumulator_bytes =
      BytesAcross(liveness, backward, /*gradients_only=*/true);
  return absl::OkStatus();
}

}  // namespace

const PlanEstimate& WeightPrices::Of(const ModelProfile::Weight& weight,
                                     const Decision& decision,
                                     int64_t micro_steps) {
  micro_steps = std::min<int64_t>(micro_steps, kMicroStepSections.size());
  const Kind kind{Elements(weight.shape),
                  weight.gradient_bytes > 0,
                  context_.optimizer != nullptr &&
                      context_.optimizer->NeedsWhole(weight.name),
                  weight.forward_gathers,
                  weight.backward_gathers,
                  weight.read_in_backward,
                  weight.read_narrow,
                  weight.read_wide,
                  weight.read_in_fp8,
                  weight.storage,
                  micro_steps};
  const auto [price, is_new] = prices_.try_emplace({kind, decision});
  if (is_new) {
    if (!empty_steps_.contains(micro_steps))
      empty_steps_[micro_steps] = Lower(nullptr, decision, micro_steps);
    price->second = Lower(&weight, decision, micro_steps);
    price->second.Add(empty_steps_[micro_steps], -1);
  }
  return price->second;
}

PlanEstimate WeightPrices::Lower(const ModelProfile::Weight* weight,
                                 const Decision& decision,
                                 int64_t micro_steps) {
  context_.micro_steps = micro_steps;
  context_.decisions = {};
  context_.decisions.Set(std::string(kOtherWeight), {});
  // The probe's weight is one column, whatever the real one's shape.
  Decision probed = decision;
  probed.split = {decision.split.group};
  if (weight != nullptr) context_.decisions.Set(weight->name, probed);
  PlanEstimate estimate;
  const auto lower = [&]() -> absl::Status {
    SW_ASSIGN_OR_RETURN(Graph graph, ProbeGraph(weight, context_.compute));
    SW_RETURN_IF_ERROR(
        lowering_.Run(graph, context_, {.trust_built_in = true}));
    AddSeconds(graph, context_.costs, estimate);
    return AddBytes(graph, context_, estimate);
  };
  if (status_.ok()) status_ = lower();
  return estimate;
}

}  // namespace shardwright
