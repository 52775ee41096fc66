#include "shardwright/planner/upgrades.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>
#include <optional>
#include <ranges>
#include <string>
#include <tuple>

namespace shardwright {
namespace {

// The weights that `worth` is positive for, the worthiest first. Equals go
// smallest first and take turns among the blocks, so that what still travels is
// spread evenly over the step.
std::deque<size_t> Ranked(const Footprint& footprint,
                          int (*worth)(const Footprint::Weight&)) {
  std::vector<std::tuple<int, int64_t, int, size_t>> keys;
  std::map<std::string, int> turns;
  for (size_t i = 0; i < footprint.weights.size(); ++i) {
    const Footprint::Weight& weight = footprint.weights[i];
    if (worth(weight) == 0) continue;
    keys.emplace_back(-worth(weight), weight.gathered_bytes,
                      turns[weight.block]++, i);
  }
  std::ranges::sort(keys);
  std::deque<size_t> ranked;
  for (const auto& key : keys) ranked.push_back(std::get<3>(key));
  return ranked;
}

int Reads(const Footprint::Weight& weight) { return weight.reads(); }
int Trains(const Footprint::Weight& weight) {
  return weight.gradient_bytes > 0 ? 1 : 0;
}
int Any(const Footprint::Weight& /*weight*/) { return 1; }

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

Upgrades::Upgrades(const Workbench& bench, const Constraints& constraints,
                   Draft& draft)
    : footprint_(bench.footprint()),
      constraints_(constraints),
      draft_(draft),
      host_bytes_(constraints.backing.host_bytes),
      spread_blocks_(Spread(footprint_.blocks.size())) {
  if (constraints.stage || bench.context().target.ranks == 1) return;
  queues_.push_back({Ranked(footprint_, Reads),
                     [](Decision& d) { d.residency = Residency::kStep; }});
  if (constraints.reduced_once) return;
  // A shard that exists only between the last reduction and the update is not
  // worth sending away.
  queues_.push_back({Ranked(footprint_, Trains), [&constraints](Decision& d) {
                       d.reduction = Reduction::kOnce;
                       d.placement.gradient =
                           constraints.gradients.value_or(Tier::kDevice);
                     }});
}

bool Upgrades::HasRoomFor(const Change& change) const {
  const TierBytes& before = draft_.tally().bytes;
  const TierBytes after = draft_.After(change).bytes;
  // Each tensor on disk is padded.
  const int64_t disk_bytes =
      constraints_.backing.disk_bytes -
      (8 * kDiskAlignment * std::ssize(footprint_.weights));
  return after.host <= std::max(before.host, host_bytes_) &&
         after.disk <= std::max(before.disk, disk_bytes);
}

Change Upgrades::Placing(size_t weight, Field field, Tier tier) const {
  Decision decision = draft_.decision(weight);
  decision.placement.*field = tier;
  return {weight, decision};
}

bool Upgrades::OffloadAll(int64_t host_bytes) {
  host_bytes_ = host_bytes;
  const int64_t before = draft_.tally().bytes.device;
  // With a disk behind it, the host is for what travels most. With none, it is
  // for what travels least, as the rest then stays on the device.
  const bool is_short =
      host_bytes != kNoLimit && constraints_.backing.disk_bytes == 0;
  if (is_short && !constraints_.optimizer) OffloadKind(&Placement::optimizer);
  for (const size_t block : spread_blocks_) {
    const Change change{block, Saving{draft_.saving(block).mode, true}};
    if (!constraints_.activations && host_bytes > 0 && HasRoomFor(change)) {
      draft_.Make(change);
    }
  }
  if (!constraints_.gradients) OffloadKind(&Placement::gradient);
  if (!constraints_.parameters) OffloadKind(&Placement::weight);
  if (!is_short && !constraints_.optimizer) OffloadKind(&Placement::optimizer);
  return draft_.tally().bytes.device < before;
}

// They return in the reverse order, so those on disk come back first.
void Upgrades::OffloadKind(Field field) {
  const std::deque<size_t> ranked =
      Ranked(footprint_, field == &Placement::weight ? Reads : Any);
  Queue back{
      .change = [field](Decision& d) { d.placement.*field = Tier::kDevice; }};
  for (const size_t weight : ranked | std::views::reverse) {
    for (const Tier tier : {Tier::kHost, Tier::kDisk}) {
      // A gradient goes no farther than the state that it updates.
      if (field == &Placement::gradient &&
          tier > constraints_.optimizer.value_or(tier)) {
        break;
      }
      const Change change = Placing(weight, field, tier);
      if (draft_.After(change).bytes[tier] == draft_.tally().bytes[tier] ||
          !HasRoomFor(change)) {
        continue;
      }
      draft_.Make(change);
      back.weights.push_front(weight);
      if (tier == Tier::kDisk) on_disk_.emplace_back(weight, field);
      break;
    }
  }
  // A tensor larger than a block is more than a window can hide, and most of
  // its memory is needed to stage it anyway.
  if (field != &Placement::optimizer) {
    const int64_t block = footprint_.Total(&Footprint::Weight::gathered_bytes) /
                          footprint_.block_count();
    std::ranges::stable_partition(back.weights, [&](size_t weight) {
      return footprint_.weights[weight].gathered_bytes > block;
    });
  }
  queues_.push_back(std::move(back));
}

void Upgrades::FillHost() {
  for (; !on_disk_.empty(); on_disk_.pop_front()) {
    const auto [weight, field] = on_disk_.front();
    if (draft_.decision(weight).placement.*field != Tier::kDisk) continue;
    const Change change = Placing(weight, field, Tier::kHost);
    if (!HasRoomFor(change)) return;
    draft_.Make(change);
  }
}

void Upgrades::AddWeightChanges(std::vector<Change>& changes) {
  for (Queue& queue : queues_) {
    for (; !queue.weights.empty(); queue.weights.pop_front()) {
      const size_t weight = queue.weights.front();
      Decision decision = draft_.decision(weight);
      queue.change(decision);
      if (decision == draft_.decision(weight)) continue;  // It has been made.
      changes.push_back({weight, decision});
      break;
    }
  }
}

void Upgrades::AddBlockChanges(std::vector<Change>& changes) const {
  const bool may_keep = !constraints_.recompute;
  // On the device, whole blocks stop being recomputed before cheap ops do, and
  // the last goes first.
  std::optional<size_t> dearest;
  for (size_t block = 0; may_keep && block < spread_blocks_.size(); ++block) {
    const Saving saving = draft_.saving(block);
    if (!saving.offloaded && saving.mode != Recomputation::kNone &&
        (!dearest || saving.mode >= draft_.saving(*dearest).mode)) {
      dearest = block;
    }
  }
  if (dearest) {
    changes.push_back({*dearest, Saving{Less(draft_.saving(*dearest).mode)}});
  }

  // Offloading more in place of recomputing it costs the device nothing, and
  // pays until the link is full.
  const double now = draft_.tallier().Estimate(draft_.tally());
  for (const Recomputation mode :
       {Recomputation::kFull, Recomputation::kCheap, Recomputation::kNone}) {
    auto blocks = spread_blocks_ | std::views::filter([&](size_t block) {
                    const Saving saving = draft_.saving(block);
                    return saving.offloaded && saving.mode == mode;
                  });
    if (blocks.empty()) continue;
    if (!constraints_.activations) {
      changes.push_back({blocks.back(), Saving{mode}});
    }
    if (!may_keep || mode == Recomputation::kNone) continue;
    for (const size_t block : blocks) {
      const Change more{block, Saving{Less(mode), true}};
      if (draft_.tallier().Estimate(draft_.After(more)) <= now &&
          HasRoomFor(more)) {
        changes.push_back(more);
        break;
      }
    }
  }
}

bool Upgrades::Step() {
  std::vector<Change> changes;
  AddBlockChanges(changes);
  AddWeightChanges(changes);
  const Tallier& tallier = draft_.tallier();
  const Change* best = nullptr;
  double best_worth = 0;
  for (const Change& change : changes) {
    const Tally after = draft_.After(change);
    const int64_t cost = after.bytes.device - draft_.tally().bytes.device;
    // What is free goes first, so that it holds up nothing behind it.
    if (cost <= 0) {
      best = &change;
      break;
    }
    const double worth =
        (tallier.Estimate(draft_.tally()) - tallier.Estimate(after)) /
        static_cast<double>(cost);
    if (best == nullptr || worth > best_worth) {
      best = &change;
      best_worth = worth;
    }
  }
  if (best == nullptr) return false;
  draft_.Make(*best);
  FillHost();
  return true;
}

}  // namespace shardwright
