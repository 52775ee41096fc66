#ifndef SHARDWRIGHT_PLANNER_SEARCH_H_
#define SHARDWRIGHT_PLANNER_SEARCH_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/planner/candidates.h"
#include "shardwright/planner/evaluator.h"
#include "shardwright/planner/planner.h"
#include "shardwright/planner/weight_prices.h"

namespace shardwright {

// Chooses the micro-batch, and has the pipeline's planner fill in the decision
// table. The choice is a pure function of the graphs, the constraints, the
// budget and the cost model.
class PlanSearch {
 public:
  struct Problem {
    // The forward graph of a micro-batch of so many samples.
    std::function<absl::StatusOr<Graph>(int64_t samples)> forward;
    int64_t global_batch = 1;
    std::optional<int64_t> micro_batch;
    Constraints constraints;
    // The search fills in its `micro_steps` and `decisions`.
    PassContext context;
    // If there are any, the micro-batch is chosen for steps of these sizes.
    std::vector<int64_t> typical_batches;
  };

  struct Choice {
    int64_t micro_batch = 0;
    int64_t micro_steps = 0;
    EvaluatedPlan plan;
    double typical_seconds = 0;  // The mean over the typical batches, if any.
  };

  PlanSearch(Problem problem, Pipeline pipeline);

  // The plan that needs the least device memory, of those that the host and the
  // disk can hold. If there is none, the one that needs the least of those.
  absl::StatusOr<Choice> Smallest();

  // The fastest plan whose device arena is at most this large. The error is
  // ResourceExhausted if none fits. Plans whose typical time cannot be under
  // `cutoff_seconds` may be left out, and if all are, it gives nothing.
  absl::StatusOr<std::optional<Choice>> Fastest(int64_t arena_bytes,
                                                double cutoff_seconds);

  // What Fastest is likely to give as its typical time, found without compiling
  // a plan. It is infinite if no plan can fit.
  absl::StatusOr<double> Estimate(int64_t arena_bytes);

 private:
  // The model at one micro-batch size.
  struct Size {
    // Whether the plan with every upgrade cannot fit.
    bool IsShortOfMemory(int64_t arena_bytes) const {
      return candidates.families.front().fully_upgraded.back().least_bytes >
             arena_bytes;
    }

    int64_t micro_batch;
    PlanEvaluator evaluator;
    CandidateSet candidates;
    Listing listed = Listing::kNothing;
  };

  // The index counts from the smallest micro-batch. The size has at least the
  // candidates that are asked for.
  absl::StatusOr<const Size*> SizeAt(size_t index, Listing listing);
  bool IsSmaller(const EvaluatedPlan& a, const EvaluatedPlan& b) const;
  absl::StatusOr<Choice> SmallestOf(const Size& size) const;
  // Their indices, in order. Those that are short of memory get their paths.
  absl::StatusOr<std::vector<size_t>> SizesWorthTrying(int64_t arena_bytes);
  // Searches the sizes with these indices, from the last to the first.
  absl::StatusOr<std::optional<Choice>> Search(
      const std::vector<size_t>& indices, int64_t arena_bytes,
      double cutoff_seconds);

  // The least estimate of the size's candidates that may fit.
  double EstimateAt(const Size& size, int64_t arena_bytes) const;

  // The micro-steps of a typical batch, over those of a full one.
  double TypicalShare(const Size& size) const;
  absl::StatusOr<double> TypicalSeconds(const Size& size,
                                        const EvaluatedPlan& plan) const;

  Problem problem_;
  Pipeline pipeline_;
  WeightPrices prices_;
  std::vector<int64_t> micro_batches_;
  std::map<size_t, Size> sizes_;  // By their index in micro_batches_.
  std::optional<Choice> smallest_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_SEARCH_H_
