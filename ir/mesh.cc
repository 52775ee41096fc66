#include "shardwright/ir/mesh.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace shardwright {
namespace {

constexpr std::string_view kWorldName = "world";

}  // namespace

std::string_view Name(MeshAxis axis) {
  constexpr std::array kNames = {"replicate", "shard", "expert", "context",
                                 "tensor"};
  return kNames[static_cast<int>(axis)];
}

std::string Name(RankGroup group) {
  if (group == RankGroup::World()) return std::string(kWorldName);
  std::vector<std::string_view> names;
  for (const MeshAxis axis : kMeshAxes) {
    if (group.Has(axis)) names.push_back(Name(axis));
  }
  return absl::StrJoin(names, "+");
}

std::optional<RankGroup> RankGroup::Parse(std::string_view name) {
  if (name == kWorldName) return World();
  RankGroup group;
  for (const std::string_view word :
       absl::StrSplit(name, '+', absl::SkipEmpty())) {
    const auto* axis = std::ranges::find(
        kMeshAxes, word, [](MeshAxis each) { return Name(each); });
    if (axis == kMeshAxes.end()) return std::nullopt;
    group.bits_ |= Bit(*axis);
  }
  return group;
}

int Mesh::Degree(MeshAxis axis) const {
  const std::array sizes = {degrees.replicate, ranks / degrees.product(),
                            degrees.expert, degrees.context, degrees.tensor};
  return sizes[static_cast<int>(axis)];
}

int Mesh::Size(RankGroup group) const {
  int size = 1;
  for (const MeshAxis axis : kMeshAxes) {
    if (group.Has(axis)) size *= Degree(axis);
  }
  return size;
}

int Mesh::IndexIn(RankGroup group, int rank) const {
  int index = 0;
  int weight = 1;
  for (const MeshAxis axis : kMeshAxes | std::views::reverse) {
    const int degree = Degree(axis);
    if (group.Has(axis)) {
      index += rank % degree * weight;
      weight *= degree;
    }
    rank /= degree;
  }
  return index;
}

int Mesh::Member(RankGroup group, int rank, int index) const {
  int stride = 1;
  for (const MeshAxis axis : kMeshAxes | std::views::reverse) {
    const int degree = Degree(axis);
    if (group.Has(axis)) {
      rank += ((index % degree) - (rank / stride % degree)) * stride;
      index /= degree;
    }
    stride *= degree;
  }
  return rank;
}

RankGroup Mesh::Trimmed(RankGroup group) const {
  for (const MeshAxis axis : kMeshAxes) {
    if (Degree(axis) == 1) group = group.Without({axis});
  }
  return group;
}

RankGroup Mesh::Canonical(RankGroup group) const {
  return Size(group) == ranks ? RankGroup::World() : Trimmed(group);
}

std::string ToString(const Mesh& mesh) {
  std::vector<std::string> axes;
  for (const MeshAxis axis : kMeshAxes) {
    if (mesh.Degree(axis) > 1 || (mesh.ranks == 1 && axis == MeshAxis::kShard))
      axes.push_back(absl::StrCat(Name(axis), " ", mesh.Degree(axis)));
  }
  return absl::StrJoin(axes, ", ");
}

}  // namespace shardwright
