#include "shardwright/planner/search.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <tuple>
#include <utility>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"

namespace shardwright {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

// A larger micro-batch that gains less than this is not worth its memory.
constexpr double kLeastGain = 0.005;

// The passes that price a weight. A user's own are not among them, since the
// graphs that they run on are no model of the user's.
Pipeline LoweringOf(const Pipeline& pipeline) {
  if (pipeline.built_in()) return pipeline.SplitAtPlan().second;
  Pipeline lowering = Pipeline::Default();
  const std::vector<Pass> own = pipeline.passes();
  for (const Pass& pass : lowering.passes()) {
    if (pass.optional && std::ranges::count(own, pass.name, &Pass::name) == 0)
      lowering.Disable({pass.name}).IgnoreError();
  }
  return lowering.SplitAtPlan().second;
}

}  // namespace

PlanSearch::PlanSearch(Problem problem, Pipeline pipeline)
    : problem_(std::move(problem)),
      pipeline_(std::move(pipeline)),
      prices_(LoweringOf(pipeline_), problem_.context) {
  // More rows than a rank's share of the step would only be filler.
  const int64_t share =
      CeilDiv(problem_.global_batch, problem_.context.target.mesh().batches());
  micro_batches_ = {std::min(share, problem_.micro_batch.value_or(share))};
  while (!problem_.micro_batch && micro_batches_.front() > 1) {
    micro_batches_.insert(micro_batches_.begin(),
                          CeilDiv(micro_batches_.front(), 2));
  }
}

absl::StatusOr<const PlanSearch::Size*> PlanSearch::SizeAt(size_t index,
                                                           Listing listing) {
  if (!sizes_.contains(index)) {
    const int64_t micro_batch = micro_batches_[index];
    PassContext context = problem_.context;
    context.micro_steps = CeilDiv(
        problem_.global_batch, micro_batch * context.target.mesh().batches());
    SW_ASSIGN_OR_RETURN(Graph graph, problem_.forward(micro_batch));
    SW_ASSIGN_OR_RETURN(
        PlanEvaluator evaluator,
        PlanEvaluator::Create(std::move(graph), pipeline_, context));
    sizes_.emplace(index, Size{micro_batch, std::move(evaluator)});
  }
  Size& size = sizes_.at(index);
  if (size.listed >= listing) return &size;
  SW_ASSIGN_OR_RETURN(
      size.candidates,
      ListCandidates(size.evaluator, prices_, problem_.constraints, listing));
  size.listed = listing;
  // A smaller micro-batch saves all that slices would, and more.
  if (index == 0)
    AddSlicedCandidates(size.evaluator.profile(), size.candidates);
  return &size;
}

bool PlanSearch::IsSmaller(const EvaluatedPlan& a,
                           const EvaluatedPlan& b) const {
  const OffloadCapacity& capacity = problem_.constraints.capacity;
  const auto key = [&](const TierBytes& bytes) {
    return std::tuple(
        !capacity.Holds(bytes),
        std::max<int64_t>(bytes.host - capacity.host_bytes, 0) +
            std::max<int64_t>(bytes.disk - capacity.disk_bytes, 0),
        capacity.Holds(bytes) ? bytes.device : capacity.InRam(bytes),
        bytes.device);
  };
  return key(a.bytes) < key(b.bytes);
}

absl::StatusOr<PlanSearch::Choice> PlanSearch::SmallestOf(
    const Size& size) const {
  SW_ASSIGN_OR_RETURN(const Planner* planner, FindPlanner(pipeline_.planner()));
  SW_ASSIGN_OR_RETURN(std::vector<CandidatePlan> candidates,
                      planner->Smallest({size.evaluator, problem_.constraints,
                                         size.candidates}));
  std::ranges::stable_sort(candidates, {}, &CandidatePlan::least_bytes);
  std::optional<EvaluatedPlan> least;
  for (auto next = candidates.begin(); next != candidates.end();) {
    const OffloadCapacity& capacity = problem_.constraints.capacity;
    if (least && (problem_.constraints.Fits(least->bytes, next->least_bytes) ||
                  !capacity.Holds({next->least_bytes}))) {
      break;
    }
    std::vector<DecisionTable> tables;
    for (; next != candidates.end() && tables.size() < kParallelPlans; ++next) {
      tables.push_back(next->Table());
    }
    SW_ASSIGN_OR_RETURN(std::vector<EvaluatedPlan> plans,
                        size.evaluator.EvaluateAll(tables));
    for (EvaluatedPlan& plan : plans) {
      if (!least || IsSmaller(plan, *least)) least = std::move(plan);
    }
  }
  const EvaluatedPlan plan = least.value_or(EvaluatedPlan());
  return Choice{size.micro_batch, size.evaluator.context().micro_steps, plan,
                plan.seconds * TypicalShare(size)};
}

