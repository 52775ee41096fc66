#ifndef SHARDWRIGHT_RUNTIME_PACER_H_
#define SHARDWRIGHT_RUNTIME_PACER_H_

#include <chrono>
#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/runtime/device.h"

namespace shardwright {

// Stands for a slow link. Its transfers go one at a time, in launch order, on
// whichever streams they are. It sleeps, and leaves its core to the
// computation. It must outlive the work that it queues.
class Pacer {
 public:
  static absl::StatusOr<std::unique_ptr<Pacer>> Create(Device& device);

  // Calls `queue`, which queues a transfer on `stream`, and makes that transfer
  // take at least `bytes` / `rate` seconds.
  absl::Status Pace(Stream& stream, int64_t bytes, double rate,
                    absl::FunctionRef<absl::Status()> queue);

 private:
  using Clock = std::chrono::steady_clock;

  explicit Pacer(Device& device) : device_(device) {}

  // Orders the later work of `to` after the earlier work of `from`.
  absl::Status Hand(Stream& from, Stream& to);

  Device& device_;
  std::unique_ptr<Event> link_;  // The end of the latest transfer.
  // The end of the transfer that has the link, or that last had it.
  Clock::time_point end_;
  // A sleeper wakes late. The next transfer makes up for that, or a schedule of
  // many small ones would see a slower link than a schedule of few.
  Clock::duration overslept_{};
  // Sleeps on behalf of streams that are not threads.
  std::unique_ptr<Stream> sleeper_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_RUNTIME_PACER_H_
