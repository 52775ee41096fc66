#ifndef SHARDWRIGHT_PLANNER_MESH_SEARCH_H_
#define SHARDWRIGHT_PLANNER_MESH_SEARCH_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/mesh.h"
#include "shardwright/ir/target.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/planner/search.h"

namespace shardwright {

// Chooses the mesh, with a PlanSearch for each that it tries. It estimates
// meshes best first, moving one degree at a time, and then compiles plans for
// the few that promise most. Like PlanSearch, it is a pure function of its
// arguments. A budget includes what a mesh's target reserves.
class MeshSearch {
 public:
  // The problems' functions may be called from two threads at once.
  using ProblemOn = std::function<PlanSearch::Problem(const Degrees&)>;

  struct Alternative {
    Degrees degrees;
    double seconds = 0;
    bool simulated = false;  // If not, it is estimated.
  };

  struct Choice : PlanSearch::Choice {
    int64_t device_bytes() const {
      return plan.bytes.device + target.reserved_bytes;
    }

    Target target;
    std::vector<Alternative> next_best;  // The fastest first.
  };

  // `meshes` are as ListMeshes gives them. The model's forward graph has
  // `nodes`, and a larger model gets fewer tries.
  MeshSearch(const std::vector<Degrees>& meshes, const ProblemOn& problem_on,
             Pipeline pipeline, int64_t nodes);

  // The smaller of two plans: the smallest on the first mesh, and that on the
  // mesh which splits a micro-batch the most.
  absl::StatusOr<Choice> Smallest();
  // Whether that plan fits.
  bool Fits(int64_t budget);
  // The budget must fit.
  absl::StatusOr<Choice> Fastest(int64_t budget);

 private:
  struct Entry {
    Degrees degrees() const { return problem.context.target.degrees; }
    int64_t Arena(int64_t budget) const {
      return budget - problem.context.target.reserved_bytes;
    }

    PlanSearch::Problem problem;
    std::unique_ptr<PlanSearch> search;  // Null until it is needed.
  };
  using Times = std::map<size_t, double>;  // By index into `entries_`.

  PlanSearch& SearchOf(size_t mesh);
  bool FitsOn(size_t mesh, int64_t budget);
  Choice ChoiceOn(size_t mesh, PlanSearch::Choice plan) const;
  std::vector<size_t> LeanMeshes() const;
  std::vector<size_t> Starts() const;
  std::vector<size_t> Neighbours(size_t mesh) const;
  void Estimate(const std::vector<size_t>& meshes, int64_t budget,
                Times& times);
  Times EstimateBestFirst(int64_t budget);
  // The factor on a mesh's time when it is compared with the first mesh's.
  double Penalty(size_t mesh) const;
  std::vector<size_t> SearchOrder(const Times& estimated) const;
  std::vector<Alternative> NextBest(size_t chosen, double seconds,
                                    const Times& estimated,
                                    const Times& simulated) const;

  std::vector<Entry> entries_;
  Pipeline pipeline_;
  size_t estimates_;  // About how many meshes may be estimated.
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLANNER_MESH_SEARCH_H_
