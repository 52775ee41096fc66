// The state behind the stand-ins: memory, and queues of work.
//
// Work runs as late as CUDA's rules allow: only when the host waits for it or
// for something that depends on it, and on the thread that waits. So a missing
// wait gives a wrong result on every run, not now and then.

#ifndef SHARDWRIGHT_TESTS_RIG_MACHINE_H_
#define SHARDWRIGHT_TESTS_RIG_MACHINE_H_

#include <cuda_runtime_api.h>

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "shardwright/tests/rig/rig.h"

namespace shardwright::rig {

// Says which documented rule a call broke, and returns `code`.
template <typename Code>
Code Refuse(Code code, std::string_view rule) {
  std::cerr << "rig: " << rule << "\n";
  return code;
}

// The calling thread's current GPU.
int& CurrentGpu();

// The live NCCL communicators on a GPU.
int CommunicatorsOn(int gpu);

// Returns false, to be called again later, if it needs another thread first.
using Task = std::function<bool()>;

struct Queue {
  int gpu = 0;
  int priority = 0;
  std::deque<Task> tasks;
  int64_t finished = 0;
  bool running = false;
  // While a stream captures, this stands in its queue's place, and never runs.
  std::shared_ptr<Queue> captures_for;
};

// The point at which a queue has finished so many tasks.
struct Mark {
  std::shared_ptr<Queue> queue;
  int64_t tasks = 0;
};

inline Mark EndOf(const std::shared_ptr<Queue>& queue) {
  return {queue, queue->finished + std::ssize(queue->tasks)};
}

// Where a range of addresses is: a GPU's number, or one of these.
inline constexpr int kPinned = -1;
inline constexpr int kPageable = -2;
inline constexpr int kOverrun = -3;  // It runs off the end of an allocation.

// Holds the machine's one lock for its lifetime. Every stand-in begins with
// one.
class Call {
 public:
  Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  // Runs work until `mark`, waiting for other threads if it must.
  void Await(const Mark& mark);

 private:
  std::unique_lock<std::mutex> lock_;
};

class Machine {
 public:
  static Machine& Get();

  // Filled with ones, so that its floats are NaN, and followed by a page that
  // faults. Null if the GPU has no room.
  void* Allocate(size_t bytes, int place);
  void Free(void* data);
  bool IsAllocation(const void* data) const;
  int PlaceOf(const void* data, size_t bytes) const;
  int64_t UsedBytes(int gpu) const;

  // Makes the memory that `gpu` can reach accessible, and touching any other
  // GPU's a segmentation fault. Between calls no GPU's memory is accessible.
  void ExposeTo(int gpu);
  void ExposeAll();

  // Null for a handle that is not a live stream's. The default stream is not
  // emulated.
  std::shared_ptr<Queue> FindStream(cudaStream_t stream) const;

  // Runs work until `mark`. False if it cannot get there yet.
  static bool Reach(const Mark& mark);

  Options options;
  Launches launches;
  // How far the clock of events is ahead of the host's.
  std::chrono::steady_clock::duration clock_lead = {};
  // A kernel's failure, which every later call reports.
  cudaError_t fault = cudaSuccess;
  std::map<cudaStream_t, std::shared_ptr<Queue>> streams;
  std::set<std::pair<int, int>> peers;  // From, to.
  std::set<std::vector<int64_t>> loaded_matmuls;

 private:
  friend class Call;

  struct Allocation {
    size_t bytes;
    int place;
    std::byte* pages;
    size_t page_bytes;
    bool exposed;
  };

  Machine();
  void Expose(const std::function<bool(int gpu)>& wanted);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<uintptr_t, Allocation> allocations_;
};

}  // namespace shardwright::rig

#endif  // SHARDWRIGHT_TESTS_RIG_MACHINE_H_
