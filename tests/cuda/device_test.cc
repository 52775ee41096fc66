#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "shardwright/runtime/cuda/cuda_device.h"
#include "shardwright/tests/cuda/gpus.h"

namespace shardwright::cuda {
namespace {

using Bytes = std::vector<uint8_t>;

TEST_CASE("copies pass through pinned and device memory in order", "[device]") {
  const std::vector<Backend> ranks = OpenRanks(1);
  const Memory host = Must(ranks[0].device->Allocate(4, MemoryKind::kHost));
  const Memory gpu = Upload(ranks[0], Bytes(8, 0));
  const auto stream = NewStream(ranks[0]);
  CHECK(reinterpret_cast<uintptr_t>(host.get()) % kAllocationAlignment == 0);
  CHECK(reinterpret_cast<uintptr_t>(gpu.get()) % kAllocationAlignment == 0);

  std::memcpy(host.get(), Bytes{1, 2, 3, 4}.data(), 4);
  Must(stream->Copy(gpu.get(), host.get(), 4));
  Must(stream->Memset(gpu.get() + 1, 9, 2));
  Must(stream->Copy(gpu.get() + 5, gpu.get() + 2, 2));
  CHECK(Download<uint8_t>(*stream, gpu.get(), 8) ==
        Bytes{1, 9, 9, 4, 0, 9, 4, 0});
}

TEST_CASE("a wait holds until the place where the event stood", "[device]") {
  const std::vector<Backend> ranks = OpenRanks(2);
  const Memory from = Upload(ranks[1], Bytes(1 << 20, 0));
  const auto event = Must(ranks[1].device->CreateEvent());
  const auto writer = NewStream(ranks[1]);
  const auto idle = NewStream(ranks[1]);
  const auto reader = NewStream(ranks[0], StreamKind::kTransfer);

  Must(reader->Wait(*event));  // Never recorded.
  Must(writer->Memset(from.get(), 7, 1 << 20));
  Must(writer->Record(*event));
  Must(reader->Wait(*event));
  Must(idle->Record(*event));
  CHECK(std::ranges::count(Download<uint8_t>(*reader, from.get(), 1 << 20),
                           7) == 1 << 20);
}

TEST_CASE("a stream finishes its work before it goes", "[device]") {
  const std::vector<Backend> ranks = OpenRanks(1);
  const Memory gpu = Upload(ranks[0], Bytes{5});
  const Memory host = Must(ranks[0].device->Allocate(1, MemoryKind::kHost));
  *host = std::byte{0};
  Must(NewStream(ranks[0])->Copy(host.get(), gpu.get(), 1));
  CHECK(*host == std::byte{5});
}

TEST_CASE("transfer streams outrank compute streams", "[device]") {
  const std::vector<Backend> ranks = OpenRanks(1);
  const auto priority = [&](StreamKind kind) {
    const auto stream = NewStream(ranks[0], kind);
    int value = 0;
    REQUIRE(cudaStreamGetPriority(CudaStream::From(*stream).handle(), &value) ==
            cudaSuccess);
    return value;
  };
  CHECK(priority(StreamKind::kTransfer) < priority(StreamKind::kCompute));
}

TEST_CASE("any thread may launch on any GPU", "[device]") {
  const std::vector<Backend> ranks = OpenRanks(2);
  const Memory x = Upload(ranks[1], std::vector<float>{0, 0});
  const auto stream = NewStream(ranks[1]);
  const Kernel fill =
      Must(ranks[1].kernels->Bind({.op = "fill",
                                   .attributes = {{"value", 3.0}},
                                   .outputs = {{{DType::kF32, {2}}, x.get()}},
                                   .stream = stream.get()}));
  absl::Status status;
  std::thread([&] { status = fill(); }).join();
  Must(status);
  CHECK(Download<float>(*stream, x.get(), 2) == std::vector<float>{3, 3});
}

// compute-sanitizer counts the failed call as an error, so it has its own tag.
TEST_CASE("lack of memory is reported and does no harm", "[refusal]") {
  const std::vector<Backend> ranks = OpenRanks(1);
  const absl::Status status =
      ranks[0].device->Allocate(int64_t{1} << 42, MemoryKind::kDevice).status();
  CHECK(status.code() == absl::StatusCode::kResourceExhausted);
  CHECK(status.message().starts_with("GPU 0 has no room for 4.0 TiB"));
  const Memory x = Upload(ranks[0], Bytes{1});
  CHECK(Download<uint8_t>(*NewStream(ranks[0]), x.get(), 1) == Bytes{1});
}

// Hidden, because it holds only where no other program uses the GPU.
TEST_CASE("the context and libraries fit in the reserve", "[.hardware]") {
  const int gpus = RequireGpus();
  const std::vector<Backend> ranks = OpenRanks(gpus);
  size_t free = 0;
  size_t total = 0;
  Must(SelectGpu(0));
  REQUIRE(cudaMemGetInfo(&free, &total) == cudaSuccess);
  const Machine machine = Must(Describe());
  CHECK(machine.capacity_bytes - static_cast<int64_t>(free) <=
        machine.target.reserved_bytes);
}

}  // namespace
}  // namespace shardwright::cuda
