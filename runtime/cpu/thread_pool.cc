#include "shardwright/runtime/cpu/thread_pool.h"

#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace shardwright::cpu {
namespace {

// Kernels follow each other within microseconds, and waking a sleeping thread
// takes tens of them. So look for a while, yielding to any thread with work.
void WaitWhile(const std::atomic<uint32_t>& word, uint32_t value) {
  const auto patience =
      std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  while (word.load() == value) {
    if (std::chrono::steady_clock::now() < patience) {
      std::this_thread::yield();
    } else {
      word.wait(value);
    }
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  // If the system refuses a thread, those before it must leave to be joined.
  absl::Cleanup dismiss = [this] {
    ++round_;
    round_.notify_all();
  };
  for (int thread = 1; thread < threads; ++thread) {
    workers_.emplace_back([this, thread] { Work(thread); });
  }
  std::move(dismiss).Cancel();
}

ThreadPool::~ThreadPool() {
  body_ = nullptr;
  ++round_;
  round_.notify_all();
}

void ThreadPool::Run(int64_t count, Body body) {
  if (workers_.empty() || count <= 1) {
    for (int64_t task = 0; task < count; ++task) body(task, 0);
    return;
  }
  body_ = &body;
  count_ = count;
  next_task_ = 0;
  busy_workers_ = workers_.size();
  ++round_;
  round_.notify_all();
  RunTasks(0);
  while (const uint32_t busy = busy_workers_.load()) {
    WaitWhile(busy_workers_, busy);
  }
}

void ThreadPool::Work(int thread) {
  for (uint32_t round = 0;; ++round) {
    WaitWhile(round_, round);
    if (body_ == nullptr) return;
    RunTasks(thread);
    if (--busy_workers_ == 0) busy_workers_.notify_one();
  }
}

void ThreadPool::RunTasks(int thread) {
  for (int64_t task = next_task_++; task < count_; task = next_task_++) {
    (*body_)(task, thread);
  }
}

}  // namespace shardwright::cpu
