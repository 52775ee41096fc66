// Where the elements of a parameter lie on a mesh, in memory and in a
// checkpoint's files.

#ifndef SHARDWRIGHT_ENGINE_PARAMETER_LAYOUT_H_
#define SHARDWRIGHT_ENGINE_PARAMETER_LAYOUT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "shardwright/ir/mesh.h"

namespace shardwright {

// How an axis of the mesh divides a flattened parameter into parts, one for
// each of its ranks. With the default, the one part is all of it.
struct ParameterParts {
  RankGroup group;
  // The parameter is so many equal runs, and a part has its share of each.
  int64_t runs = 1;
  // If set, this part is all of the parameter, and the others have none of it.
  std::optional<int> owner;
};
// By name, for the parameters that are divided.
using PartsByName = std::map<std::string, ParameterParts, std::less<>>;

// Offsets are into a rank's part, unless they are said to be into the whole.
class ParameterLayout {
 public:
  struct Run {
    int64_t offset = 0;
    int64_t count = 0;

    int64_t end() const { return offset + count; }
  };

  ParameterLayout() = default;
  ParameterLayout(const Mesh& mesh, int64_t elements,
                  const ParameterParts& parts)
      : mesh_(mesh), elements_(elements), parts_(parts) {}

  int64_t elements() const { return elements_; }
  const ParameterParts& parts() const { return parts_; }

  // What a rank has in memory, without padding. It may be nothing.
  Run Held(int rank, bool sharded) const;
  // Whether no lower rank has the same.
  bool IsFirstHolder(int rank, bool sharded) const;
  // What a rank writes to a checkpoint. It holds that, sharded or not, and the
  // ranks' runs have each element once.
  Run Saved(int rank) const;

  // The rank that saves an element of the whole, and the run from there on that
  // is unbroken in the whole too. Its offset is into what that rank saves.
  std::pair<int, Run> FindSaved(int64_t element) const;

  // The elements of a run of the whole that are in a rank's part.
  Run Within(int rank, Run whole) const;
  // Cuts a run of a rank's part where the whole has other parts between. For
  // each piece, `visit` gets its run of the whole, and how much came before it.
  absl::Status ForEachPiece(
      int rank, Run run,
      absl::FunctionRef<absl::Status(Run whole, int64_t done)> visit) const;

 private:
  int64_t part_count() const {
    return parts_.owner ? 1 : mesh_.Size(parts_.group);
  }
  int64_t part_elements() const { return elements_ / part_count(); }
  int64_t piece_elements() const { return part_elements() / parts_.runs; }
  int64_t PartOf(int rank) const {
    return parts_.owner ? 0 : mesh_.IndexIn(parts_.group, rank);
  }
  RankGroup sharers() const { return WeightSplit{parts_.group}.sharers(); }
  int64_t shard_elements() const;

  Mesh mesh_;
  int64_t elements_ = 0;
  ParameterParts parts_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_PARAMETER_LAYOUT_H_
