#ifndef SHARDWRIGHT_RUNTIME_CPU_THREAD_POOL_H_
#define SHARDWRIGHT_RUNTIME_CPU_THREAD_POOL_H_

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace shardwright::cpu {

// Spreads one loop at a time over a fixed set of threads, the caller among
// them. Idle threads yield their core and soon sleep, so they never starve
// another rank.
class ThreadPool {
 public:
  // Takes a task's index, and the thread's, which is below threads().
  using Body = absl::FunctionRef<void(int64_t task, int thread)>;

  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Runs tasks 0 to count - 1, each on whichever thread is free, and returns
  // when all are done. A result must not depend on which thread ran a task.
  void Run(int64_t count, Body body);

 private:
  void Work(int thread);
  void RunTasks(int thread);

  const Body* body_ = nullptr;  // Null tells the workers to leave.
  int64_t count_ = 0;
  std::atomic<int64_t> next_task_ = 0;
  std::atomic<uint32_t> round_ = 0;
  std::atomic<uint32_t> busy_workers_ = 0;
  std::vector<std::jthread> workers_;
};

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_RUNTIME_CPU_THREAD_POOL_H_
