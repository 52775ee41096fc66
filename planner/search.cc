#include "shardwright/planner/search.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <tuple>
#include <utility>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/planner/baseline_plans.h"

namespace shardwright {
namespace {

// A larger micro-batch that gains less than this is not worth its memory.
constexpr double kLeastGain = 0.005;

// Finds a ladder's fastest rung that fits, if it takes less than a given time.
//
// The top of the ladder does the least work, so it is the choice wherever it
// fits. A lower rung can still simulate a hair faster, by luck in how its
// launches fall. It is passed over, or a larger budget would be slower.
class Descent {
 public:
  Descent(const Workbench& bench, const Ladder& ladder,
          const Constraints& constraints, int64_t arena_bytes, double seconds)
      : bench_(bench),
        constraints_(constraints),
        rungs_(ladder.rungs),
        first_top_(std::ssize(rungs_) - ladder.tops),
        arena_bytes_(arena_bytes),
        seconds_(seconds),
        trials_(rungs_.size()) {}

  absl::StatusOr<std::optional<Trial>> Run() {
    std::optional<Trial> best;
    for (int64_t i = std::ssize(rungs_) - 1; i >= 0; --i) {
      if (!MayWin(i)) continue;
      SW_RETURN_IF_ERROR(TryFrom(i));
      const Trial& trial = *trials_[i];
      if (constraints_.Fits(trial.bytes, arena_bytes_) &&
          trial.seconds < seconds_) {
        SW_ASSIGN_OR_RETURN(const bool lucky, BeatsEveryTop(trial.seconds));
        if (!lucky) {
          seconds_ = trial.seconds;
          best = trial;
        }
      }
    }
    return best;
  }

 private:
  bool MayWin(int64_t i) const {
    // Nothing below can win once the best so far is as fast as the fastest top.
    const bool settled =
        i < first_top_ && std::all_of(
                              trials_.begin() + first_top_, trials_.end(),
                              [&](const std::optional<Trial>& top) {
                                return top && seconds_ <= top->seconds;
                              });
    return !settled && rungs_[i].least_bytes <= arena_bytes_ &&
           rungs_[i].least_seconds < seconds_;
  }

  // Tries a rung, and beside it the next that look as if they will be needed.
  absl::Status TryFrom(int64_t first) {
    if (trials_[first]) return absl::OkStatus();
    std::vector<int64_t> indices;
    std::vector<const DecisionTable*> tables;
    for (int64_t i = first; i >= 0 && tables.size() < bench_.width(); --i) {
      if (i != first && (trials_[i] || !MayWin(i))) continue;
      indices.push_back(i);
      tables.push_back(&rungs_[i].decisions);
    }
    SW_ASSIGN_OR_RETURN(std::vector<Trial> trials, bench_.TryAll(tables));
    for (size_t i = 0; i < trials.size(); ++i)
      trials_[indices[i]] = std::move(trials[i]);
    return absl::OkStatus();
  }

  absl::StatusOr<bool> BeatsEveryTop(double seconds) {
    for (int64_t i = std::ssize(rungs_) - 1; i >= first_top_; --i) {
      SW_RETURN_IF_ERROR(TryFrom(i));
      if (trials_[i]->seconds <= seconds) return false;
    }
    return true;
  }