// A larger micro-batch needs more memory, except for the largest: a step of one
// micro-batch accumulates no gradients.
absl::StatusOr<PlanSearch::Choice> PlanSearch::Smallest() {
  if (smallest_) return *smallest_;
  SW_ASSIGN_OR_RETURN(const Size* size, SizeAt(0, Listing::kPaths));
  SW_ASSIGN_OR_RETURN(Choice least, SmallestOf(*size));
  const auto may_be_smaller = [&](const CandidatePlan& candidate) {
    return candidate.least_bytes - candidate.accumulator_bytes <=
           least.plan.bytes.device;
  };
  // Visits the second size, which can rule out the largest, and then that one.
  const size_t last = micro_batches_.size() - 1;
  for (size_t index = 1; index <= last; index = std::max(index + 1, last)) {
    const absl::StatusOr<const Size*> larger = SizeAt(index, Listing::kPaths);
    // So many samples at once may make a tensor that no op takes.
    if (index > 1 && absl::IsInvalidArgument(larger.status())) break;
    SW_RETURN_IF_ERROR(larger.status());
    if (std::ranges::none_of((*larger)->candidates.smallest, may_be_smaller))
      break;
    if (index < last) continue;
    SW_ASSIGN_OR_RETURN(Choice whole, SmallestOf(**larger));
    if (IsSmaller(whole.plan, least.plan)) least = std::move(whole);
  }
  smallest_ = least;
  return least;
}

absl::StatusOr<std::vector<size_t>> PlanSearch::SizesWorthTrying(
    int64_t arena_bytes) {
  const auto rows = [](const Size& size) {
    return size.micro_batch * size.evaluator.context().micro_steps;
  };
  std::vector<size_t> indices;
  for (size_t index = 0; index < micro_batches_.size(); ++index) {
    SW_ASSIGN_OR_RETURN(const Size* size, SizeAt(index, Listing::kEnds));
    const bool was_short =
        index > 0 && sizes_.at(index - 1).IsShortOfMemory(arena_bytes);
    if (was_short || size->IsShortOfMemory(arena_bytes))
      SW_RETURN_IF_ERROR(SizeAt(index, Listing::kPaths).status());
    if (index > 0) {
      const CandidateSet& now = size->candidates;
      const CandidateSet& last = sizes_.at(index - 1).candidates;
      const auto gains = [](const CandidatePlan& a,
                            const CandidatePlan& before) {
        return a.least_seconds <= (1 - kLeastGain) * before.least_seconds;
      };
      // Where one of the two needs filler rows, their times do not compare.
      // Offloaded weights make fewer micro-steps worth much more, but only a
      // plan that is short of memory has them.
      const bool is_faster =
          rows(*size) != rows(sizes_.at(index - 1)) ||
          gains(now.smallest.front(), last.smallest.front()) ||
          gains(now.families.front().fully_upgraded.back(),
                last.families.front().fully_upgraded.back()) ||
          (was_short && gains(now.smallest.back(), last.smallest.back()));
      const bool may_fit =
          !size->IsShortOfMemory(arena_bytes) ||
          std::ranges::min(now.smallest, {}, &CandidatePlan::least_bytes)
                  .least_bytes <= arena_bytes;
      if (!is_faster || !may_fit) break;
    }
    indices.push_back(index);
  }
  return indices;
}

absl::StatusOr<double> PlanSearch::TypicalSeconds(
    const Size& size, const EvaluatedPlan& plan) const {
  if (problem_.typical_batches.empty()) return plan.seconds;
  std::vector<int64_t> micro_steps = problem_.typical_batches;
  for (int64_t& count : micro_steps) {
    count = CeilDiv(
        count, size.micro_batch * problem_.context.target.mesh().batches());
  }
  return size.evaluator.MeanSeconds(plan.decisions, micro_steps);
}

