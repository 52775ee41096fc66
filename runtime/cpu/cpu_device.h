// The CPU as a device. Each stream has a thread of its own, so overlap and
// races are as real here as on a GPU.

#ifndef SHARDWRIGHT_RUNTIME_CPU_CPU_DEVICE_H_
#define SHARDWRIGHT_RUNTIME_CPU_CPU_DEVICE_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "absl/functional/function_ref.h"
#include "shardwright/runtime/cpu/thread_pool.h"
#include "shardwright/runtime/device.h"

namespace shardwright::cpu {

class CpuStream : public Stream {
 public:
  // A task runs on the stream's thread, and may spread its work over the
  // stream's pool.
  using Task = std::function<absl::Status(ThreadPool&)>;

  // Enqueue waits while `max_queued` tasks are unfinished, which bounds the
  // queue's memory however many micro-steps are launched into it.
  explicit CpuStream(int threads, int64_t max_queued = 8192);
  ~CpuStream() override;

  // `stream` must be a CpuDevice's stream, or any device's host stream.
  static CpuStream& From(Stream& stream) {
    return static_cast<CpuStream&>(stream);
  }

  // Later tasks still run after one fails, so that no other stream waits for
  // ever. Synchronize reports the failure.
  virtual void Enqueue(Task task);

  int threads() const { return pool_.threads(); }

  absl::Status Copy(void* to, const void* from, int64_t bytes) override;
  absl::Status Memset(void* to, uint8_t value, int64_t bytes) override;
  absl::Status Record(Event& event) override;
  absl::Status Wait(Event& event) override;
  absl::Status Synchronize() override;

 private:
  void Work();

  ThreadPool pool_;
  int64_t max_queued_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable progressed_;
  std::deque<Task> queue_;
  int64_t unfinished_ = 0;
  bool closing_ = false;
  absl::Status failure_;
  std::jthread thread_;
};

// Calls `make`, which constructs a CpuStream. Lack of threads is
// kResourceExhausted.
absl::StatusOr<std::unique_ptr<Stream>> StartStream(
    absl::FunctionRef<std::unique_ptr<Stream>()> make);

class CpuDevice : public Device {
 public:
  // A compute stream gets `threads` threads, and a transfer stream one.
  explicit CpuDevice(int threads) : threads_(threads) {}

  absl::StatusOr<Memory> Allocate(int64_t bytes, MemoryKind kind) override;
  absl::StatusOr<std::unique_ptr<Stream>> CreateStream(
      StreamKind kind) override;
  absl::StatusOr<std::unique_ptr<Stream>> CreateHostStream(
      int threads) override;
  absl::StatusOr<std::unique_ptr<Event>> CreateEvent() override;

 private:
  int threads_;
};

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_RUNTIME_CPU_CPU_DEVICE_H_
