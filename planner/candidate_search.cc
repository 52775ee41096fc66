#include "shardwright/planner/candidate_search.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <cstdlib>
#include <iterator>
#include <limits>
#include <map>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include "shardwright/base/status.h"

namespace shardwright {
namespace {

// A search may evaluate plans of this many nodes in all, or kLeastEvaluations
// plans if that is more.
constexpr int64_t kNodeAllowance = 200'000;
constexpr int64_t kLeastEvaluations = 12;
// For a step of more nodes than this, a plan is evaluated only if it is
// expected to fit, and to be faster by kLeastExpectedGain.
constexpr int64_t kExhaustiveNodes = 2'000;
constexpr double kLeastExpectedGain = 0.001;
// When only another mesh has a plan, a candidate of such a step is skipped if
// one on its path suggests that it would overflow the arena by this share.
constexpr double kHopelessExcess = 0.1;
// Times within this ratio of each other may differ only by chance.
constexpr double kChanceRatio = 1.01;

// Searches one family of candidates.
class BranchAndBound {
 public:
  BranchAndBound(const PlanningProblem& problem, const CandidateFamily& family,
                 int64_t arena_bytes, double seconds_to_beat)
      : problem_(problem),
        family_(family),
        arena_bytes_(arena_bytes),
        best_seconds_(seconds_to_beat) {}

  absl::StatusOr<std::optional<EvaluatedPlan>> Run() {
    Batch upgraded;
    // Between equals, the one with more overlap is safer against errors in the
    // cost model, so it goes first.
    for (const CandidatePlan& candidate :
         family_.fully_upgraded | std::views::reverse) {
      if (MayWin(candidate)) upgraded.push_back(&candidate);
    }
    SW_RETURN_IF_ERROR(Evaluate(upgraded));

    for (const CandidatePlan& candidate : family_.partly_upgraded)
      open_.push_back(&candidate);
    int64_t allowance = std::max(
        kLeastEvaluations, kNodeAllowance / problem_.evaluator.step_nodes());
    while (allowance > 0 || std::isinf(SecondsToBeat())) {
      const Batch next = TakeMostPromising();
      if (next.empty()) break;
      if (std::isfinite(best_seconds_)) {
        SW_ASSIGN_OR_RETURN(
            const bool can_improve,
            SomeUpgradedPlanTakes(std::nextafter(best_seconds_, 0)));
        if (!can_improve) break;
      }
      SW_RETURN_IF_ERROR(Evaluate(next));
      allowance -= std::ssize(next);
    }
    // The allowance may all have gone on plans that were passed over.
    if (passed_over_ && kChanceRatio * passed_over_->seconds < best_seconds_)
      return std::move(passed_over_);
    return std::move(best_);
  }

 private:
  using Batch = std::vector<const CandidatePlan*>;

  struct Outcome {
    const CandidatePlan* candidate;
    int64_t bytes;
    double seconds;
    bool fits_host_and_disk;
  };

  // What is expected of a candidate. The lesser is the more promising.
  struct Prediction {
    int64_t excess_bytes;  // 0 if it should fit.
    double seconds;
    int lack_of_overlap;
    const CandidatePlan* candidate;  // Equals go in the order of their list.

    auto operator<=>(const Prediction&) const = default;
  };

  double SecondsToBeat() const {
    return std::min(best_seconds_, problem_.cutoff_seconds);
  }

  bool MayWin(const CandidatePlan& candidate) const {
    return candidate.least_bytes <= arena_bytes_ &&
           candidate.least_seconds < SecondsToBeat();
  }

