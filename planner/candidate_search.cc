#include "shardwright/planner/candidate_search.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <ranges>
#include <tuple>
#include <utility>

#include "shardwright/base/status.h"

namespace shardwright {
namespace {

// A search may evaluate plans of this many nodes in all, or kLeastEvaluations
// plans if that is more.
constexpr int64_t kNodeAllowance = 300'000;
constexpr int64_t kLeastEvaluations = 10;

class BranchAndBound {
 public:
  BranchAndBound(const PlanningProblem& problem, int64_t arena_bytes,
                 double seconds_to_beat)
      : problem_(problem),
        arena_bytes_(arena_bytes),
        best_seconds_(seconds_to_beat) {}

  absl::StatusOr<std::optional<EvaluatedPlan>> Run() {
    Batch complete;
    for (const CandidatePlan& candidate : problem_.candidates.complete) {
      if (MayWin(candidate)) complete.push_back(&candidate);
    }
    // Between equals, the one with more overlap is safer against errors in the
    // cost model.
    std::ranges::reverse(complete);
    SW_RETURN_IF_ERROR(Evaluate(complete));
    if (complete.size() == problem_.candidates.complete.size()) {
      NoteCompleteSeconds();
    }

    for (const CandidatePlan& candidate : problem_.candidates.partial)
      open_.push_back(&candidate);
    int64_t allowance = std::max(
        kLeastEvaluations, kNodeAllowance / problem_.evaluator.step_nodes());
    while (best_seconds_ > complete_seconds_ &&
           (allowance > 0 || std::isinf(best_seconds_))) {
      const Batch next = TakeMostPromising();
      if (next.empty()) break;
      SW_RETURN_IF_ERROR(Evaluate(next));
      allowance -= std::ssize(next);
    }
    return std::move(best_);
  }

 private:
  using Batch = std::vector<const CandidatePlan*>;

  struct Outcome {
    const CandidatePlan* candidate;
    int64_t bytes;
    double seconds;
    bool is_held;  // By the host and the disk.
  };

  bool MayWin(const CandidatePlan& candidate) const {
    return candidate.least_bytes <= arena_bytes_ &&
           candidate.least_seconds < best_seconds_;
  }

  void NoteCompleteSeconds() {
    complete_seconds_ =
        std::ranges::min(outcomes_, {}, &Outcome::seconds).seconds;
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
      SW_ASSIGN_OR_RETURN(const bool lucky,
                          BeatsEveryCompletePlan(plan.seconds));
      if (lucky) continue;
      best_seconds_ = plan.seconds;
      best_ = std::move(plan);
    }
    return absl::OkStatus();
  }

  // A complete plan does the least work, so it is the choice wherever it fits.
  // A partial one can still simulate a little faster, by luck in how its
  // launches fall. It is passed over, or a larger budget would be slower.
  absl::StatusOr<bool> BeatsEveryCompletePlan(double seconds) const {
    for (const CandidatePlan& complete :
         problem_.candidates.complete | std::views::reverse) {
      SW_ASSIGN_OR_RETURN(const EvaluatedPlan plan,
                          problem_.evaluator.Evaluate(complete.Table()));
      if (plan.seconds <= seconds) return false;
    }
    return true;
  }

  // The evaluated candidate that is most like this one, or null.
  const Outcome* Nearest(const CandidatePlan& candidate) const {
    const auto nearest =
        std::ranges::min_element(outcomes_, {}, [&](const Outcome& outcome) {
          return std::pair(
              outcome.candidate->series != candidate.series,
              std::abs(outcome.candidate->least_bytes - candidate.least_bytes));
        });
    return nearest == outcomes_.end() ? nullptr : &*nearest;
  }

  // Lower is more promising: whether it is expected not to fit, and its
  // expected time.
  std::pair<bool, double> Outlook(const CandidatePlan& candidate) const {
    const Outcome* like = Nearest(candidate);
    if (like == nullptr) return {false, candidate.estimated_seconds};
    const bool is_sibling = like->candidate->series == candidate.series;
    const int64_t bytes =
        candidate.least_bytes + like->bytes - like->candidate->least_bytes;
    const double error = like->seconds / like->candidate->estimated_seconds;
    // A series that has not been tried gets the benefit of the doubt.
    const double seconds = candidate.estimated_seconds *
                           (is_sibling ? error : std::min(error, 1.0));
    const bool overflows_host =
        is_sibling && !like->is_held &&
        candidate.least_bytes <= like->candidate->least_bytes;
    return {bytes > arena_bytes_ || overflows_host, seconds};
  }

  Batch TakeMostPromising() {
    std::erase_if(open_, [&](const CandidatePlan* candidate) {
      return !MayWin(*candidate);
    });
    std::vector<std::pair<std::pair<bool, double>, size_t>> ranked;
    for (size_t i = 0; i < open_.size(); ++i)
      ranked.emplace_back(Outlook(*open_[i]), i);
    std::ranges::sort(ranked);
    Batch batch;
    for (const auto& [outlook, i] : ranked) {
      // Two of one series would tell much the same.
      if (batch.size() < kParallelPlans &&
          std::ranges::count(batch, open_[i]->series, &CandidatePlan::series) ==
              0)
        batch.push_back(std::exchange(open_[i], nullptr));
    }
    std::erase(open_, nullptr);
    return batch;
  }

  const PlanningProblem& problem_;
  int64_t arena_bytes_;
  double best_seconds_;
  std::optional<EvaluatedPlan> best_;
  // Of the fastest complete plan, which nothing can beat. 0 until it is known.
  double complete_seconds_ = 0;
  Batch open_;
  std::vector<Outcome> outcomes_;
};

class CandidateSearch : public Planner {
 public:
  absl::StatusOr<std::vector<CandidatePlan>> Smallest(
      const PlanningProblem& problem) const override {
    std::vector<CandidatePlan> plans = problem.candidates.smallest;
    // In a tiny model a complete plan can pack into less than those.
    plans.insert(plans.end(), problem.candidates.complete.begin(),
                 problem.candidates.complete.end());
    return plans;
  }

  absl::StatusOr<std::optional<EvaluatedPlan>> Fastest(
      const PlanningProblem& problem, int64_t arena_bytes,
      double seconds_to_beat) const override {
    return BranchAndBound(problem, arena_bytes, seconds_to_beat).Run();
  }
};

}  // namespace

std::unique_ptr<Planner> MakeCandidateSearch() {
  return std::make_unique<CandidateSearch>();
}

}  // namespace shardwright
