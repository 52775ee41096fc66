// A CPU device whose streams stall at random, to bring out any missing wait.

#ifndef SHARDWRIGHT_TESTS_RUNTIME_JITTER_H_
#define SHARDWRIGHT_TESTS_RUNTIME_JITTER_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <random>
#include <thread>
#include <utility>

#include "shardwright/runtime/cpu/cpu_device.h"

namespace shardwright::testing {

class JitterStream : public cpu::CpuStream {
 public:
  JitterStream(int threads, uint32_t seed)
      : CpuStream(threads), random_(seed) {}

  // A few long stalls let other streams get far ahead; many short ones would
  // average out.
  void Enqueue(Task task) override {
    const std::chrono::microseconds stall(random_() % 16 == 0 ? random_() % 2000
                                                              : 0);
    CpuStream::Enqueue([stall, task = std::move(task)](cpu::ThreadPool& pool) {
      std::this_thread::sleep_for(stall);
      return task(pool);
    });
  }

 private:
  std::mt19937 random_;
};

class JitterDevice : public cpu::CpuDevice {
 public:
  JitterDevice(int threads, uint32_t seed)
      : CpuDevice(threads), random_(seed) {}

  // All of a CPU device's streams are made by this.
  absl::StatusOr<std::unique_ptr<Stream>> CreateHostStream(
      int threads) override {
    return std::make_unique<JitterStream>(threads, random_());
  }

 private:
  std::mt19937 random_;
};

}  // namespace shardwright::testing

#endif  // SHARDWRIGHT_TESTS_RUNTIME_JITTER_H_
