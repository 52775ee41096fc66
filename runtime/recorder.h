#ifndef SHARDWRIGHT_RUNTIME_RECORDER_H_
#define SHARDWRIGHT_RUNTIME_RECORDER_H_

#include <memory>
#include <vector>

#include "shardwright/ir/graph.h"
#include "shardwright/runtime/stream_clock.h"

namespace shardwright {

// Records one rank's timestamps, on its device's streams and on the host's.
class Recorder {
 public:
  // `device` is null for a device whose streams are threads of the host.
  explicit Recorder(std::unique_ptr<StreamClock> device);

  absl::Status Stamp(StreamId id, Stream& stream);
  absl::StatusOr<std::vector<StreamClock::Time>> Read();

 private:
  std::unique_ptr<StreamClock> host_;
  std::unique_ptr<StreamClock> device_;
  std::vector<bool> on_host_;  // By stamp.
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_RUNTIME_RECORDER_H_
