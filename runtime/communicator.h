#ifndef SHARDWRIGHT_RUNTIME_COMMUNICATOR_H_
#define SHARDWRIGHT_RUNTIME_COMMUNICATOR_H_

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "shardwright/ir/type.h"
#include "shardwright/runtime/device.h"

namespace shardwright {

enum class CollectiveKind : uint8_t {
  kAllGather,
  kReduceScatter,
  kAllReduce,
  kAllToAll
};

// One tensor's part in a collective. `from` and `to` do not overlap, except
// that an all-reduce has from == to.
struct Transfer {
  DType dtype = DType::kF32;
  const void* from = nullptr;
  void* to = nullptr;
  // Elements in the whole tensor: the result of a gather, the operand of a
  // reduction or an all-to-all. It divides by the number of ranks, except in an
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

  void Count(CollectiveKind kind, int64_t bytes) {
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

// One rank's end of a group of ranks. Each rank calls it from a thread of its
// own, and all launch the same collectives in the same order.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Queues one collective for each transfer, as a group. Later work on `stream`
  // may read the results and overwrite the operands. The call may wait for the
  // other ranks' calls, never for the device.
  absl::Status Launch(CollectiveKind kind, std::span<const Transfer> transfers,
                      Stream& stream) {
    traffic_.Count(kind, BytesOf(transfers));
    return Enqueue(kind, transfers, stream);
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
  virtual absl::Status Enqueue(CollectiveKind kind,
                               std::span<const Transfer> transfers,
                               Stream& stream) = 0;

  Traffic traffic_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_RUNTIME_COMMUNICATOR_H_
