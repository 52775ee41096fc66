#include "shardwright/planner/upgrades.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>
#include <numeric>
#include <optional>
#include <ranges>
#include <string>
#include <tuple>

namespace shardwright {
namespace {

// The weights that `priority` is positive for, the highest first. Equals go
// smallest first and take turns among the blocks, so that what still travels is
// spread evenly over the step.
std::deque<size_t> Ranked(const ModelProfile& profile,
                          int (*priority)(const ModelProfile::Weight&)) {
  std::vector<std::tuple<int, int64_t, int, size_t>> keys;
  std::map<std::string, int> turns;
  for (size_t i = 0; i < profile.weights.size(); ++i) {
    const ModelProfile::Weight& weight = profile.weights[i];
    if (priority(weight) == 0) continue;
    keys.emplace_back(-priority(weight), weight.gathered_bytes,
                      turns[weight.block]++, i);
  }
  std::ranges::sort(keys);
  std::deque<size_t> ranked;
  for (const auto& key : keys) ranked.push_back(std::get<3>(key));
  return ranked;
}

// The share of an estimate that adding and removing terms may leave behind.
constexpr double kRoundingError = 1e-12;

int Reads(const ModelProfile::Weight& weight) { return weight.reads(); }
int Trains(const ModelProfile::Weight& weight) {
  return weight.gradient_bytes > 0 ? 1 : 0;
}
int Any(const ModelProfile::Weight& /*weight*/) { return 1; }

// Each multiple of the golden ratio falls into one of the widest gaps that the
// earlier ones left.
std::vector<size_t> Spread(size_t count) {
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [](size_t i) {
    return std::fmod(static_cast<double>(i) * std::numbers::phi, 1);
  });
  return order;
}

Recomputation Less(Recomputation mode) {
  return mode == Recomputation::kFull ? Recomputation::kCheap
                                      : Recomputation::kNone;
}

}  // namespace

GreedyUpgrades::GreedyUpgrades(const PlanEvaluator& evaluator,
                               const Constraints& constraints,
                               WorkingPlan& plan)
    : profile_(evaluator.profile()),
      constraints_(constraints),
      plan_(plan),
      micro_steps_(evaluator.context().micro_steps),
      host_bytes_(constraints.capacity.host_bytes),
      spread_blocks_(Spread(profile_.blocks.size())) {
  std::map<std::pair<std::array<int64_t, 3>, std::array<double, 3>>, size_t>
      kinds;
  for (const ModelProfile::Block& block : profile_.blocks) {
    block_kinds_.push_back(
        kinds
            .try_emplace({block.kept_bytes, block.recompute_seconds},
                         kinds.size())
            .first->second);
  }
  spread_places_.resize(spread_blocks_.size());
  for (size_t place = 0; place < spread_blocks_.size(); ++place) {
    spread_places_[spread_blocks_[place]] = place;
  }
  for (const size_t block : spread_blocks_)
    block_classes_[ClassOf(block)].insert(OrderOf(block));

  if (constraints.stage) return;
  const auto sharded = [&](std::deque<size_t> weights) {
    std::erase_if(weights, [&](size_t i) { return !plan.decision(i).sharded; });
    return weights;
  };
  queues_.push_back({sharded(Ranked(profile_, Reads)),
                     [](Decision& d) { d.residency = Residency::kStep; }});
  if (constraints.reduced_once) return;
  // A shard that exists only between the last reduction and the update is not
  // worth sending away.
  queues_.push_back(
      {sharded(Ranked(profile_, Trains)), [&constraints](Decision& d) {
         d.reduction = Reduction::kOnce;
         d.placement.gradient = constraints.gradients.value_or(Tier::kDevice);
       }});
  // With one micro-step, deferring only lets reductions lag further behind the
  // computation. The estimate sees neither the gain nor the memory that it
  // takes.
  queues_.back().goes_last = micro_steps_ == 1;
}

