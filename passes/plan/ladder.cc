#include "shardwright/passes/plan/ladder.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <map>
#include <ranges>
#include <tuple>

#include "shardwright/base/integer.h"

namespace shardwright {
namespace {

// Rungs are spaced by a constant ratio of memory. A model with fewer weights
// compiles faster, and so can afford more of them.
double RungCount(const Footprint& footprint) {
  return std::clamp(6000.0 / static_cast<double>(footprint.weights.size()),
                    20.0, 72.0);
}

// How far transfers may run from the computation, as a share of an average
// block.
constexpr double kOneTensor = 0;
constexpr double kPartOfBlock = 0.25;
constexpr double kBlock = 1;

// One micro-step in seconds, and the arena in bytes, as plain sums.
struct Tally {
  double forward = 0;
  double backward = 0;
  // On the link, in every micro-step.
  double forward_gathers = 0;
  double backward_gathers = 0;
  double reductions = 0;
  // On the link once a step: in the first forward and the last backward pass.
  double kept_gathers = 0;
  double deferred_reductions = 0;
  double update = 0;

  int64_t bytes = 0;
  int64_t uncertain_bytes = 0;  // Of those, what may be free at the peak.
};

struct Upgrade {
  std::function<void(Tally&)> count;
  std::function<void(DecisionTable&)> decide;
};

using Queue = std::deque<Upgrade>;

class Climber {
 public:
  Climber(const Workbench& bench, const Constraints& constraints)
      : bench_(bench),
        constraints_(constraints),
        context_(bench.context()),
        footprint_(bench.footprint()),
        stage_(context_.target.ranks == 1 ? 0 : constraints.stage.value_or(3)),
        steps_(static_cast<double>(context_.micro_steps)),
        interference_(context_.costs.Interference(1) *
                      context_.costs.link().rate) {}

  Ladder Run() {
    const bool recomputes = constraints_.recompute.value_or(true);
    DecisionTable table = bench_.Classic(stage_, recomputes);
    Tally tally = Start(recomputes);

    Ladder ladder;
    AddRung(ladder, table, tally, Floor());
    // A small model's recomputed copies can take more room than they free.
    if (!constraints_.recompute) {
      AddRung(ladder, bench_.Classic(stage_, false), Start(false), Floor());
    }
    ladder.floors = static_cast<int>(ladder.rungs.size());
    std::vector<Queue> queues = {KeepActivations(), KeepWeights(),
                                 DeferReductions()};
    Tally top = tally;
    for (const Queue& queue : queues) {
      for (const Upgrade& upgrade : queue) upgrade.count(top);
    }
    const double ratio = std::pow(
        static_cast<double>(top.bytes) / static_cast<double>(tally.bytes),
        1 / RungCount(footprint_));
    double threshold = static_cast<double>(tally.bytes) * ratio;
    if (Best(queues, tally) != nullptr && context_.target.ranks > 1) {
      AddOverlaps(ladder, table, tally, {kOneTensor, kPartOfBlock, kBlock});
    }
    while (Queue* queue = Best(queues, tally)) {
      queue->front().count(tally);
      queue->front().decide(table);
      queue->pop_front();
      const auto bytes = static_cast<double>(tally.bytes);
      if (bytes > threshold && tally.bytes < top.bytes) {
        AddOverlaps(ladder, table, tally, OverlapsWorthTrying(tally));
        threshold = bytes * ratio;
      }
    }
    const size_t below = ladder.rungs.size();
    AddOverlaps(ladder, table, tally, {kOneTensor, kPartOfBlock, kBlock});
    ladder.tops = static_cast<int>(ladder.rungs.size() - below);
    return ladder;
  }

 private:
  double OnLink(int64_t bytes) const {
    if (context_.target.ranks == 1) return 0;
    return static_cast<double>(bytes) / context_.costs.link().rate;
  }

  double LinkSeconds(const Tally& t) const {
    return (steps_ * (t.forward_gathers + t.backward_gathers + t.reductions)) +
           t.kept_gathers + t.deferred_reductions;
  }

  // Each pass takes as long as its computation or its transfers.
  double Estimate(const Tally& t) const {
    const double backward_link = t.backward_gathers + t.reductions;
    return std::max(t.forward, t.forward_gathers + t.kept_gathers) +
           ((steps_ - 1) * (std::max(t.forward, t.forward_gathers) +
                            std::max(t.backward, backward_link))) +
           std::max(t.backward, backward_link + t.deferred_reductions) +
           (interference_ * LinkSeconds(t));
  }

