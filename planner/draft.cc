#include "shardwright/planner/draft.h"

namespace shardwright {

Draft::Draft(const Workbench& bench, const Constraints& constraints, int stage,
             bool recompute)
    : footprint_(bench.footprint()),
      constraints_(constraints),
      tallier_(bench.footprint(), bench.context()),
      table_(bench.Classic(stage, recompute)),
      tally_(tallier_.Base()) {
  for (const Footprint::Weight& weight : footprint_.weights) {
    Decision decision = table_.Get(weight.name).value_or(Decision());
    if (constraints.reduced_once &&
        constraints.reduced_once->contains(weight.name)) {
      decision.reduction = Reduction::kOnce;
    }
    decision.placement = {constraints.parameters.value_or(Tier::kDevice),
                          constraints.optimizer.value_or(Tier::kDevice),
                          constraints.gradients.value_or(Tier::kDevice)};
    decision = decisions_.emplace_back(Settled(decisions_.size(), decision));
    table_.Set(weight.name, decision);
    tally_.Add(tallier_.Of(weight, decision));
  }
  const Saving saving{recompute ? Recomputation::kFull : Recomputation::kNone,
                      constraints.activations == Tier::kHost};
  for (const Footprint::Block& block : footprint_.blocks) {
    savings_.push_back(saving);
    table_.SetOffloaded(block.name, saving.offloaded);
    tally_.Add(tallier_.Of(block, saving));
  }
}

Decision Draft::Settled(size_t weight, Decision decision) const {
  Placement& place = decision.placement;
  // Keeping an unsharded weight for the step would undo its offload.
  if (!decision.sharded) {
    decision.residency =
        place.weight == Tier::kDevice ? Residency::kStep : Residency::kBlock;
  }
  const auto seconds = [&](Tier site) {
    place.update = site;
    return tallier_.Of(footprint_.weights[weight], decision).update.Longest();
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

Tally Draft::After(const Change& change) const {
  const size_t i = change.index;
  Tally t = tally_;
  if (const auto* saving = std::get_if<Saving>(&change.choice)) {
    t.Add(tallier_.Of(footprint_.blocks[i], savings_[i]), -1);
    t.Add(tallier_.Of(footprint_.blocks[i], *saving));
  } else {
    t.Add(tallier_.Of(footprint_.weights[i], decisions_[i]), -1);
    t.Add(tallier_.Of(footprint_.weights[i],
                      Settled(i, std::get<Decision>(change.choice))));
  }
  return t;
}

void Draft::Make(const Change& change) {
  const size_t i = change.index;
  tally_ = After(change);
  if (const auto* saving = std::get_if<Saving>(&change.choice)) {
    savings_[i] = *saving;
    table_.SetRecomputation(footprint_.blocks[i].name, saving->mode);
    table_.SetOffloaded(footprint_.blocks[i].name, saving->offloaded);
  } else {
    decisions_[i] = Settled(i, std::get<Decision>(change.choice));
    table_.Set(footprint_.weights[i].name, decisions_[i]);
  }
}

}  // namespace shardwright