GreedyUpgrades::BlockClass GreedyUpgrades::ClassOf(size_t block) const {
  const auto [mode, offloaded] = plan_.policy(block);
  return {offloaded, mode, offloaded ? block_kinds_[block] : 0};
}

size_t GreedyUpgrades::OrderOf(size_t block) const {
  return plan_.policy(block).offloaded ? spread_places_[block] : block;
}

void GreedyUpgrades::Make(const PlanChange& change) {
  if (std::holds_alternative<Decision>(change.choice))
    return plan_.Make(change);
  const auto before = block_classes_.find(ClassOf(change.index));
  before->second.erase(OrderOf(change.index));
  if (before->second.empty()) block_classes_.erase(before);
  plan_.Make(change);
  block_classes_[ClassOf(change.index)].insert(OrderOf(change.index));
}

bool GreedyUpgrades::HasRoomFor(const PlanChange& change) const {
  const TierBytes& before = plan_.estimate().bytes;
  const TierBytes after = plan_.After(change).bytes;
  // Each tensor on disk is padded.
  const int64_t disk_bytes =
      constraints_.capacity.disk_bytes -
      (8 * kDiskAlignment * std::ssize(profile_.weights));
  return after.host <= std::max(before.host, host_bytes_) &&
         after.disk <= std::max(before.disk, disk_bytes);
}

PlanChange GreedyUpgrades::MoveToTier(size_t weight, TierField field,
                                      Tier tier) const {
  Decision decision = plan_.decision(weight);
  decision.placement.*field = tier;
  return {weight, decision};
}

bool GreedyUpgrades::OffloadAll(int64_t host_bytes) {
  host_bytes_ = host_bytes;
  const int64_t before = plan_.estimate().bytes.device;
  // With a disk behind it, the host is for what travels most. With none, it is
  // for what travels least, as the rest then stays on the device.
  const bool is_short =
      host_bytes != kNoLimit && constraints_.capacity.disk_bytes == 0;
  if (is_short && !constraints_.optimizer) OffloadEach(&Placement::optimizer);
  for (const size_t block : spread_blocks_) {
    const PlanChange change{block,
                            ActivationPolicy{plan_.policy(block).mode, true}};
    if (!constraints_.activations && host_bytes > 0 && HasRoomFor(change)) {
      Make(change);
    }
  }
  if (!constraints_.gradients) OffloadEach(&Placement::gradient);
  if (!constraints_.parameters) OffloadEach(&Placement::weight);
  if (!is_short && !constraints_.optimizer) OffloadEach(&Placement::optimizer);
  return plan_.estimate().bytes.device < before;
}

// They return in the reverse order, so those on disk come back first.
void GreedyUpgrades::OffloadEach(TierField field) {
  const std::deque<size_t> ranked =
      Ranked(profile_, field == &Placement::weight ? Reads : Any);
  Queue back{
      .change = [field](Decision& d) { d.placement.*field = Tier::kDevice; }};
  for (const size_t weight : ranked | std::views::reverse) {
    for (const Tier tier : {Tier::kHost, Tier::kDisk}) {
      // A gradient goes no farther than the state that it updates.
      if (field == &Placement::gradient &&
          tier > constraints_.optimizer.value_or(tier)) {
        break;
      }
      const PlanChange change = MoveToTier(weight, field, tier);
      if (plan_.After(change).bytes[tier] == plan_.estimate().bytes[tier] ||
          !HasRoomFor(change)) {
        continue;
      }
      Make(change);
      back.weights.push_front(weight);
      if (tier == Tier::kDisk) on_disk_.emplace_back(weight, field);
      break;
    }
  }
  // A tensor larger than a block is more than a window can hide, and most of
  // its memory is needed to stage it anyway.
  if (field != &Placement::optimizer) {
    const int64_t block =
        profile_.Total(&ModelProfile::Weight::gathered_bytes) /
        profile_.block_count();
    std::ranges::stable_partition(back.weights, [&](size_t weight) {
      return profile_.weights[weight].gathered_bytes > block;
    });
  }
  queues_.push_back(std::move(back));
}

