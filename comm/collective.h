// What the communicators have in common.

#ifndef SHARDWRIGHT_COMM_COLLECTIVE_H_
#define SHARDWRIGHT_COMM_COLLECTIVE_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "shardwright/base/integer.h"
#include "shardwright/base/text.h"
#include "shardwright/runtime/communicator.h"

namespace shardwright {

// One rank's group.
struct Members {
  Members(const Communicator& communicator, RankGroup group) {
    const Mesh mesh = communicator.mesh();
    own = mesh.IndexIn(group, communicator.rank());
    for (int index = 0; index < mesh.Size(group); ++index)
      ranks.push_back(mesh.Member(group, communicator.rank(), index));
  }

  int size() const { return static_cast<int>(ranks.size()); }

  std::vector<int> ranks;
  int own = 0;  // An index into `ranks`.
};

// The elements of a whole tensor that one rank owns.
struct OwnedRun {
  int64_t offset_bytes;
  int64_t elements;
};

inline OwnedRun RunOf(const Transfer& transfer, int rank, int ranks) {
  const int64_t length = CeilDiv(transfer.elements, ranks);
  const int64_t begin = std::min(rank * length, transfer.elements);
  return {begin * SizeOf(transfer.dtype),
          std::min(length, transfer.elements - begin)};
}

inline const void* Advance(const void* pointer, int64_t bytes) {
  return static_cast<const std::byte*>(pointer) + bytes;
}

inline void* Advance(void* pointer, int64_t bytes) {
  return static_cast<std::byte*>(pointer) + bytes;
}

// Names a collective for an error, as in "collective 17 (all_gather of 4.0
// MiB)".
inline std::string NameCollective(int64_t number, CollectiveKind kind,
                                  std::span<const Transfer> transfers,
                                  RankGroup group) {
  constexpr std::array kNames = {"all_gather", "reduce_scatter", "all_reduce",
                                 "all_to_all"};
  return absl::StrCat(
      "collective ", number, " (", kNames[static_cast<size_t>(kind)], " of ",
      FormatBytes(BytesOf(transfers)),
      group == RankGroup::World() ? "" : " along " + Name(group), ")");
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_COMM_COLLECTIVE_H_
