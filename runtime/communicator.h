#ifndef SHARDWRIGHT_RUNTIME_COMMUNICATOR_H_
#define SHARDWRIGHT_RUNTIME_COMMUNICATOR_H_

#include <cstdint>
#include <map>
#include <span>

#include "absl/status/status.h"
#include "shardwright/ir/links.h"
#include "shardwright/ir/mesh.h"
#include "shardwright/ir/type.h"
#include "shardwright/runtime/device.h"

namespace shardwright {

// One tensor's part in a collective. `from` and `to` do not overlap, except
// that an all-reduce has from == to.
struct Transfer {
  DType dtype = DType::kF32;
  const void* from = nullptr;
  void* to = nullptr;
  // Elements in the whole tensor: the result of a gather, the operand of a
  // reduction or an all-to-all. It divides by the group's size, except in an
  // all-reduce.
  int64_t elements = 0;
};

inline int64_t BytesOf(std::span<const Transfer> transfers) {
  int64_t bytes = 0;
  for (const Transfer& transfer : transfers) {
    bytes += transfer.elements * SizeOf(transfer.dtype);
  }
  return bytes;
}

// The traffic of collectives, counted as the bytes of whole tensors.
struct Traffic {
  int64_t gathered_bytes = 0;
  int64_t reduced_bytes = 0;
  int64_t exchanged_bytes = 0;  // By all-to-alls.

  // All of those again, by their group, which is trimmed.
  std::map<RankGroup, int64_t> by_group;

  void Count(CollectiveKind kind, RankGroup group, int64_t bytes) {
    by_group[group] += bytes;
    if (kind == CollectiveKind::kAllGather) {
      gathered_bytes += bytes;
    } else if (kind == CollectiveKind::kAllToAll) {
      exchanged_bytes += bytes;
    } else {
      reduced_bytes += bytes;
    }
  }
  bool operator==(const Traffic&) const = default;
};

// How many streams launch the collectives of each group.
using GroupStreams = std::map<RankGroup, int>;

// One rank's end of all the ranks' links. Each rank calls it from a thread of
// its own, and all launch the same collectives in the same order.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  Mesh mesh() const { return {size(), degrees_}; }

  // Lays the ranks out as a mesh, and connects the groups that will be used.
  // Until then the mesh is flat, and only the world is connected. One thread of
  // each process calls it for all its ranks in turn, always with one mesh.
  absl::Status Arrange(const Degrees& degrees, const GroupStreams& groups) {
    degrees_ = degrees;
    return Connect(groups);
  }

  // Queues one collective for each transfer, all at once. Later work on
  // `stream` may read the results and overwrite the operands. The call may wait
  // for the other ranks' calls, never for the device.
  absl::Status Launch(CollectiveKind kind, std::span<const Transfer> transfers,
                      Stream& stream, RankGroup group = RankGroup::World()) {
    traffic_.Count(kind, mesh().Trimmed(group), BytesOf(transfers));
    return Enqueue(kind, transfers, stream, group);
  }

  // Waits for a stream that may depend on collectives, or for an abort.
  virtual absl::Status Synchronize(Stream& stream) {
    return stream.Synchronize();
  }

  // Gives up on the group, so that no rank waits for this one for ever. Every
  // rank's current and later calls fail with the first reason given.
  virtual void Abort(const absl::Status& reason) = 0;

  // The traffic of all the collectives launched so far.
  const Traffic& traffic() const { return traffic_; }

 private:
  virtual absl::Status Connect(const GroupStreams& /*groups*/) {
    return absl::OkStatus();
  }
  virtual absl::Status Enqueue(CollectiveKind kind,
                               std::span<const Transfer> transfers,
                               Stream& stream, RankGroup group) = 0;

  Degrees degrees_;
  Traffic traffic_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_RUNTIME_COMMUNICATOR_H_
