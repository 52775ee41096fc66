#include "shardwright/passes/plan/baseline_plans.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "shardwright/base/status.h"

namespace shardwright {
namespace {

using Weights = std::vector<const Footprint::Weight*>;

// The model's width: the most common last axis of its weights.
int64_t HiddenSize(const Footprint& footprint) {
  std::map<int64_t, int> counts = {{1, 0}};
  for (const Footprint::Weight& weight : footprint.weights) {
    if (!weight.shape.empty()) ++counts[weight.shape.back()];
  }
  return std::ranges::max_element(counts, {},
                                  &decltype(counts)::value_type::second)
      ->first;
}

void SetResidency(DecisionTable& table, const Footprint::Weight& weight,
                  Residency residency) {
  table.Set(weight.name, {true, residency, Reduction::kEveryMicroStep});
}

// The table before any use is made of spare memory.
DecisionTable Plain(const Workbench& bench, int stage, bool recompute) {
  DecisionTable table = bench.Classic(stage, recompute);
  const int64_t hidden = HiddenSize(bench.footprint());
  table.transfers().reduce_bucket = hidden * hidden * SizeOf(DType::kF32);
  if (stage < 3 || bench.context().target.ranks == 1) return table;
  for (const Footprint::Weight& weight : bench.footprint().weights) {
    if (bench.strategy() == Strategy::kDeepCompile) {
      SetResidency(table, weight, Residency::kPhase);
    } else if (Elements(weight.shape) < 10 * hidden) {
      SetResidency(table, weight, Residency::kStep);
    }
  }
  table.transfers().gather_window =
      1 + (hidden * hidden * 9 / 10 * SizeOf(bench.context().compute));
  return table;
}

// Gives `residency` to as many of `weights`, from the first on, as fit within
// `limit`. The sizes may add up and the buffers still not pack; then fewer do.
absl::StatusOr<Trial> KeepWhileFitting(const Workbench& bench,
                                       const Trial& base,
                                       const Weights& weights,
                                       Residency residency, int64_t limit,
                                       int64_t arena_bytes) {
  for (int64_t spare = limit - base.arena_bytes;;) {
    DecisionTable table = base.decisions;
    int64_t kept = 0;
    for (const Footprint::Weight* weight : weights) {
      if (kept + weight->gathered_bytes > spare) break;
      kept += weight->gathered_bytes;
      SetResidency(table, *weight, residency);
    }
    if (kept == 0) return base;
    SW_ASSIGN_OR_RETURN(Trial trial, bench.Try(table));
    if (trial.arena_bytes <= arena_bytes) return trial;
    spare = kept - std::max(trial.arena_bytes - arena_bytes, 1 + (kept / 16));
  }
}

// A weight stays from forward to backward if at most 1e9 elements are gathered
// in between, which are those of the later weights, twice.
absl::StatusOr<Trial> KeepForReuse(const Workbench& bench, const Trial& base,
                                   int64_t arena_bytes) {
  Weights near;
  int64_t distance = 0;
  for (const Footprint::Weight& weight :
       bench.footprint().weights | std::views::reverse) {
    if (distance > 1'000'000'000) break;
    if (base.decisions.Get(weight.name).value_or(Decision()).residency ==
        Residency::kStep) {
      continue;
    }
    near.push_back(&weight);
    distance += 2 * Elements(weight.shape);
  }
  return KeepWhileFitting(bench, base, near, Residency::kMicroStep, arena_bytes,
                          arena_bytes);
}

// Prefetching has the first call on 90% of the budget. Selective gathering gets
// the rest, for the weights that take the longest per byte: the smallest.
absl::StatusOr<Trial> PrefetchAndSelect(const Workbench& bench,
                                        const Trial& base,
                                        int64_t arena_bytes) {
  const int64_t reserved = bench.context().target.reserved_bytes;
  const int64_t limit = ((arena_bytes + reserved) / 10 * 9) - reserved;
  DecisionTable table = base.decisions;
  table.transfers().arena_limit = limit;
  SW_ASSIGN_OR_RETURN(Trial prefetching, bench.Try(table));
  // Where the buffers pack worse than the margin allows for, it prefetches
  // less. With no room to prefetch in it is the base plan, which fits.
  for (int64_t cut = 0; prefetching.arena_bytes > arena_bytes;) {
    cut = (2 * cut) + prefetching.arena_bytes - arena_bytes;
    table.transfers().arena_limit = std::max<int64_t>(0, limit - cut);
    SW_ASSIGN_OR_RETURN(prefetching, bench.Try(table));
  }

  Weights weights;
  for (const Footprint::Weight& weight : bench.footprint().weights)
    weights.push_back(&weight);
  std::ranges::stable_sort(weights, {}, &Footprint::Weight::gathered_bytes);
  return KeepWhileFitting(bench, prefetching, weights, Residency::kStep, limit,
                          arena_bytes);
}

absl::StatusOr<std::vector<int>> Stages(const Workbench& bench,
                                        const Constraints& constraints) {
  if (constraints.gather_bucket || constraints.reduce_bucket) {
    return Invalid(
        "sharding.", constraints.gather_bucket ? "gather" : "reduce",
        "_bucket is set, and a baseline pipeline sizes its own buckets; "
        "set it to auto");
  }
  if (bench.strategy() == Strategy::kDeepCompile) {
    if (constraints.stage.value_or(3) == 3) return std::vector{3};
    return Invalid("sharding.stage is ", *constraints.stage,
                   ", and the deepcompile pipeline is stage 3");
  }
  if (constraints.stage) return std::vector{*constraints.stage};
  return std::vector{0, 1, 2, 3};
}

std::vector<bool> Recomputing(const Constraints& constraints) {
  if (constraints.recompute) return {*constraints.recompute};
  return {false, true};
}

}  // namespace

absl::StatusOr<std::vector<DecisionTable>> SmallestBaselineTables(
    const Workbench& bench, const Constraints& constraints) {
  SW_ASSIGN_OR_RETURN(const std::vector<int> stages,
                      Stages(bench, constraints));
  std::vector<DecisionTable> tables;
  for (const int stage : stages) {
    for (const bool recompute : Recomputing(constraints)) {
      tables.push_back(Plain(bench, stage, recompute));
    }
  }
  return tables;
}

absl::StatusOr<std::optional<Trial>> PlanBaseline(
    const Workbench& bench, const Constraints& constraints,
    int64_t arena_bytes) {
  SW_ASSIGN_OR_RETURN(const std::vector<int> stages,
                      Stages(bench, constraints));
  std::optional<Trial> best;
  for (const int stage : stages) {
    for (const bool recompute : Recomputing(constraints)) {
      SW_ASSIGN_OR_RETURN(Trial trial,
                          bench.Try(Plain(bench, stage, recompute)));
      if (trial.arena_bytes > arena_bytes) continue;
      if (stage == 3 && bench.context().target.ranks > 1) {
        SW_ASSIGN_OR_RETURN(trial,
                            bench.strategy() == Strategy::kEager
                                ? KeepForReuse(bench, trial, arena_bytes)
                                : PrefetchAndSelect(bench, trial, arena_bytes));
      }
      if (!best || trial.seconds < best->seconds) best = std::move(trial);
      break;
    }
  }
  return best;
}

}  // namespace shardwright