  const Workbench& bench_;
  const Constraints& constraints_;
  const std::vector<Rung>& rungs_;
  int64_t first_top_;
  int64_t arena_bytes_;
  double seconds_;  // To beat.
  std::vector<std::optional<Trial>> trials_;
};

}  // namespace

Search::Search(Problem problem, Pipeline pipeline)
    : problem_(std::move(problem)), pipeline_(std::move(pipeline)) {
  // More rows than a rank's share of the step would only be filler.
  const int64_t share =
      CeilDiv(problem_.global_batch, problem_.context.target.ranks);
  micro_batches_ = {std::min(share, problem_.micro_batch.value_or(share))};
  while (!problem_.micro_batch && micro_batches_.front() > 1) {
    micro_batches_.insert(micro_batches_.begin(),
                          CeilDiv(micro_batches_.front(), 2));
  }
}

absl::StatusOr<const Search::Size*> Search::SizeAt(size_t index) {
  while (sizes_.size() <= index) {
    const int64_t micro_batch = micro_batches_[sizes_.size()];
    PassContext context = problem_.context;
    context.micro_steps =
        CeilDiv(problem_.global_batch, micro_batch * context.target.ranks);
    SW_ASSIGN_OR_RETURN(Graph graph, problem_.forward(micro_batch));
    SW_ASSIGN_OR_RETURN(Workbench bench, Workbench::Create(std::move(graph),
                                                           pipeline_, context));
    Ladder ladder = BuildLadder(bench, problem_.constraints);
    sizes_.push_back({micro_batch, std::move(bench), std::move(ladder)});
  }
  return &sizes_[index];
}

bool Search::IsSmaller(const Trial& a, const Trial& b) const {
  const Backing& backing = problem_.constraints.backing;
  const auto key = [&](const TierBytes& bytes) {
    return std::tuple(
        !backing.Holds(bytes),
        std::max<int64_t>(bytes.host - backing.host_bytes, 0) +
            std::max<int64_t>(bytes.disk - backing.disk_bytes, 0),
        backing.Holds(bytes) ? bytes.device : backing.InRam(bytes),
        bytes.device);
  };
  return key(a.bytes) < key(b.bytes);
}

absl::StatusOr<Search::Choice> Search::SmallestOf(const Size& size) const {
  std::vector<Rung> floors = size.ladder.floors;
  // A tiny model's top can pack into less than its floors.
  floors.insert(floors.end(), size.ladder.rungs.end() - size.ladder.tops,
                size.ladder.rungs.end());
  if (pipeline_.strategy() != Strategy::kSearch) {
    SW_ASSIGN_OR_RETURN(
        const std::vector<DecisionTable> tables,
        SmallestBaselineTables(size.bench, problem_.constraints));
    floors.clear();
    for (const DecisionTable& table : tables) floors.push_back({table});
  }
  std::ranges::stable_sort(floors, {}, &Rung::least_bytes);
  std::optional<Trial> least;
  for (auto next = floors.begin(); next != floors.end();) {
    const Backing& backing = problem_.constraints.backing;
    if (least && (problem_.constraints.Fits(least->bytes, next->least_bytes) ||
                  !backing.Holds({next->least_bytes}))) {
      break;
    }
    std::vector<const DecisionTable*> tables;
    for (; next != floors.end() && tables.size() < size.bench.width(); ++next) {
      tables.push_back(&next->decisions);
    }
    SW_ASSIGN_OR_RETURN(std::vector<Trial> trials, size.bench.TryAll(tables));
    for (Trial& trial : trials) {
      if (!least || IsSmaller(trial, *least)) least = std::move(trial);
    }
  }
  return Choice{size.micro_batch, size.bench.context().micro_steps,
                least.value_or(Trial())};
}

// A larger micro-batch needs more memory, except for the largest: a step of one
// micro-batch accumulates no gradients.
absl::StatusOr<Search::Choice> Search::Smallest() {
  if (smallest_) return *smallest_;
  SW_ASSIGN_OR_RETURN(const Size* size, SizeAt(0));
  SW_ASSIGN_OR_RETURN(Choice least, SmallestOf(*size));
  for (size_t index = 1; index < micro_batches_.size(); ++index) {
    SW_ASSIGN_OR_RETURN(size, SizeAt(index));
    if (std::ranges::all_of(size->ladder.floors, [&](const Rung& floor) {
          return floor.least_bytes - floor.accumulator_bytes >
                 least.trial.bytes.device;
        })) {
      break;
    }
    if (index + 1 < micro_batches_.size()) continue;
    SW_ASSIGN_OR_RETURN(Choice whole, SmallestOf(*size));
    if (IsSmaller(whole.trial, least.trial)) least = std::move(whole);
  }
  smallest_ = least;
  return least;
}

absl::StatusOr<std::vector<const Search::Size*>> Search::SizesWorthTrying(
    int64_t arena_bytes) {
  const auto rows = [](const Size& size) {
    return size.micro_batch * size.bench.context().micro_steps;
  };
  std::vector<const Size*> sizes;
  for (size_t index = 0; index < micro_batches_.size(); ++index) {
    SW_ASSIGN_OR_RETURN(const Size* size, SizeAt(index));
    if (index > 0) {
      const Ladder& now = size->ladder;
      const Ladder& last = sizes.back()->ladder;
      const auto gains = [](const Rung& a, const Rung& before) {
        return a.least_seconds <= (1 - kLeastGain) * before.least_seconds;
      };
      // Offloaded weights make fewer micro-steps worth much more, but only a
      // plan that is short of memory has them.
      const bool is_short = last.rungs.back().least_bytes > arena_bytes;
      // Where one of the two needs filler rows, their times do not compare.
      const bool is_faster =
          rows(*size) != rows(*sizes.back()) ||
          gains(now.floors.front(), last.floors.front()) ||
          gains(now.rungs.back(), last.rungs.back()) ||
          (is_short && gains(now.floors.back(), last.floors.back()));
      if (!is_faster ||
          std::ranges::min(now.floors, {}, &Rung::least_bytes).least_bytes >
              arena_bytes) {
        break;
      }
    }
    sizes.push_back(size);
  }
  if (smallest_->micro_batch > sizes.back()->micro_batch)
    sizes.push_back(&sizes_.back());
  return sizes;
}

absl::StatusOr<double> Search::TypicalSeconds(const Size& size,
                                              const Trial& trial) const {
  if (problem_.typical_batches.empty()) return trial.seconds;
  std::vector<int64_t> micro_steps = problem_.typical_batches;
  for (int64_t& count : micro_steps) {
    count = CeilDiv(count, size.micro_batch * problem_.context.target.ranks);
  }
  return size.bench.MeanSeconds(trial.decisions, micro_steps);
}

absl::StatusOr<Search::Choice> Search::Fastest(int64_t arena_bytes) {
  SW_ASSIGN_OR_RETURN(const Choice smallest, Smallest());
  SW_ASSIGN_OR_RETURN(const std::vector<const Size*> sizes,
                      SizesWorthTrying(arena_bytes));
  std::optional<Choice> best;
  constexpr double kNever = std::numeric_limits<double>::infinity();
  double least = kNever;
  for (const Size* size : sizes | std::views::reverse) {
    // A size that loses on a full step may win on a typical one.
    double seconds = kNever;
    if (problem_.typical_batches.empty()) seconds = least;
    SW_ASSIGN_OR_RETURN(
        std::optional<Trial> trial,
        pipeline_.strategy() == Strategy::kSearch
            ? Descent(size->bench, size->ladder, problem_.constraints,
                      arena_bytes, seconds)
                  .Run()
            : PlanBaseline(size->bench, problem_.constraints, arena_bytes));
    if (!trial) continue;
    SW_ASSIGN_OR_RETURN(seconds, TypicalSeconds(*size, *trial));
    if (seconds < least) {
      least = seconds;
      best = {size->micro_batch, size->bench.context().micro_steps,
              *std::move(trial)};
    }
  }
  return best.value_or(smallest);
}

}  // namespace shardwright