  void AddRung(Ladder& ladder, const DecisionTable& table, const Tally& t,
               const TransferPolicy& transfers) const {
    const double link = LinkSeconds(t);
    // Stage 0's reductions are all-reduces, so this only understates them.
    const double compute =
        (steps_ * (t.forward + t.backward)) + (interference_ * link);
    ladder.rungs.push_back({table, t.bytes - t.uncertain_bytes,
                            std::max(compute, link) + t.update});
    ladder.rungs.back().decisions.transfers() = transfers;
  }

  void AddOverlaps(Ladder& ladder, const DecisionTable& table, const Tally& t,
                   const std::vector<double>& shares) const {
    for (const double share : shares) {
      AddRung(ladder, table, t, Overlapped(share));
      if (context_.target.ranks == 1) break;
    }
  }

  // The busier the link, the less it gains from running ahead, and the more
  // from memory that is spent on sending less.
  std::vector<double> OverlapsWorthTrying(const Tally& t) const {
    const double load = LinkSeconds(t) / (steps_ * (t.forward + t.backward));
    if (load > 2) return {kOneTensor, kPartOfBlock};
    if (load > 0.8) return {kPartOfBlock, kBlock};
    return {kBlock};
  }

  Tally Start(bool recomputes) const {
    Tally t{.forward = footprint_.forward_seconds,
            .backward = footprint_.backward_seconds};
    const auto mode = static_cast<size_t>(recomputes ? Recomputation::kFull
                                                     : Recomputation::kNone);
    for (const Footprint::Block& block : footprint_.blocks) {
      t.backward += block.recompute_seconds[mode];
      t.bytes += block.kept_bytes[mode];
    }
    const int parts = stage_ == 0 ? 1 : context_.target.ranks;
    const int64_t slots = std::ssize(context_.optimizer->Slots());
    for (const Footprint::Weight& weight : footprint_.weights) {
      const int64_t master =
          CeilDiv(Elements(weight.shape), parts) * SizeOf(DType::kF32);
      t.bytes += master;
      if (weight.gradient_bytes > 0) {
        t.bytes += slots * master;
        t.update += context_.costs.MemorySeconds(((2 * slots) + 4) * master);
        AddBytes(t, weight.gradient_bytes / context_.target.ranks, steps_ > 1);
        t.reductions += OnLink(weight.gradient_bytes);
        if (stage_ <= 1) Defer(weight, t);
      }
      if (context_.compute != DType::kF32) {
        AddBytes(t, master / 2, weight.forward_gathers > 0);
      }
      if (stage_ == 0) continue;
      t.forward_gathers +=
          weight.forward_gathers * OnLink(weight.gathered_bytes);
      t.backward_gathers +=
          weight.backward_gathers * OnLink(weight.gathered_bytes);
      if (stage_ <= 2 && weight.forward_gathers > 0) Keep(weight, t);
    }
    return t;
  }

  // `certain` says that they are in use when the forward pass ends.
  static void AddBytes(Tally& t, int64_t bytes, bool certain) {
    t.bytes += bytes;
    if (!certain) t.uncertain_bytes += bytes;
  }

  void Keep(const Footprint::Weight& weight, Tally& t) const {
    const double seconds = OnLink(weight.gathered_bytes);
    t.forward_gathers -= weight.forward_gathers * seconds;
    t.backward_gathers -= weight.backward_gathers * seconds;
    t.kept_gathers += seconds;
    AddBytes(t, weight.gathered_bytes, weight.read_in_backward);
  }

  void Defer(const Footprint::Weight& weight, Tally& t) const {
    t.reductions -= OnLink(weight.gradient_bytes);
    t.deferred_reductions += OnLink(weight.gradient_bytes);
    AddBytes(
        t,
        weight.gradient_bytes - (weight.gradient_bytes / context_.target.ranks),
        steps_ > 1);
  }

  // Whole blocks stop being recomputed before cheap ops do.
  Queue KeepActivations() const {
    Queue queue;
    if (constraints_.recompute) return queue;
    for (const Recomputation mode :
         {Recomputation::kCheap, Recomputation::kNone}) {
      const auto to = static_cast<size_t>(mode);
      for (const Footprint::Block& block :
           footprint_.blocks | std::views::reverse) {
        queue.push_back({[&block, to](Tally& t) {
                           t.backward += block.recompute_seconds[to] -
                                         block.recompute_seconds[to + 1];
                           t.bytes +=
                               block.kept_bytes[to] - block.kept_bytes[to + 1];
                         },
                         [&block, mode](DecisionTable& table) {
                           table.SetRecomputation(block.name, mode);
                         }});
      }
    }
    return queue;
  }

