#include <map>
#include <string>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/functions.h"
#include "shardwright/ir/node_views.h"
#include "shardwright/passes/rewriter.h"
#include "shardwright/passes/shard/shard.h"
#include "shardwright/passes/shard/update_matrices.h"

namespace shardwright {
namespace {

TensorType Scalar() { return {DType::kF32}; }

struct Trained {
  const Node* master;
  StateView state;
  Tensor gradient;
  Decision decision;
};

// Shards add up over the ranks. Replicas, the same on every rank, count once.
// Padding is zero, so it adds nothing.
Tensor GlobalNorm(Rewriter& rewriter, const std::vector<Trained>& trained) {
  Tensor total = rewriter.builder().AddOne("fill", {}, {}, {Scalar()});
  bool has_shards = false;
  for (const Trained& t : trained) {
    if (t.decision.sharded) total = Apply("sum_squares", total, {t.gradient});
    has_shards = has_shards || t.decision.sharded;
  }
  if (has_shards) {
    rewriter.AtUpdate(StreamId::kReduce);
    total = Apply("all_reduce", total);
    rewriter.AtUpdate();
  }
  for (const Trained& t : trained) {
    if (!t.decision.sharded) total = Apply("sum_squares", total, {t.gradient});
  }
  return Sqrt(total);
}

void EmitUpdate(Rewriter& rewriter, const std::vector<Trained>& trained,
                const PassContext& context) {
  GraphBuilder& builder = rewriter.builder();
  Tensor norm = GlobalNorm(rewriter, trained);
  Tensor unscale;
  if (context.compute == DType::kF16) {
    unscale = builder.Input(kUnscaleInput, Scalar());
    norm = norm * unscale;
  }
  builder.Report(kGradNormOutput, norm);

  Update update{.rate = builder.Input(kRateInput, Scalar()),
                .scale = Full(norm, Scalar(), 1),
                .apply = IsFinite(norm),
                .count = builder.Input(kUpdateCountInput, Scalar())};
  if (context.clip_norm > 0) {
    update.scale = Minimum(update.scale, context.clip_norm / (norm + 1e-6));
  }
  if (unscale.valid()) update.scale = update.scale * unscale;
  const Optimizer& optimizer = *context.optimizer;
  std::vector<ParameterStep> matrices;
  std::vector<ParameterStep> others;
  for (const Trained& t : trained) {
    builder.metadata().module = t.master->metadata.module;
    update.name = t.state.parameter;
    update.shape = t.state.shape;
    update.weight = rewriter[t.state.value];
    update.gradient = t.gradient;
    update.slots.clear();
    for (const std::string& slot : optimizer.SlotsOf(update.name)) {
      Attributes attributes = t.master->attributes;
      attributes.Set("slot", slot);
      update.slots.push_back(
          builder.AddOne("state", {}, attributes, {update.weight.type()}));
    }
    (optimizer.NeedsWhole(update.name) ? matrices : others)
        .push_back({update, t.master->metadata.module, t.decision});
  }
  UpdateMatrices(rewriter, context, matrices, [&] {
    for (const ParameterStep& other : others) {
      builder.metadata().module = other.module;
      optimizer.Apply(other.update);
    }
  });
}

absl::StatusOr<bool> RunApplyOptimizer(Graph& graph,
                                       const PassContext& context) {
  if (context.optimizer == nullptr) return false;
  Rewriter rewriter(graph);
  std::map<std::string, Tensor> gradients;
  for (const Node& node : graph.nodes()) {
    if (const auto gradient = AsGradient(node)) {
      gradients[gradient->parameter] = rewriter[gradient->value];
    } else {
      rewriter.Copy(node);
    }
  }
  // In parameter order, which fixes the order of the norm's sum.
  std::vector<Trained> trained;
  rewriter.AtUpdate();
  for (const Node& node : graph.nodes()) {
    const auto state = AsState(node);
    if (!state) continue;
    const std::string& name = state->parameter;
    if (const auto found = gradients.find(name); found != gradients.end()) {
      SW_ASSIGN_OR_RETURN(const Decision decision, context.decisions.Get(name));
      const Tensor gradient =
          decision.placement == Placement()
              ? found->second
              : Apply("gradient_of", found->second, {}, {{"name", name}});
      trained.push_back({&node, *state, gradient, decision});
    }
  }
  EmitUpdate(rewriter, trained, context);
  return rewriter.Finish();
}

}  // namespace

Pass ApplyOptimizer() {
  return {.name = "apply_optimizer",
          .run = RunApplyOptimizer,
          .follows_plan = true};
}

}  // namespace shardwright
