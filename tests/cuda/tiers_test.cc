#include "shardwright/tests/runtime/tiers.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <thread>

#include "shardwright/runtime/cpu/cpu_device.h"
#include "shardwright/runtime/cuda/cuda_device.h"
#include "shardwright/tests/cuda/gpus.h"

namespace shardwright::cuda {
namespace {

// Holds a host stream until the returned promise is kept, or goes.
std::promise<void> Block(Stream& stream) {
  std::promise<void> gate;
  cpu::CpuStream::From(stream).Enqueue(
      [open = gate.get_future().share()](cpu::ThreadPool& /*pool*/) {
        open.wait();
        return absl::OkStatus();
      });
  return gate;
}

TEST_CASE("the GPU waits for a host stream's record, and not for a later one",
          "[tiers]") {
  const std::vector<Backend> ranks = OpenRanks(2);
  Device& device = *ranks[1].device;
  const Memory pinned = Must(device.Allocate(1, MemoryKind::kHost));
  const Memory gpu = Upload(ranks[1], std::vector<uint8_t>{0});
  const auto event = Must(device.CreateEvent());
  const auto host = Must(device.CreateHostStream(1));
  const auto stream = NewStream(ranks[1]);

  std::promise<void> first = Block(*host);
  Must(host->Memset(pinned.get(), 7, 1));
  Must(host->Record(*event));
  Must(stream->Wait(*event));
  Must(stream->Copy(gpu.get(), pinned.get(), 1));
  const std::promise<void> second = Block(*host);
  Must(host->Record(*event));

  for (int i = 0; i < 3; ++i) {
    CHECK_FALSE(Must(CudaStream::From(*stream).Idle()));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  first.set_value();
  CHECK(Download<uint8_t>(*stream, gpu.get(), 1).at(0) == 7);
}

TEST_CASE("a host stream waits for the GPU's record, and not for a later one",
          "[tiers]") {
  constexpr int64_t kBytes = 1 << 20;
  const std::vector<Backend> ranks = OpenRanks(1);
  Device& device = *ranks[0].device;
  const Memory pinned = Must(device.Allocate(kBytes, MemoryKind::kHost));
  const Memory gpu = Upload(ranks[0], std::vector<uint8_t>(kBytes, 7));
  std::vector<uint8_t> seen(kBytes);
  const auto event = Must(device.CreateEvent());
  const auto host = Must(device.CreateHostStream(1));
  const auto blocked = Must(device.CreateHostStream(1));
  const auto stream = NewStream(ranks[0]);

  Must(host->Wait(*event));  // Never recorded.
  Must(stream->Copy(pinned.get(), gpu.get(), kBytes));
  Must(stream->Record(*event));
  Must(host->Wait(*event));
  Must(host->Copy(seen.data(), pinned.get(), kBytes));
  const std::promise<void> gate = Block(*blocked);
  Must(blocked->Record(*event));

  // Time for a thread that does not wait to get ahead.
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  Must(host->Synchronize());
  CHECK(std::ranges::count(seen, 7) == kBytes);
}

TEST_CASE("tensors take every route between the tiers", "[tiers]") {
  testing::CheckEveryRoute(OpenRanks(1).front());
}

TEST_CASE("throttled copies take turns, and their time", "[tiers]") {
  testing::CheckThrottles(OpenRanks(1).front());
}

TEST_CASE("a truncated scratch file fails the step", "[tiers]") {
  testing::CheckTruncationFailsTheStep(OpenRanks(1).front());
}

}  // namespace
}  // namespace shardwright::cuda