void GreedyUpgrades::FillHost() {
  for (; !on_disk_.empty(); on_disk_.pop_front()) {
    const auto [weight, field] = on_disk_.front();
    if (plan_.decision(weight).placement.*field != Tier::kDisk) continue;
    const PlanChange change = MoveToTier(weight, field, Tier::kHost);
    if (!HasRoomFor(change)) return;
    Make(change);
  }
}

double GreedyUpgrades::GainPerByte(const PlanChange& change) const {
  const PlanEstimate after = plan_.After(change);
  const double now = SecondsOf(plan_.estimate());
  const double gain = now - SecondsOf(after);
  // A change that takes no memory counts as taking a byte, so it goes first if
  // it saves any time.
  const int64_t cost =
      std::max<int64_t>(after.bytes.device - plan_.estimate().bytes.device, 1);
  return std::abs(gain) < kRoundingError * now
             ? 0
             : gain / static_cast<double>(cost);
}

void GreedyUpgrades::AddWeightChanges(std::vector<RatedChange>& rated) {
  for (Queue& queue : queues_) {
    const auto changed = [&](size_t weight) {
      Decision decision = plan_.decision(weight);
      queue.change(decision);
      return decision;
    };
    std::deque<size_t>& weights = queue.weights;
    while (!weights.empty() &&
           changed(weights.front()) == plan_.decision(weights.front()))
      weights.pop_front();
    if (weights.empty()) continue;
    // An odd weight at the front, such as a norm's, must not hold up the rest.
    // So it is worth at least as much as a typical one behind it.
    const PlanChange next{weights.front(), changed(weights.front())};
    const size_t typical = weights[weights.size() / 2];
    rated.push_back(
        {next, queue.goes_last
                   ? std::numeric_limits<double>::lowest()
                   : std::max(GainPerByte(next),
                              GainPerByte({typical, changed(typical)}))});
  }
}

std::vector<PlanChange> GreedyUpgrades::BlockChanges() const {
  std::vector<PlanChange> changes;
  const bool may_keep = !constraints_.recompute;
  // On the device, whole blocks stop being recomputed before cheap ops do, and
  // the last goes first.
  for (const Recomputation mode :
       {Recomputation::kFull, Recomputation::kCheap}) {
    const auto blocks = block_classes_.find({false, mode, 0});
    if (!may_keep || blocks == block_classes_.end()) continue;
    changes.push_back({*blocks->second.rbegin(), ActivationPolicy{Less(mode)}});
    break;
  }
  const double now = SecondsOf(plan_.estimate());
  for (const auto& [key, places] : block_classes_) {
    const auto [offloaded, mode, kind] = key;
    if (!offloaded) continue;
    if (!constraints_.activations)
      changes.push_back(
          {spread_blocks_[*places.rbegin()], ActivationPolicy{mode}});
    if (!may_keep || mode == Recomputation::kNone) continue;
    // Offloading more in place of recomputing it costs the device nothing, and
    // pays until the link is full.
    const PlanChange more{spread_blocks_[*places.begin()],
                          ActivationPolicy{Less(mode), true}};
    if (SecondsOf(plan_.After(more)) <= now && HasRoomFor(more))
      changes.push_back(more);
  }
  return changes;
}

bool GreedyUpgrades::Step() {
  std::vector<RatedChange> rated;
  for (const PlanChange& change : BlockChanges()) {
    // A block that saves nothing should not be reported as recomputed or
    // offloaded.
    const bool is_free =
        plan_.After(change).bytes.device <= plan_.estimate().bytes.device;
    rated.push_back({change, is_free ? std::numeric_limits<double>::max()
                                     : GainPerByte(change)});
  }
  AddWeightChanges(rated);
  if (rated.empty()) return false;
  Make(
      std::ranges::max_element(rated, {}, &RatedChange::gain_per_byte)->change);
  FillHost();
  return true;
}

}  // namespace shardwright