  absl::Status Evaluate(const Batch& batch) {
    std::vector<DecisionTable> tables;
    for (const CandidatePlan* candidate : batch)
      tables.push_back(candidate->Table());
    SW_ASSIGN_OR_RETURN(std::vector<EvaluatedPlan> plans,
                        problem_.evaluator.EvaluateAll(tables));
    for (size_t i = 0; i < batch.size(); ++i) {
      EvaluatedPlan& plan = plans[i];
      outcomes_.push_back({batch[i], plan.bytes.device, plan.seconds,
                           problem_.constraints.capacity.Holds(plan.bytes)});
      if (!problem_.constraints.Fits(plan.bytes, arena_bytes_) ||
          plan.seconds >= best_seconds_)
        continue;
      SW_ASSIGN_OR_RETURN(const bool counts,
                          SomeUpgradedPlanTakes(plan.seconds));
      SW_ASSIGN_OR_RETURN(const bool is_near,
                          SomeUpgradedPlanTakes(kChanceRatio * plan.seconds));
      if (counts) {
        best_seconds_ = plan.seconds;
        best_ = std::move(plan);
      } else if (is_near &&
                 (!passed_over_ || plan.seconds > passed_over_->seconds)) {
        passed_over_ = std::move(plan);
      }
    }
    return absl::OkStatus();
  }

  // Whether a fully upgraded plan takes at most `seconds`. Such a plan does the
  // least work, so its time is the family's limit. Another can still simulate a
  // little faster, by chance in how its launches fall. That one is passed over
  // unless no other comes near it, or a larger budget would be slower.
  absl::StatusOr<bool> SomeUpgradedPlanTakes(double seconds) const {
    for (const CandidatePlan& candidate :
         family_.fully_upgraded | std::views::reverse) {
      SW_ASSIGN_OR_RETURN(const EvaluatedPlan plan,
                          problem_.evaluator.Evaluate(candidate.Table()));
      if (plan.seconds <= seconds) return true;
    }
    return false;
  }

  // The evaluated candidate that is most like this one, or null.
  const Outcome* Nearest(const CandidatePlan& candidate) const {
    const auto nearest =
        std::ranges::min_element(outcomes_, {}, [&](const Outcome& outcome) {
          const CandidatePlan& other = *outcome.candidate;
          return std::tuple(
              other.overlap != candidate.overlap, other.path != candidate.path,
              std::abs(other.least_bytes - candidate.least_bytes));
        });
    return nearest == outcomes_.end() ? nullptr : &*nearest;
  }

  Prediction Predict(const CandidatePlan& candidate) const {
    const Outcome* like = Nearest(candidate);
    if (like == nullptr)
      return {0, candidate.estimated_seconds, -candidate.overlap, &candidate};
    const CandidatePlan& known = *like->candidate;
    const bool is_sibling =
        known.overlap == candidate.overlap && known.path == candidate.path;
    const int64_t bytes =
        candidate.least_bytes + like->bytes - known.least_bytes;
    const bool overflows_host = is_sibling && !like->fits_host_and_disk &&
                                candidate.least_bytes <= known.least_bytes;
    // Until a plan like it has been tried, it gets the benefit of the doubt.
    const double seconds = is_sibling
                               ? candidate.estimated_seconds * like->seconds /
                                     known.estimated_seconds
                               : candidate.least_seconds;
    return {
        overflows_host ? kNoLimit : std::max<int64_t>(bytes - arena_bytes_, 0),
        seconds, -candidate.overlap, &candidate};
  }

  bool IsWorthEvaluating(const Prediction& prediction) const {
    if (problem_.evaluator.step_nodes() <= kExhaustiveNodes ||
        std::isinf(SecondsToBeat()))
      return true;
    if (std::isfinite(best_seconds_)) {
      return prediction.excess_bytes == 0 &&
             prediction.seconds <= (1 - kLeastExpectedGain) * best_seconds_;
    }
    const Outcome* like = Nearest(*prediction.candidate);
    return like == nullptr ||
           like->candidate->path != prediction.candidate->path ||
           static_cast<double>(prediction.excess_bytes) <
               kHopelessExcess * static_cast<double>(arena_bytes_);
  }