double PlanSearch::EstimateAt(const Size& size, int64_t arena_bytes) const {
  double least = kNever;
  const auto consider = [&](const std::vector<CandidatePlan>& plans) {
    for (const CandidatePlan& plan : plans) {
      if (plan.least_bytes <= arena_bytes)
        least = std::min(least, plan.estimated_seconds);
    }
  };
  for (const CandidateFamily& family : size.candidates.families) {
    consider(family.fully_upgraded);
    if (size.IsShortOfMemory(arena_bytes)) consider(family.partly_upgraded);
  }
  return least * TypicalShare(size);
}

absl::StatusOr<double> PlanSearch::Estimate(int64_t arena_bytes) {
  SW_ASSIGN_OR_RETURN(const std::vector<size_t> indices,
                      SizesWorthTrying(arena_bytes));
  double least = kNever;
  for (const size_t index : indices)
    least = std::min(least, EstimateAt(sizes_.at(index), arena_bytes));
  const auto fits_without_accumulators = [&](const CandidatePlan& plan) {
    return plan.least_bytes - plan.accumulator_bytes <= arena_bytes;
  };
  if (least < kNever || std::ranges::none_of(sizes_.at(0).candidates.smallest,
                                             fits_without_accumulators))
    return least;
  SW_ASSIGN_OR_RETURN(const Size* largest,
                      SizeAt(micro_batches_.size() - 1, Listing::kPaths));
  return EstimateAt(*largest, arena_bytes);
}

double PlanSearch::TypicalShare(const Size& size) const {
  if (problem_.typical_batches.empty()) return 1;
  int64_t micro_steps = 0;
  for (const int64_t count : problem_.typical_batches)
    micro_steps +=
        CeilDiv(std::min(count, problem_.global_batch),
                size.micro_batch * problem_.context.target.mesh().batches());
  return static_cast<double>(micro_steps) /
         static_cast<double>(size.evaluator.context().micro_steps *
                             std::ssize(problem_.typical_batches));
}

absl::StatusOr<std::optional<PlanSearch::Choice>> PlanSearch::Search(
    const std::vector<size_t>& indices, int64_t arena_bytes,
    double cutoff_seconds) {
  SW_ASSIGN_OR_RETURN(const Planner* planner, FindPlanner(pipeline_.planner()));
  std::optional<Choice> best;
  double least = kNever;
  for (const size_t index : indices | std::views::reverse) {
    SW_ASSIGN_OR_RETURN(const Size* size, SizeAt(index, Listing::kPaths));
    // A typical step has fewer micro-steps than a full one and the same update,
    // so it takes at least this share of the full one's time.
    const double share = TypicalShare(*size);
    const PlanningProblem problem{size->evaluator, problem_.constraints,
                                  size->candidates,
                                  std::min(cutoff_seconds, least) / share};
    // A size that loses on a full step may win on a typical one.
    double seconds = kNever;
    if (problem_.typical_batches.empty()) seconds = least;
    SW_ASSIGN_OR_RETURN(std::optional<EvaluatedPlan> plan,
                        planner->Fastest(problem, arena_bytes, seconds));
    if (!plan) continue;
    SW_ASSIGN_OR_RETURN(seconds, TypicalSeconds(*size, *plan));
    if (seconds < least) {
      least = seconds;
      best = {size->micro_batch, size->evaluator.context().micro_steps,
              *std::move(plan), seconds};
    }
  }
  return best;
}

absl::StatusOr<std::optional<PlanSearch::Choice>> PlanSearch::Fastest(
    int64_t arena_bytes, double cutoff_seconds) {
  SW_ASSIGN_OR_RETURN(std::vector<size_t> indices,
                      SizesWorthTrying(arena_bytes));
  if (cutoff_seconds < kNever && EstimateAt(sizes_.at(0), arena_bytes) < kNever)
    return Search(indices, arena_bytes, cutoff_seconds);
  // Where nothing fits, a search with no cutoff would try every plan.
  SW_ASSIGN_OR_RETURN(const Choice smallest, Smallest());
  if (!problem_.constraints.Fits(smallest.plan.bytes, arena_bytes))
    return absl::ResourceExhaustedError("no plan fits the budget");
  if (smallest.micro_batch > micro_batches_[indices.back()])
    indices.push_back(micro_batches_.size() - 1);
  SW_ASSIGN_OR_RETURN(const std::optional<Choice> best,
                      Search(indices, arena_bytes, cutoff_seconds));
  return best || cutoff_seconds < kNever ? best : smallest;
}

}  // namespace shardwright
