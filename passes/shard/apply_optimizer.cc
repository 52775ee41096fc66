#include <map>
#include <string>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/collectives.h"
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

// Shards and parts add up over their owners, so each element counts once.
// Padding is zero, so it adds nothing.
Tensor GlobalNorm(Rewriter& rewriter, const std::vector<Trained>& trained,
                  const Mesh& mesh) {
  const auto zero = [&] {
    return rewriter.builder().AddOne("fill", {}, {}, {Scalar()});
  };
  std::map<RankGroup, Tensor> sums;
  for (const Trained& t : trained) {
    const RankGroup owners = mesh.Trimmed(t.decision.owners());
    if (owners.empty()) continue;
    Tensor& sum = sums[owners];
    sum = Apply("sum_squares", sum.valid() ? sum : zero(), {t.gradient});
  }
  Tensor total;
  for (const auto& [owners, own] : sums) {
    rewriter.AtUpdate(StreamId::kReduce);
    const Tensor sum = Apply("all_reduce", own, {}, Among(mesh, owners));
    rewriter.AtUpdate();
    total = total.valid() ? total + sum : sum;
  }
  if (!total.valid()) total = zero();
  for (const Trained& t : trained) {
    if (mesh.Size(t.decision.owners()) == 1)
      total = Apply("sum_squares", total, {t.gradient});
  }
  return Sqrt(total);
}

void EmitUpdate(Rewriter& rewriter, const std::vector<Trained>& trained,
                const PassContext& context) {
  GraphBuilder& builder = rewriter.builder();
  const Mesh mesh = context.target.mesh();
  Tensor norm = GlobalNorm(rewriter, trained, mesh);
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
    update.shape = WholeShape(t.state.shape, t.decision.split, mesh);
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
        .push_back(
            {update, t.master->metadata.module, t.decision, t.state.shape});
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