  Batch TakeMostPromising() {
    std::erase_if(open_, [&](const CandidatePlan* candidate) {
      return !MayWin(*candidate);
    });
    // The best of each path and overlap, since two of those would tell much the
    // same.
    std::map<std::pair<int, int>, Prediction> leaders;
    for (const CandidatePlan* candidate : open_) {
      const Prediction prediction = Predict(*candidate);
      if (!IsWorthEvaluating(prediction)) continue;
      Prediction& leader =
          leaders.try_emplace({candidate->path, candidate->overlap}, prediction)
              .first->second;
      leader = std::min(leader, prediction);
    }
    std::set<Prediction> ranked;
    for (const auto& [key, prediction] : leaders) ranked.insert(prediction);
    Batch batch;
    for (const Prediction& prediction :
         ranked | std::views::take(kParallelPlans)) {
      batch.push_back(prediction.candidate);
      std::erase(open_, prediction.candidate);
    }
    return batch;
  }

  const PlanningProblem& problem_;
  const CandidateFamily& family_;
  int64_t arena_bytes_;
  double best_seconds_;
  std::optional<EvaluatedPlan> best_;
  // Of the plans that beat the family's limit by chance, the nearest to it.
  std::optional<EvaluatedPlan> passed_over_;
  Batch open_;
  std::vector<Outcome> outcomes_;
};

// Searches the sliced candidates. The winner keeps its slices only if it needs
// them to fit.
absl::StatusOr<std::optional<EvaluatedPlan>> FastestSliced(
    const PlanningProblem& problem, int64_t arena_bytes,
    double seconds_to_beat) {
  const CandidateSet& set = problem.candidates;
  if (set.sliced.empty()) return std::nullopt;
  const CandidateFamily family{set.sliced, set.families.front().fully_upgraded};
  SW_ASSIGN_OR_RETURN(
      std::optional<EvaluatedPlan> sliced,
      BranchAndBound(problem, family, arena_bytes, seconds_to_beat).Run());
  if (!sliced) return sliced;
  DecisionTable table = sliced->decisions;
  table.SetSlices(1);
  SW_ASSIGN_OR_RETURN(EvaluatedPlan whole, problem.evaluator.Evaluate(table));
  if (!problem.constraints.Fits(whole.bytes, arena_bytes)) return sliced;
  if (whole.seconds >= seconds_to_beat) return std::nullopt;
  return whole;
}

class CandidateSearch : public Planner {
 public:
  absl::StatusOr<std::vector<CandidatePlan>> Smallest(
      const PlanningProblem& problem) const override {
    std::vector<CandidatePlan> plans = problem.candidates.smallest;
    // In a tiny model a fully upgraded plan can pack into less than those.
    std::ranges::copy(problem.candidates.families.front().fully_upgraded,
                      std::back_inserter(plans));
    std::ranges::copy(problem.candidates.smallest_sliced,
                      std::back_inserter(plans));
    return plans;
  }

  absl::StatusOr<std::optional<EvaluatedPlan>> Fastest(
      const PlanningProblem& problem, int64_t arena_bytes,
      double seconds_to_beat) const override {
    std::optional<EvaluatedPlan> best;
    for (const CandidateFamily& family : problem.candidates.families) {
      SW_ASSIGN_OR_RETURN(std::optional<EvaluatedPlan> faster,
                          BranchAndBound(problem, family, arena_bytes,
                                         best ? best->seconds : seconds_to_beat)
                              .Run());
      if (faster) best = std::move(faster);
    }
    SW_ASSIGN_OR_RETURN(std::optional<EvaluatedPlan> sliced,
                        FastestSliced(problem, arena_bytes,
                                      best ? best->seconds : seconds_to_beat));
    return sliced ? sliced : best;
  }
};

}  // namespace

std::unique_ptr<Planner> MakeCandidateSearch() {
  return std::make_unique<CandidateSearch>();
}

}  // namespace shardwright
