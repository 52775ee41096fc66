#include "shardwright/planner/mesh_search.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <future>
#include <limits>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include "shardwright/base/status.h"

namespace shardwright {
namespace {

constexpr double kDoesNotFit = std::numeric_limits<double>::infinity();

// The search estimates meshes whose forward graphs have this many nodes in all,
// within these bounds on their number.
constexpr int64_t kEstimatedNodes = 40'000;
constexpr int64_t kLeastEstimates = 8;
constexpr int64_t kMostEstimates = 32;
// It compiles plans for one in this many of them, or for kLeastSearches.
constexpr size_t kEstimatesPerSearch = 8;
constexpr size_t kLeastSearches = 2;
// A plan may simulate this much faster than it was estimated. The first mesh
// hides the most behind other work, which an estimate sees the least of.
constexpr double kEstimateMargin = 1.03;
constexpr double kFirstMeshMargin = 1.25;
constexpr size_t kShownAlternatives = 4;

constexpr std::array kDegreeFields = {&Degrees::tensor, &Degrees::context,
                                      &Degrees::expert, &Degrees::replicate};

}  // namespace

MeshSearch::MeshSearch(const std::vector<Degrees>& meshes,
                       const ProblemOn& problem_on, Pipeline pipeline,
                       int64_t nodes)
    : pipeline_(std::move(pipeline)),
      estimates_(std::clamp(kEstimatedNodes / nodes, kLeastEstimates,
                            kMostEstimates)) {
  entries_.reserve(meshes.size());
  for (const Degrees& degrees : meshes)
    entries_.push_back({problem_on(degrees)});
}

PlanSearch& MeshSearch::SearchOf(size_t mesh) {
  Entry& entry = entries_[mesh];
  if (!entry.search)
    entry.search = std::make_unique<PlanSearch>(entry.problem, pipeline_);
  return *entry.search;
}

MeshSearch::Choice MeshSearch::ChoiceOn(size_t mesh,
                                        PlanSearch::Choice plan) const {
  return {std::move(plan), entries_[mesh].problem.context.target};
}

// The first mesh, the one that splits the tokens most, and the one that splits
// the experts most. One of them needs the least memory.
std::vector<size_t> MeshSearch::LeanMeshes() const {
  std::vector<size_t> meshes = {0};
  for (const int per_expert : {-1, 1}) {
    const auto rank = [&](const Entry& entry) {
      const Degrees d = entry.degrees();
      return std::tuple(per_expert * d.expert, d.tensor * d.context, d.tensor,
                        -d.replicate);
    };
    const size_t mesh =
        std::ranges::max_element(entries_, {}, rank) - entries_.begin();
    if (std::ranges::count(meshes, mesh) == 0) meshes.push_back(mesh);
  }
  return meshes;
}

absl::StatusOr<MeshSearch::Choice> MeshSearch::Smallest() {
  SW_RETURN_IF_ERROR(SearchOf(0).Smallest().status());
  std::vector<Choice> choices;
  for (const size_t mesh : LeanMeshes()) {
    const absl::StatusOr<PlanSearch::Choice> plan = SearchOf(mesh).Smallest();
    if (plan.ok()) choices.push_back(ChoiceOn(mesh, *plan));
  }
  const OffloadCapacity& capacity = entries_[0].problem.constraints.capacity;
  return *std::ranges::min_element(choices, {}, [&](const Choice& choice) {
    return std::pair(!capacity.Holds(choice.plan.bytes), choice.device_bytes());
  });
}

bool MeshSearch::FitsOn(size_t mesh, int64_t budget) {
  const Entry& entry = entries_[mesh];
  const absl::StatusOr<PlanSearch::Choice> smallest = SearchOf(mesh).Smallest();
  return smallest.ok() && entry.problem.constraints.Fits(smallest->plan.bytes,
                                                         entry.Arena(budget));
}

bool MeshSearch::Fits(int64_t budget) {
  return std::ranges::any_of(LeanMeshes(),
                             [&](size_t mesh) { return FitsOn(mesh, budget); });
}

// The lean meshes, and each axis by itself at its largest.
std::vector<size_t> MeshSearch::Starts() const {
  std::vector<size_t> starts = LeanMeshes();
  for (const auto field : kDegreeFields) {
    Degrees wanted = entries_[0].degrees();
    size_t largest = 0;
    for (size_t mesh = 0; mesh < entries_.size(); ++mesh) {
      wanted.*field = entries_[mesh].degrees().*field;
      if (wanted == entries_[mesh].degrees()) largest = mesh;
    }
    starts.push_back(largest);
  }
  return starts;
}

// The meshes whose one other degree is the next larger or smaller.
std::vector<size_t> MeshSearch::Neighbours(size_t mesh) const {
  const Degrees own = entries_[mesh].degrees();
  std::vector<size_t> neighbours;
  for (const auto field : kDegreeFields) {
    std::map<int, size_t> line;  // By degree.
    for (size_t other = 0; other < entries_.size(); ++other) {
      Degrees degrees = entries_[other].degrees();
      const int degree = std::exchange(degrees.*field, own.*field);
      if (degrees == own) line[degree] = other;
    }
    const auto at = line.find(own.*field);
    if (at != line.begin()) neighbours.push_back(std::prev(at)->second);
    if (std::next(at) != line.end())
      neighbours.push_back(std::next(at)->second);
  }
  return neighbours;
}

// A mesh that the model cannot take counts as one that does not fit.
void MeshSearch::Estimate(const std::vector<size_t>& meshes, int64_t budget,
                          Times& times) {
  std::vector<std::pair<size_t, double*>> jobs;
  for (const size_t mesh : meshes) {
    const auto [time, is_new] = times.try_emplace(mesh);
    if (is_new) jobs.emplace_back(mesh, &time->second);
  }
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> workers;
  while (workers.size() < std::min(kParallelPlans, jobs.size())) {
    workers.push_back(
        std::async(std::launch::async | std::launch::deferred, [&] {
          for (size_t i = next++; i < jobs.size(); i = next++) {
            const auto [mesh, time] = jobs[i];
            *time = SearchOf(mesh)
                        .Estimate(entries_[mesh].Arena(budget))
                        .value_or(kDoesNotFit);
          }
        }));
  }
  for (std::future<void>& worker : workers) worker.get();
}

MeshSearch::Times MeshSearch::EstimateBestFirst(int64_t budget) {
  Times times;
  Estimate(Starts(), budget, times);
  for (std::set<size_t> left;
       times.size() < estimates_ && left.size() < times.size();) {
    const size_t best =
        std::ranges::min_element(times, {}, [&](const auto& time) {
          return std::pair(left.contains(time.first), time.second);
        })->first;
    left.insert(best);
    Estimate(Neighbours(best), budget, times);
  }
  return times;
}

// The first mesh has the fewest collectives that hold up computation. On the
// CPU each of those also waits for the slowest rank, which no time here counts.
double MeshSearch::Penalty(size_t mesh) const {
  if (mesh == 0) return 1;
  const bool on_cpu =
      entries_[0].problem.context.target.device == DeviceKind::kCpu;
  return on_cpu ? 1.05 : 1.001;
}

// The meshes by their estimates, except that the first mesh leads if it may
// win. Its smallest plan is known already, and its time cuts the others short.
std::vector<size_t> MeshSearch::SearchOrder(const Times& estimated) const {
  std::multimap<double, size_t> ranked;
  for (const auto& [mesh, seconds] : estimated) {
    ranked.emplace(
        mesh == 0 ? seconds / kFirstMeshMargin : seconds * Penalty(mesh), mesh);
  }
  const auto meshes = std::views::values(ranked);
  return {meshes.begin(), meshes.end()};
}

absl::StatusOr<MeshSearch::Choice> MeshSearch::Fastest(int64_t budget) {
  std::optional<std::pair<size_t, PlanSearch::Choice>> best;
  double best_seconds = kDoesNotFit;
  Times simulated;
  const auto search = [&](size_t mesh) -> absl::Status {
    absl::StatusOr<std::optional<PlanSearch::Choice>> found =
        SearchOf(mesh).Fastest(entries_[mesh].Arena(budget),
                               best_seconds / Penalty(mesh));
    if (!found.ok()) {
      simulated[mesh] = kDoesNotFit;
      // As in Estimate, the model has to take only the first mesh.
      const bool is_fault =
          mesh == 0 && !absl::IsResourceExhausted(found.status());
      return is_fault ? found.status() : absl::OkStatus();
    }
    std::optional<PlanSearch::Choice>& plan = *found;
    if (!plan) return absl::OkStatus();
    const double seconds = simulated[mesh] = plan->typical_seconds;
    if (seconds * Penalty(mesh) < best_seconds) {
      best_seconds = seconds * Penalty(mesh);
      best = {mesh, *std::move(plan)};
    }
    return absl::OkStatus();
  };

  const Times estimated =
      entries_.size() == 1 ? Times() : EstimateBestFirst(budget);
  const size_t searches =
      std::max(kLeastSearches, estimates_ / kEstimatesPerSearch);
  size_t others = 0;
  for (const size_t mesh : SearchOrder(estimated)) {
    const double margin = mesh == 0 ? kFirstMeshMargin : kEstimateMargin;
    if (estimated.at(mesh) * Penalty(mesh) >= margin * best_seconds) continue;
    if (mesh == 0 || ++others <= searches * (best ? 1 : 2))
      SW_RETURN_IF_ERROR(search(mesh));
  }
  for (const size_t mesh : LeanMeshes()) {
    if (!best) SW_RETURN_IF_ERROR(search(mesh));
  }
  if (!best) return Internal("no mesh fits the budget");
  Choice choice = ChoiceOn(best->first, std::move(best->second));
  choice.next_best =
      NextBest(best->first, choice.plan.seconds, estimated, simulated);
  return choice;
}

// Each kind of time is scaled as that of the chosen mesh is to its full step.
// No estimate is shown as better than the choice that the search made over it.
std::vector<MeshSearch::Alternative> MeshSearch::NextBest(
    size_t chosen, double seconds, const Times& estimated,
    const Times& simulated) const {
  std::vector<Alternative> others;
  for (const auto& [mesh, unused] : estimated) {
    const Times& times = simulated.contains(mesh) ? simulated : estimated;
    const double ratio = times.at(mesh) / times.at(chosen);
    if (mesh == chosen || !std::isfinite(ratio) || ratio <= 0) continue;
    const bool is_simulated = &times == &simulated;
    others.push_back({entries_[mesh].degrees(),
                      seconds * (is_simulated ? ratio : std::max(ratio, 1.0)),
                      is_simulated});
  }
  std::ranges::stable_sort(others, {}, &Alternative::seconds);
  others.resize(std::min(others.size(), kShownAlternatives));
  return others;
}

}  // namespace shardwright