  // The weights that `worth` is positive for, the worthiest first. Equals go
  // smallest first and take turns among the blocks, so that what still travels
  // is spread evenly over the step.
  template <typename Worth>
  std::vector<const Footprint::Weight*> Ranked(const Worth& worth) const {
    std::vector<std::tuple<int, int64_t, int, const Footprint::Weight*>> keys;
    std::map<std::string, int> turns;
    for (const Footprint::Weight& weight : footprint_.weights) {
      if (constraints_.stage || stage_ == 0 || worth(weight) == 0) continue;
      keys.emplace_back(-worth(weight), weight.gathered_bytes,
                        turns[weight.block]++, &weight);
    }
    std::ranges::sort(keys);
    std::vector<const Footprint::Weight*> ranked;
    ranked.reserve(keys.size());
    for (const auto& key : keys) ranked.push_back(std::get<3>(key));
    return ranked;
  }

  static void Amend(DecisionTable& table, const Footprint::Weight& weight,
                    const std::function<void(Decision&)>& change) {
    Decision decision = table.Get(weight.name).value_or(Decision());
    change(decision);
    table.Set(weight.name, decision);
  }

  Queue KeepWeights() const {
    Queue queue;
    for (const Footprint::Weight* weight :
         Ranked([](const Footprint::Weight& w) {
           return w.forward_gathers + w.backward_gathers;
         })) {
      queue.push_back({[this, weight](Tally& t) { Keep(*weight, t); },
                       [weight](DecisionTable& table) {
                         Amend(table, *weight, [](Decision& d) {
                           d.residency = Residency::kStep;
                         });
                       }});
    }
    return queue;
  }

  Queue DeferReductions() const {
    Queue queue;
    for (const Footprint::Weight* weight :
         Ranked([](const Footprint::Weight& w) {
           return w.gradient_bytes > 0 ? 1 : 0;
         })) {
      queue.push_back({[this, weight](Tally& t) { Defer(*weight, t); },
                       [weight](DecisionTable& table) {
                         Amend(table, *weight, [](Decision& d) {
                           d.reduction = Reduction::kOnce;
                         });
                       }});
    }
    return queue;
  }

  // The queue whose next upgrade saves the most time per byte; null at the top.
  Queue* Best(std::vector<Queue>& queues, const Tally& tally) const {
    Queue* best = nullptr;
    double best_worth = 0;
    for (Queue& queue : queues) {
      if (queue.empty()) continue;
      Tally after = tally;
      queue.front().count(after);
      // What is free goes first, so that it holds up nothing behind it.
      if (after.bytes <= tally.bytes) return &queue;
      const double worth = (Estimate(tally) - Estimate(after)) /
                           static_cast<double>(after.bytes - tally.bytes);
      if (best == nullptr || worth > best_worth) {
        best = &queue;
        best_worth = worth;
      }
    }
    return best;
  }

  TransferPolicy Floor() const {
    return {constraints_.gather_bucket.value_or(0),
            constraints_.reduce_bucket.value_or(0)};
  }

  // A bucket spends at most a ninth of its time on latency. In a small model it
  // is smaller, where the latencies of all buckets equal the time of the one
  // that cannot overlap anything.
  int64_t AutoBucket(int64_t total_bytes) const {
    const Link& link = context_.costs.link();
    const double break_even = link.latency * link.rate;
    return static_cast<int64_t>(
        std::min(8 * break_even,
                 std::sqrt(break_even * static_cast<double>(total_bytes))));
  }

  TransferPolicy Overlapped(double share) const {
    int64_t gathered = 0;
    int64_t reduced = 0;
    for (const Footprint::Weight& weight : footprint_.weights) {
      gathered += weight.gathered_bytes;
      reduced += weight.gradient_bytes;
    }
    TransferPolicy policy = Floor();
    if (share > kOneTensor) {
      policy = {constraints_.gather_bucket.value_or(AutoBucket(gathered)),
                constraints_.reduce_bucket.value_or(AutoBucket(reduced))};
    }
    const double part = share / static_cast<double>(std::max<size_t>(
                                    footprint_.blocks.size(), 1));
    policy.gather_window =
        1 + static_cast<int64_t>(part * static_cast<double>(gathered));
    policy.reduce_window =
        1 + static_cast<int64_t>(part * static_cast<double>(reduced));
    return policy;
  }

  const Workbench& bench_;
  const Constraints& constraints_;
  const PassContext& context_;
  const Footprint& footprint_;
  int stage_;  // Where the path starts.
  double steps_;
  double interference_;  // Seconds of compute lost per second on the link.
};

}  // namespace

Ladder BuildLadder(const Workbench& bench, const Constraints& constraints) {
  return Climber(bench, constraints).Run();
}

}  // namespace shardwright
