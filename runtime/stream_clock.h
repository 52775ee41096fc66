#ifndef SHARDWRIGHT_RUNTIME_STREAM_CLOCK_H_
#define SHARDWRIGHT_RUNTIME_STREAM_CLOCK_H_

#include <chrono>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/runtime/device.h"

namespace shardwright {

// Tells when the streams of one device reached points in their work, without
// holding them up.
class StreamClock {
 public:
  using Time = std::chrono::steady_clock::time_point;

  virtual ~StreamClock() = default;

  // Queues a stamp. The clock must outlive the stream's work.
  virtual absl::Status Stamp(Stream& stream) = 0;
  // The stamps in the order they were queued, once their streams have drained.
  virtual absl::StatusOr<std::vector<Time>> Read() = 0;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_RUNTIME_STREAM_CLOCK_H_
