#include "shardwright/engine/mesh_tracer.h"

#include <algorithm>
#include <string>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/nn/optimizers.h"

namespace shardwright {

absl::StatusOr<const Trace*> MeshTracer::Whole(int64_t samples) {
  const std::scoped_lock lock(mutex_);
  if (!traces_.contains(samples)) {
    SW_ASSIGN_OR_RETURN(Trace trace,
                        tracer_.trace(tracer_.programs.front(), samples));
    traces_.emplace(samples, std::move(trace));
  }
  return &traces_.at(samples);
}

absl::StatusOr<MeshTracer::Part> MeshTracer::OnMesh(const Mesh& mesh,
                                                    int64_t samples) {
  SW_ASSIGN_OR_RETURN(const Trace* trace, Whole(samples));
  Part part{trace->graph};
  SW_ASSIGN_OR_RETURN(part.partitioning, Partition(part.graph, mesh));
  SW_RETURN_IF_ERROR(CheckUpdatesAgree(part.partitioning.parameters));
  return part;
}

// The ranks run one program, so experts that take each other's place in it must
// follow one rule.
absl::Status MeshTracer::CheckUpdatesAgree(
    const SplitParameters& parameters) const {
  for (const auto& [name, parameter] : parameters) {
    const std::string& other = parameter.stored_as;
    if (name == other) continue;
    const auto holds_one = [&](const nn::ParameterGroup& group) {
      return nn::Holds(group, name) != nn::Holds(group, other);
    };
    if (optimizer_.NeedsWhole(name) == optimizer_.NeedsWhole(other) &&
        std::ranges::none_of(options_.optimizer.groups, holds_one))
      continue;
    return Invalid("parallel.expert puts '", name, "' in the place of '", other,
                   "' on other ranks, and the optimizer treats the two "
                   "differently; treat all experts alike, or set "
                   "parallel.expert=1");
  }
  return absl::OkStatus();
}

}  // namespace shardwright
