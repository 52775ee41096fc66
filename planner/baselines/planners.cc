#include "shardwright/planner/baselines/planners.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <ranges>
#include <utility>

#include "shardwright/base/status.h"

namespace shardwright {
namespace {

struct Baseline {
  BaselineKind kind;
  const PlanEvaluator& evaluator;
};

using Weights = std::vector<const ModelProfile::Weight*>;

// The model's width: the most common last axis of its weights.
int64_t HiddenSize(const ModelProfile& profile) {
  std::map<int64_t, int> counts = {{1, 0}};
  for (const ModelProfile::Weight& weight : profile.weights) {
    if (!weight.shape.empty()) ++counts[weight.shape.back()];
  }
  return std::ranges::max_element(counts, {},
                                  &decltype(counts)::value_type::second)
      ->first;
}

void SetResidency(DecisionTable& table, const ModelProfile::Weight& weight,
                  Residency residency) {
  Decision decision = table.Get(weight.name).value_or(Decision());
  decision.residency = residency;
  table.Set(weight.name, decision);
}

// The table before any use is made of spare memory.
DecisionTable Plain(const Baseline& baseline, int stage, bool recompute) {
  DecisionTable table = baseline.evaluator.StageTable(stage, recompute);
  const int64_t hidden = HiddenSize(baseline.evaluator.profile());
  table.transfers().reduce_bucket = hidden * hidden * SizeOf(DType::kF32);
  if (stage < 3 || baseline.evaluator.context().target.ranks == 1) return table;
  for (const ModelProfile::Weight& weight :
       baseline.evaluator.profile().weights) {
    if (baseline.kind == BaselineKind::kDeepCompile) {
      SetResidency(table, weight, Residency::kPhase);
    } else if (Elements(weight.shape) < 10 * hidden) {
      SetResidency(table, weight, Residency::kStep);
    }
  }
  table.transfers().gather_window =
      1 +
      (hidden * hidden * 9 / 10 * SizeOf(baseline.evaluator.context().compute));
  return table;
}

// Gives `residency` to as many of `weights`, from the first on, as fit within
// `limit`. The sizes may add up and the buffers still not pack; then fewer do.
absl::StatusOr<EvaluatedPlan> KeepWhileFitting(
    const Baseline& baseline, const EvaluatedPlan& base, const Weights& weights,
    Residency residency, int64_t limit, int64_t arena_bytes) {
  for (int64_t spare = limit - base.bytes.device;;) {
    DecisionTable table = base.decisions;
    int64_t kept = 0;
    for (const ModelProfile::Weight* weight : weights) {
      if (kept + weight->gathered_bytes > spare) break;
      kept += weight->gathered_bytes;
      SetResidency(table, *weight, residency);
    }
    if (kept == 0) return base;
    SW_ASSIGN_OR_RETURN(EvaluatedPlan plan, baseline.evaluator.Evaluate(table));
    if (plan.bytes.device <= arena_bytes) return plan;
    spare = kept - std::max(plan.bytes.device - arena_bytes, 1 + (kept / 16));
  }
}

// A weight stays from forward to backward if at most 1e9 elements are gathered
// in between, which are those of the later weights, twice.
absl::StatusOr<EvaluatedPlan> KeepForReuse(const Baseline& baseline,
                                           const EvaluatedPlan& base,
                                           int64_t arena_bytes) {
  Weights near;
  int64_t distance = 0;
  for (const ModelProfile::Weight& weight :
       baseline.evaluator.profile().weights | std::views::reverse) {
    if (distance > 1'000'000'000) break;
    if (base.decisions.Get(weight.name).value_or(Decision()).residency ==
        Residency::kStep) {
      continue;
    }
    near.push_back(&weight);
    distance += 2 * Elements(weight.shape);
  }
  return KeepWhileFitting(baseline, base, near, Residency::kMicroStep,
                          arena_bytes, arena_bytes);
}

// Prefetching has the first call on 90% of the budget. Selective gathering gets
// the rest, for the weights that take the longest per byte: the smallest.
absl::StatusOr<EvaluatedPlan> PrefetchAndSelect(const Baseline& baseline,
                                                const EvaluatedPlan& base,
                                                int64_t arena_bytes) {
  const int64_t reserved = baseline.evaluator.context().target.reserved_bytes;
  const int64_t limit = ((arena_bytes + reserved) / 10 * 9) - reserved;
  DecisionTable table = base.decisions;
  // The pass that prefetches comes before any state is placed on the host.
  const int64_t with_offloaded = limit + base.state_bytes.host;
  table.transfers().arena_limit = with_offloaded;
  SW_ASSIGN_OR_RETURN(EvaluatedPlan prefetching,
                      baseline.evaluator.Evaluate(table));
  // Where the buffers pack worse than the margin allows for, it prefetches
  // less. With no room to prefetch in it is the base plan, which fits.
  for (int64_t cut = 0; prefetching.bytes.device > arena_bytes;) {
    cut = (2 * cut) + prefetching.bytes.device - arena_bytes;
    table.transfers().arena_limit = std::max<int64_t>(0, with_offloaded - cut);
    SW_ASSIGN_OR_RETURN(prefetching, baseline.evaluator.Evaluate(table));
  }

  Weights weights;
  for (const ModelProfile::Weight& weight :
       baseline.evaluator.profile().weights)
    weights.push_back(&weight);
  std::ranges::stable_sort(weights, {}, &ModelProfile::Weight::gathered_bytes);
  return KeepWhileFitting(baseline, prefetching, weights, Residency::kStep,
                          limit, arena_bytes);
}

absl::StatusOr<std::vector<int>> Stages(const Baseline& baseline,
                                        const Constraints& constraints) {
  if (constraints.gather_bucket || constraints.reduce_bucket) {
    return Invalid(
        "sharding.", constraints.gather_bucket ? "gather" : "reduce",
        "_bucket is set, and a baseline pipeline sizes its own buckets; "
        "set it to auto");
  }
  if (baseline.kind == BaselineKind::kDeepCompile) {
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

// One way of using the baseline's offloads, as pins on all three.
using Offloads = std::vector<Constraints>;

Constraints Pinned(Constraints constraints, Tier optimizer, Tier parameters,
                   Tier activations) {
  constraints.optimizer = constraints.optimizer.value_or(optimizer);
  constraints.parameters = constraints.parameters.value_or(parameters);
  constraints.activations = constraints.activations.value_or(activations);
  return constraints;
}

int CountOffloads(const Constraints& c) {
  const std::array tiers = {c.optimizer, c.parameters, c.activations,
                            c.gradients};
  return static_cast<int>(std::ranges::count(tiers, Tier::kHost) +
                          std::ranges::count(tiers, Tier::kDisk));
}

bool SameTiers(const Constraints& a, const Constraints& b) {
  return a.optimizer == b.optimizer && a.parameters == b.parameters &&
         a.activations == b.activations;
}

// From the least offloading to the most. ZeRO-Infinity adds one offload to
// another, and DeepCompile has one at a time.
absl::StatusOr<Offloads> OffloadsOf(const Baseline& baseline,
                                    const Constraints& constraints) {
  using enum Tier;
  Offloads all;
  const auto add = [&](Tier optimizer, Tier parameters, Tier activations) {
    const Constraints c =
        Pinned(constraints, optimizer, parameters, activations);
    if (std::ranges::none_of(all, std::bind_front(SameTiers, c)) &&
        (baseline.kind == BaselineKind::kEager || CountOffloads(c) <= 1)) {
      all.push_back(c);
    }
  };
  add(kDevice, kDevice, kDevice);
  if (baseline.kind == BaselineKind::kEager) {
    for (const Tier tier : {kHost, kDisk}) {
      if (tier == kDisk && constraints.capacity.disk_bytes == 0) break;
      add(tier, kDevice, kDevice);
      add(tier, tier, kDevice);
      add(tier, tier, kHost);
    }
    return all;
  }
  if (all.empty() || constraints.optimizer == kDisk ||
      constraints.parameters == kDisk || constraints.update == kHost ||
      constraints.gradients > kDevice) {
    return Invalid(
        "the deepcompile pipeline has one offload at a time, to the host, and "
        "updates on the device; change the offload keys, or compile.pipeline");
  }
  add(kHost, kDevice, kDevice);
  add(kDevice, kHost, kDevice);
  add(kDevice, kDevice, kHost);
  return all;
}

bool Swaps(const Baseline& baseline, const Constraints& offloads) {
  return baseline.kind == BaselineKind::kDeepCompile &&
         offloads.optimizer == Tier::kHost;
}

// Offloads all of each kind that is pinned, except for state that is swapped.
// Copies may run a block ahead or behind.
DecisionTable Offloading(const Baseline& baseline, DecisionTable table,
                         const Constraints& offloads) {
  if (CountOffloads(offloads) == 0 || Swaps(baseline, offloads)) return table;
  const Tier state = offloads.optimizer.value_or(Tier::kDevice);
  const Placement placement{
      offloads.parameters.value_or(Tier::kDevice), state,
      offloads.gradients.value_or(state),
      state == Tier::kDevice ? state : offloads.update.value_or(Tier::kHost)};
  const ModelProfile& profile = baseline.evaluator.profile();
  for (const ModelProfile::Weight& weight : profile.weights) {
    Decision decision = table.Get(weight.name).value_or(Decision());
    decision.placement = placement;
    table.Set(weight.name, decision);
  }
  for (const ModelProfile::Block& block : profile.blocks) {
    table.SetOffloaded(block.name, offloads.activations == Tier::kHost);
  }
  table.transfers().copy_window =
      1 + (profile.Total(&ModelProfile::Weight::gathered_bytes) /
           baseline.evaluator.context().target.ranks / profile.block_count());
  return table;
}

// Has the state of the first weights swapped, until `bytes` of it are.
DecisionTable Swapping(const Baseline& baseline, DecisionTable table,
                       int64_t bytes, int64_t limit) {
  const PassContext& context = baseline.evaluator.context();
  if (context.optimizer == nullptr) return table;
  const bool has_copies =
      context.compute != DType::kF32 && context.master == DType::kF32;
  for (const ModelProfile::Weight& weight :
       baseline.evaluator.profile().weights) {
    if (bytes <= 0) break;
    Decision decision = table.Get(weight.name).value_or(Decision());
    decision.placement.optimizer = Tier::kHost;
    table.Set(weight.name, decision);
    const int64_t element_bytes =
        (std::ssize(context.optimizer->SlotsOf(weight.name)) *
         SizeOf(context.moments)) +
        (has_copies ? SizeOf(context.master) : 0);
    bytes -= element_bytes * weight.gradient_bytes / SizeOf(DType::kF32) /
             context.target.ranks;
  }
  table.transfers().swap_limit = limit;
  return table;
}

// Swaps only what does not fit. If the buffers then do not pack, it keeps that
// away for longer, and failing that swaps more.
absl::StatusOr<EvaluatedPlan> SwapToFit(const Baseline& baseline,
                                        const EvaluatedPlan& base,
                                        int64_t arena_bytes) {
  const int64_t excess = base.bytes.device - arena_bytes;
  for (const int sixteenths : {16, 17, 18, 20, 24, 32}) {
    for (const int percent : {98, 90, 75}) {
      SW_ASSIGN_OR_RETURN(
          EvaluatedPlan plan,
          baseline.evaluator.Evaluate(Swapping(baseline, base.decisions,
                                               excess * sixteenths / 16,
                                               arena_bytes / 100 * percent)));
      if (plan.bytes.device <= arena_bytes) return plan;
    }
  }
  return baseline.evaluator.Evaluate(
      Swapping(baseline, base.decisions, kNoLimit, 0));
}

absl::StatusOr<std::optional<EvaluatedPlan>> PlanStage(
    const Baseline& baseline, int stage, const Constraints& offloads,
    int64_t arena_bytes) {
  for (const bool recompute : Recomputing(offloads)) {
    SW_ASSIGN_OR_RETURN(
        EvaluatedPlan plan,
        baseline.evaluator.Evaluate(
            Offloading(baseline, Plain(baseline, stage, recompute), offloads)));
    const bool swaps = Swaps(baseline, offloads);
    if (swaps) {
      SW_ASSIGN_OR_RETURN(plan, SwapToFit(baseline, plan, arena_bytes));
    }
    if (!offloads.Fits(plan.bytes, arena_bytes)) continue;
    if (swaps || stage < 3 || baseline.evaluator.context().target.ranks == 1)
      return plan;
    SW_ASSIGN_OR_RETURN(EvaluatedPlan richer,
                        baseline.kind == BaselineKind::kEager
                            ? KeepForReuse(baseline, plan, arena_bytes)
                            : PrefetchAndSelect(baseline, plan, arena_bytes));
    return offloads.Fits(richer.bytes, arena_bytes) ? richer : plan;
  }
  return std::nullopt;
}

absl::StatusOr<std::vector<DecisionTable>> SmallestBaselineTables(
    const Baseline& baseline, const Constraints& constraints) {
  SW_ASSIGN_OR_RETURN(const std::vector<int> stages,
                      Stages(baseline, constraints));
  SW_ASSIGN_OR_RETURN(const Offloads all, OffloadsOf(baseline, constraints));
  std::vector<DecisionTable> tables;
  for (const Constraints& offloads : all) {
    for (const int stage : stages) {
      if (&offloads != &all.front() && stage != stages.back()) continue;
      for (const bool recompute : Recomputing(constraints)) {
        const DecisionTable plain = Plain(baseline, stage, recompute);
        tables.push_back(Offloading(baseline, plain, offloads));
        if (Swaps(baseline, offloads)) {
          tables.push_back(Swapping(baseline, plain, kNoLimit, 0));
        }
      }
    }
  }
  return tables;
}

absl::StatusOr<std::optional<EvaluatedPlan>> PlanBaseline(
    const Baseline& baseline, const Constraints& constraints,
    int64_t arena_bytes) {
  SW_ASSIGN_OR_RETURN(const std::vector<int> stages,
                      Stages(baseline, constraints));
  SW_ASSIGN_OR_RETURN(const Offloads all, OffloadsOf(baseline, constraints));
  std::optional<EvaluatedPlan> best;
  for (const Constraints& offloads : all) {
    for (const int stage : stages) {
      SW_ASSIGN_OR_RETURN(std::optional<EvaluatedPlan> plan,
                          PlanStage(baseline, stage, offloads, arena_bytes));
      if (plan && (!best || plan->seconds < best->seconds)) {
        best = std::move(plan);
      }
    }
    // DeepCompile's offloads are alternatives, so the fastest is taken.
    if (best &&
        (&offloads == &all.front() || baseline.kind == BaselineKind::kEager)) {
      break;
    }
  }
  return best;
}

class BaselinePlanner : public Planner {
 public:
  explicit BaselinePlanner(BaselineKind kind) : kind_(kind) {}

  absl::StatusOr<std::vector<CandidatePlan>> Smallest(
      const PlanningProblem& problem) const override {
    SW_ASSIGN_OR_RETURN(const std::vector<DecisionTable> tables,
                        SmallestBaselineTables({kind_, problem.evaluator},
                                               problem.constraints));
    std::vector<CandidatePlan> plans;
    plans.reserve(tables.size());
    for (const DecisionTable& table : tables)
      plans.push_back(
          {std::make_shared<DecisionTable>(table), table.transfers()});
    return plans;
  }

  absl::StatusOr<std::optional<EvaluatedPlan>> Fastest(
      const PlanningProblem& problem, int64_t arena_bytes,
      double /*seconds_to_beat*/) const override {
    const Baseline baseline{kind_, problem.evaluator};
    SW_ASSIGN_OR_RETURN(
        std::optional<EvaluatedPlan> plan,
        PlanBaseline(baseline, problem.constraints, arena_bytes));
    if (plan && Swaps(baseline, problem.constraints) &&
        plan->state_bytes.host == 0) {
      plan->note =
          "the deepcompile pipeline offloads only the optimizer state that "
          "does not fit, and all of it fits";
    }
    return plan;
  }

 private:
  BaselineKind kind_;
};

}  // namespace

std::unique_ptr<Planner> MakeBaselinePlanner(BaselineKind kind) {
  return std::make_unique<BaselinePlanner>(kind);
}

}  // namespace shardwright
