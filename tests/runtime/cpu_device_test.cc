#include "shardwright/runtime/cpu/cpu_device.h"

#include <algorithm>
#include <future>
#include <vector>

#include "catch2/catch_test_macros.hpp"
#include "shardwright/tests/io/testing.h"

namespace shardwright::cpu {
namespace {

using testing::Must;

// Holds a stream until the returned promise is kept.
std::promise<void> Block(CpuStream& stream) {
  std::promise<void> gate;
  stream.Enqueue([open = gate.get_future().share()](ThreadPool& /*pool*/) {
    open.wait();
    return absl::OkStatus();
  });
  return gate;
}

TEST_CASE("a pool runs each task once, round after round") {
  ThreadPool pool(3);
  std::vector<int> runs(100);
  for (int round = 0; round < 200; ++round) {
    pool.Run(100, [&](int64_t task, int thread) {
      if (thread >= 0 && thread < 3) ++runs[task];
    });
  }
  CHECK(std::ranges::count(runs, 200) == 100);
}

TEST_CASE("a wait is for the record before it, and not for a later one") {
  CpuDevice device(1);
  const auto event = Must(device.CreateEvent());
  CpuStream producer(1);
  CpuStream consumer(1);
  const int one = 1;
  int made = 0;
  int seen = 0;

  Must(consumer.Wait(*event));  // Never recorded, so it holds nothing.
  Must(consumer.Synchronize());

  std::promise<void> first = Block(producer);
  Must(producer.Copy(&made, &one, sizeof(int)));
  Must(producer.Record(*event));
  Must(consumer.Wait(*event));
  Must(consumer.Copy(&seen, &made, sizeof(int)));
  std::promise<void> second = Block(producer);
  Must(producer.Record(*event));

  first.set_value();
  Must(consumer.Synchronize());
  CHECK(seen == 1);
  second.set_value();
}

TEST_CASE("a stream takes more work than it queues, and reports a failure") {
  CpuStream stream(1);
  int count = 0;
  for (int i = 0; i < 20000; ++i) {
    stream.Enqueue([&](ThreadPool& /*pool*/) {
      return ++count == 5 ? absl::InternalError("fifth") : absl::OkStatus();
    });
  }
  CHECK(stream.Synchronize().message() == "fifth");
  CHECK(count == 20000);
}

TEST_CASE("an impossible allocation is an error") {
  CHECK(absl::IsResourceExhausted(
      CpuDevice(1).Allocate(int64_t{1} << 60, MemoryKind::kDevice).status()));
}

}  // namespace
}  // namespace shardwright::cpu
