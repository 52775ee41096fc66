// What the executor needs of a device: memory, streams, events and copies.
// Every method may be called from any thread, and one stream from one thread at
// a time.

#ifndef SHARDWRIGHT_RUNTIME_DEVICE_H_
#define SHARDWRIGHT_RUNTIME_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shardwright {

// Every allocation begins on a multiple of this.
inline constexpr int64_t kAllocationAlignment = 256;

using Memory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

enum class MemoryKind : uint8_t {
  kDevice,
  kHost,  // Pinned, so that copies to and from it are asynchronous.
};

enum class StreamKind : uint8_t {
  kCompute,
  kTransfer,  // Runs ahead of compute when both have work.
};

// A point in a stream that other streams can wait for.
class Event {
 public:
  virtual ~Event() = default;
};

// A queue of work that runs in order. Only Synchronize waits for the device.
class Stream {
 public:
  // Waits for the queued work.
  virtual ~Stream() = default;

  // Queues a copy between any two places that do not overlap, on the host, this
  // device, or another device of its kind.
  virtual absl::Status Copy(void* to, const void* from, int64_t bytes) = 0;
  // Sets device memory.
  virtual absl::Status Memset(void* to, uint8_t value, int64_t bytes) = 0;

  // Moves `event`, which this stream's device made, to the end of the queue.
  virtual absl::Status Record(Event& event) = 0;
  // Holds later work until the place where `event` stands now is reached, as
  // cudaStreamWaitEvent does. Recording it again does not change this wait. The
  // event may be another device's. One that was never recorded holds nothing.
  virtual absl::Status Wait(Event& event) = 0;

  // Waits for the queued work, and returns its first failure.
  virtual absl::Status Synchronize() = 0;

  // Returns a function that queues, at less cost, what `launch` queues. That
  // must be kernels and copies within the device, all on this stream, and none
  // of it runs now. Null from a stream that has no cheaper way.
  using Launch = std::function<absl::Status()>;
  virtual absl::StatusOr<Launch> Capture(const Launch& /*launch*/) {
    return Launch();
  }

  // These two name the work that this thread queues between their calls, for a
  // profiler.
  virtual void BeginRange(const char* /*name*/) {}
  virtual void EndRange() {}
};

// One rank's view of a device. It outlives what it creates.
class Device {
 public:
  virtual ~Device() = default;

  // The new memory's contents are undefined. Lack of memory is
  // kResourceExhausted.
  virtual absl::StatusOr<Memory> Allocate(int64_t bytes, MemoryKind kind) = 0;
  virtual absl::StatusOr<std::unique_ptr<Stream>> CreateStream(
      StreamKind kind) = 0;
  // A cpu::CpuStream, for work on host memory, that records and waits for this
  // device's events like any other of its streams.
  virtual absl::StatusOr<std::unique_ptr<Stream>> CreateHostStream(
      int threads) = 0;
  virtual absl::StatusOr<std::unique_ptr<Event>> CreateEvent() = 0;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_RUNTIME_DEVICE_H_
