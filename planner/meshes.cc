#include "shardwright/planner/meshes.h"

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/strings/str_join.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"

namespace shardwright {
namespace {

// The buffers of one of NCCL's communicators.
constexpr int64_t kCommunicatorBytes = int64_t{512} << 20;

struct AxisField {
  MeshAxis axis;
  int Degrees::* degree;
  std::optional<int> PinnedDegrees::* pinned;
};

constexpr auto kAxisFields = std::to_array<AxisField>({
    {MeshAxis::kTensor, &Degrees::tensor, &PinnedDegrees::tensor},
    {MeshAxis::kContext, &Degrees::context, &PinnedDegrees::context},
    {MeshAxis::kExpert, &Degrees::expert, &PinnedDegrees::expert},
    {MeshAxis::kReplicate, &Degrees::replicate, &PinnedDegrees::replicate},
});

class MeshLister {
 public:
  MeshLister(const PartitionLimits& limits, int ranks, int ranks_per_node)
      : limits_(limits), ranks_(ranks), ranks_per_node_(ranks_per_node) {}

  absl::StatusOr<std::vector<Degrees>> Run(const PinnedDegrees& pinned) const {
    Degrees least;
    for (const AxisField& field : kAxisFields) {
      const int degree = (pinned.*field.pinned).value_or(1);
      if (const std::string why = Obstacle(least, field, degree); !why.empty())
        return Refuse(least, field, degree, why);
      least.*field.degree = degree;
    }
    std::vector<Degrees> meshes = {least};
    for (const AxisField& field : kAxisFields) {
      if (pinned.*field.pinned) continue;
      for (Degrees mesh : std::vector(meshes)) {
        for (const int degree : Possible(mesh, field)) {
          mesh.*field.degree = degree;
          if (degree > 1 && IsWorthTrying(field.axis, degree))
            meshes.push_back(mesh);
        }
      }
    }
    return meshes;
  }

 private:
  // Says what a degree fails to divide, if anything. It is 1 in `others`.
  std::string Obstacle(const Degrees& others, const AxisField& field,
                       int degree) const {
    const auto share = [](int64_t total, int taken, const char* noun) {
      return taken == 1
                 ? "the " + Plural(total, noun)
                 : absl::StrCat("what the other degrees leave, ", total / taken,
                                " of the ", Plural(total, noun));
    };
    if (ranks_ / others.product() % degree != 0)
      return share(ranks_, others.product(), "rank");
    if (field.axis == MeshAxis::kExpert) {
      if (limits_.experts == 0 && degree > 1)
        return "anything, as the model has no experts";
      return limits_.experts % degree == 0
                 ? ""
                 : share(limits_.experts, 1, "expert");
    }
    const int taken = others.tensor * others.context;
    if (field.axis == MeshAxis::kReplicate ||
        limits_.heads / taken % degree == 0)
      return "";
    return share(limits_.heads, taken, "attention head");
  }

  std::vector<int> Possible(const Degrees& others,
                            const AxisField& field) const {
    std::vector<int> degrees;
    for (int degree = 1; degree <= ranks_; ++degree) {
      if (ranks_ % degree == 0 && Obstacle(others, field, degree).empty())
        degrees.push_back(degree);
    }
    return degrees;
  }

  absl::Status Refuse(const Degrees& others, const AxisField& field, int degree,
                      const std::string& obstacle) const {
    return Invalid("parallel.", Name(field.axis), " is ", degree,
                   ", which does not divide ", obstacle, "; it can be ",
                   absl::StrJoin(Possible(others, field), ", "), " or auto");
  }

  // The tensor axis talks in every layer, so it stays inside a node. Replicas
  // save only crossings between nodes, so each is whole nodes.
  bool IsWorthTrying(MeshAxis axis, int degree) const {
    if (axis == MeshAxis::kTensor) return ranks_per_node_ % degree == 0;
    if (axis == MeshAxis::kReplicate)
      return degree < ranks_ && ranks_ / degree % ranks_per_node_ == 0;
    return axis != MeshAxis::kContext || limits_.heads > 0;
  }

  PartitionLimits limits_;
  int ranks_;
  int ranks_per_node_;
};

}  // namespace

absl::StatusOr<std::vector<Degrees>> ListMeshes(const PinnedDegrees& pinned,
                                                const PartitionLimits& limits,
                                                int ranks, int ranks_per_node) {
  return MeshLister(limits, ranks, ranks_per_node).Run(pinned);
}

Target OnMesh(Target target, const Degrees& degrees) {
  target.degrees = degrees;
  if (target.device != DeviceKind::kCuda) return target;
  const Mesh mesh = target.mesh();
  // Sharers have two communicators, one for gathers and one for reductions.
  std::map<RankGroup, int> communicators;
  for (const AxisField& field : kAxisFields)
    communicators[mesh.Canonical({field.axis})] = 1;
  for (const RankGroup part :
       {RankGroup(), {MeshAxis::kTensor}, {MeshAxis::kExpert}})
    communicators[mesh.Canonical(WeightSplit{part}.sharers())] = 2;
  for (const auto& [group, count] : communicators) {
    if (!group.empty() && group != RankGroup::World())
      target.reserved_bytes += count * kCommunicatorBytes;
  }
  return target;
}

}  // namespace shardwright
