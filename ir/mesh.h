// The ranks as a mesh with named axes. See docs/parallelism.md.

#ifndef SHARDWRIGHT_IR_MESH_H_
#define SHARDWRIGHT_IR_MESH_H_

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace shardwright {

// From the outermost to the innermost. Ranks that differ along an inner axis
// are neighbours, so they share a node and its fast links.
enum class MeshAxis : uint8_t {
  kReplicate,  // Other samples, and a copy of the same shards.
  kShard,      // Other samples, and other shards.
  kExpert,     // The same, and other experts.
  kContext,    // Other tokens of the same samples.
  kTensor,     // The same, and other columns or rows of the weights.
};

inline constexpr std::array kMeshAxes = {MeshAxis::kReplicate, MeshAxis::kShard,
                                         MeshAxis::kExpert, MeshAxis::kContext,
                                         MeshAxis::kTensor};

std::string_view Name(MeshAxis axis);

// The ranks that differ from a given one only along some axes. So it divides
// the mesh into groups of one size, which all run a collective at once.
class RankGroup {
 public:
  // Each rank by itself.
  constexpr RankGroup() = default;
  constexpr RankGroup(std::initializer_list<MeshAxis> axes) {
    for (const MeshAxis axis : axes) bits_ |= Bit(axis);
  }

  static constexpr RankGroup World() {
    RankGroup all;
    for (const MeshAxis axis : kMeshAxes) all.bits_ |= Bit(axis);
    return all;
  }
  // The inverse of Name.
  static std::optional<RankGroup> Parse(std::string_view name);

  constexpr bool Has(MeshAxis axis) const { return (bits_ & Bit(axis)) != 0; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr RankGroup Without(RankGroup other) const {
    other.bits_ = static_cast<uint8_t>(bits_ & ~other.bits_);
    return other;
  }

  constexpr auto operator<=>(const RankGroup&) const = default;

 private:
  static constexpr uint8_t Bit(MeshAxis axis) {
    return static_cast<uint8_t>(1 << static_cast<int>(axis));
  }

  uint8_t bits_ = 0;
};

// "world", or axes such as "shard+context". It is empty for no axes.
std::string Name(RankGroup group);

// The sizes of the axes. The ranks that are left over shard.
struct Degrees {
  int replicate = 1;
  int expert = 1;
  int context = 1;
  int tensor = 1;

  int product() const { return replicate * expert * context * tensor; }
  auto operator<=>(const Degrees&) const = default;
};

// The degrees that a user has chosen. An empty one is the planner's to choose.
struct PinnedDegrees {
  static PinnedDegrees All(const Degrees& d) {
    return {d.replicate, d.expert, d.context, d.tensor};
  }

  // These, with `others` in the place of the empty ones.
  Degrees Or(const Degrees& others) const {
    return {replicate.value_or(others.replicate),
            expert.value_or(others.expert), context.value_or(others.context),
            tensor.value_or(others.tensor)};
  }
  bool operator==(const PinnedDegrees&) const = default;

  std::optional<int> replicate;
  std::optional<int> expert;
  std::optional<int> context;
  std::optional<int> tensor;
};

struct Mesh {
  int ranks = 1;
  Degrees degrees;

  // Whether all the ranks lie along the shard axis.
  bool is_flat() const { return degrees == Degrees(); }
  int Degree(MeshAxis axis) const;
  int Size(RankGroup group) const;

  // So many neighbouring ranks work on one micro-batch.
  int ranks_per_batch() const { return degrees.context * degrees.tensor; }
  // So many micro-batches run side by side.
  int batches() const { return ranks / ranks_per_batch(); }

  // A rank's place in its group, whose members are in the order of their ranks.
  int IndexIn(RankGroup group, int rank) const;
  // The rank at a place in the group of `rank`.
  int Member(RankGroup group, int rank, int index) const;

  // The group without its axes of size 1.
  RankGroup Trimmed(RankGroup group) const;
  // The one spelling of each group: the world if it has all the ranks, and
  // otherwise trimmed.
  RankGroup Canonical(RankGroup group) const;

  bool operator==(const Mesh&) const = default;
};

// Text such as "shard 4, tensor 8", without the axes of size 1.
std::string ToString(const Mesh& mesh);

// How the tensor or the expert axis divides a parameter into parts. To the
// passes after partitioning, a rank's part is a parameter like any other.
struct WeightSplit {
  // As the `axis`, it says that each part is a whole parameter of the model.
  static constexpr int8_t kSeparate = -1;

  RankGroup group;  // Empty for a parameter that is not split.
  // That axis of the parameter is `runs` equal runs, and a part has an equal
  // share of each. Joined q, k and v have three runs.
  int8_t axis = 0;
  int16_t runs = 1;

  // The ranks that have the same part, whose gradients are summed.
  RankGroup holders() const { return RankGroup::World().Without(group); }
  // Those of them that ZeRO shards the part over.
  RankGroup sharers() const {
    return holders().Without({MeshAxis::kReplicate});
  }

  auto operator<=>(const WeightSplit&) const = default;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_MESH_H_
