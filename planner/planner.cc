#include "shardwright/planner/planner.h"

#include <utility>

#include "shardwright/base/registry.h"
#include "shardwright/base/status.h"
#include "shardwright/passes/pipeline.h"
#include "shardwright/planner/candidate_search.h"

namespace shardwright {
namespace {

Registry<std::shared_ptr<const Planner>>& Planners() {
  static auto* const planners = [] {
    auto* registry = new Registry<std::shared_ptr<const Planner>>("planner");
    registry->Add(std::string(kDefaultPlanner), MakeCandidateSearch())
        .IgnoreError();
    return registry;
  }();
  return *planners;
}

}  // namespace

absl::Status RegisterPlanner(const std::string& name,
                             std::unique_ptr<Planner> planner) {
  return Planners().Add(name, std::move(planner));
}

absl::StatusOr<const Planner*> FindPlanner(const std::string& name) {
  SW_ASSIGN_OR_RETURN(const auto planner, Planners().Get(name));
  return planner.get();
}

}  // namespace shardwright
