#include "shardwright/planner/working_plan.h"

#include <numeric>

#include "shardwright/ir/op.h"
#include "shardwright/passes/shard/matrix_rounds.h"

namespace shardwright {
namespace {

// The time in which a rank transforms whole matrices. No upgrade changes it.
double WholeMatrixSeconds(const ModelProfile& profile,
                          const DecisionTable& table,
                          const PassContext& context) {
  const MatrixRule* rule =
      context.optimizer == nullptr ? nullptr : context.optimizer->matrix_rule();
  if (rule == nullptr) return 0;
  const Mesh mesh = context.target.mesh();
  std::vector<MatrixParameter> matrices;
  for (const ModelProfile::Weight& weight : profile.weights) {
    if (weight.gradient_bytes == 0 || !rule->Updates(weight.name)) continue;
    matrices.push_back(MatrixParameter::Of(
        weight.shape, table.Get(weight.name).value_or(Decision()), mesh));
  }
  const std::vector<double> seconds =
      TransformSeconds(DealMatrices(matrices, mesh), *rule, context.costs);
  return std::accumulate(seconds.begin(), seconds.end(), 0.0);
}

}  // namespace

WorkingPlan::WorkingPlan(const PlanEvaluator& evaluator, WeightPrices& prices,
                         const Constraints& constraints, int stage,
                         bool recompute)
    : profile_(evaluator.profile()),
      context_(evaluator.context()),
      prices_(prices),
      constraints_(constraints),
      table_(evaluator.StageTable(stage, recompute)) {
  estimate_.bytes.device = estimate_.free_at_update = profile_.last_block_bytes;
  for (PlanEstimate::MicroStep& step : estimate_.sections) {
    step.forward[StreamId::kCompute] = profile_.forward_seconds;
    step.backward[StreamId::kCompute] = profile_.backward_seconds;
  }
  for (const ModelProfile::Weight& weight : profile_.weights) {
    Decision decision = table_.Get(weight.name).value_or(Decision());
    if (constraints.reduced_once &&
        constraints.reduced_once->contains(weight.name)) {
      decision.reduction = Reduction::kOnce;
    }
    decision.placement = {constraints.parameters.value_or(Tier::kDevice),
                          constraints.optimizer.value_or(Tier::kDevice),
                          constraints.gradients.value_or(Tier::kDevice)};
    decision = decisions_.emplace_back(
        WithDerivedChoices(decisions_.size(), decision));
    table_.Set(weight.name, decision);
    estimate_.Add(PriceOf(decisions_.size() - 1, decision));
  }
  estimate_.update[StreamId::kCompute] +=
      WholeMatrixSeconds(profile_, table_, context_);
  const ActivationPolicy policy{
      recompute ? Recomputation::kFull : Recomputation::kNone,
      constraints.activations == Tier::kHost};
  for (const ModelProfile::Block& block : profile_.blocks) {
    policies_.push_back(policy);
    table_.SetOffloaded(block.name, policy.offloaded);
    estimate_.Add(PriceOf(policies_.size() - 1, policy));
  }
}

const PlanEstimate& WorkingPlan::PriceOf(size_t weight,
                                         const Decision& decision) const {
  return prices_.Of(profile_.weights[weight], decision, context_.micro_steps);
}

PlanEstimate WorkingPlan::PriceOf(size_t block, ActivationPolicy policy) const {
  const auto mode = static_cast<size_t>(policy.mode);
  const int64_t kept = profile_.blocks[block].kept_bytes[mode];
  PlanEstimate::MicroStep step;
  step.backward[StreamId::kCompute] =
      profile_.blocks[block].recompute_seconds[mode];
  if (policy.offloaded) {
    step.forward[StreamId::kDownload] =
        context_.costs.CopySeconds({Tier::kDevice, Tier::kHost}, kept);
    step.backward[StreamId::kUpload] =
        context_.costs.CopySeconds({Tier::kHost, Tier::kDevice}, kept);
    step.interference = 2 * context_.costs.Interference(kept);
  }
  PlanEstimate price;
  price.sections.fill(step);
  price.bytes[policy.offloaded ? Tier::kHost : Tier::kDevice] = kept;
  price.free_at_update = price.bytes.device;
  return price;
}

Decision WorkingPlan::WithDerivedChoices(size_t weight,
                                         Decision decision) const {
  Placement& place = decision.placement;
  // Keeping an unsharded weight for the step would undo its offload.
  if (!decision.sharded) {
    decision.residency =
        place.weight == Tier::kDevice ? Residency::kStep : Residency::kBlock;
  }
  const auto seconds = [&](Tier site) {
    place.update = site;
    return PriceOf(weight, decision).update.Longest();
  };
  Tier site = Tier::kDevice;
  if (place.optimizer != Tier::kDevice) {
    site = constraints_.update.value_or(
        seconds(Tier::kHost) < seconds(Tier::kDevice) ? Tier::kHost
                                                      : Tier::kDevice);
  }
  place.update = site;
  return decision;
}

PlanEstimate WorkingPlan::After(const PlanChange& change) const {
  const size_t i = change.index;
  PlanEstimate after = estimate_;
  if (const auto* policy = std::get_if<ActivationPolicy>(&change.choice)) {
    after.Add(PriceOf(i, policies_[i]), -1);
    after.Add(PriceOf(i, *policy));
  } else {
    after.Add(PriceOf(i, decisions_[i]), -1);
    after.Add(
        PriceOf(i, WithDerivedChoices(i, std::get<Decision>(change.choice))));
  }
  return after;
}

void WorkingPlan::Make(const PlanChange& change) {
  const size_t i = change.index;
  estimate_ = After(change);
  if (const auto* policy = std::get_if<ActivationPolicy>(&change.choice)) {
    policies_[i] = *policy;
    table_.SetRecomputation(profile_.blocks[i].name, policy->mode);
    table_.SetOffloaded(profile_.blocks[i].name, policy->offloaded);
  } else {
    decisions_[i] = WithDerivedChoices(i, std::get<Decision>(change.choice));
    table_.Set(profile_.weights[i].name, decisions_[i]);
  }
}

}  // namespace shardwright
