// The op case table on the CUDA kernels.

#include "shardwright/base/bfloat16.h"
#include "shardwright/conformance/harness.h"
#include "shardwright/tests/conformance/cpu_backend.h"
#include "shardwright/tests/cuda/gpus.h"

namespace shardwright::cuda {
namespace {

using conformance::Entry;
using conformance::OpTable;
using conformance::Sizes;

// The last GPU, so that a call that forgets to select it goes wrong.
struct Gpu {
  std::vector<Backend> ranks = OpenRanks(RequireGpus());
  std::unique_ptr<Stream> stream = NewStream(ranks.back());
  conformance::Backend backend = {stream.get(),
                                  ranks.back().device.get(),
                                  ranks.back().kernels.get(),
                                  {.device = DeviceKind::kCuda}};
};

TEST_CASE("kernels match their references and the CPU", "[kernels]") {
  const Gpu gpu;
  conformance::CpuBackend cpu(1);
  for (const Entry& entry : OpTable()) {
    CHECK(CheckForward(gpu.backend, entry, Sizes::kAll) == absl::OkStatus());
    CHECK(CheckAgreement(gpu.backend, cpu.get(), entry, Sizes::kAll) ==
          absl::OkStatus());
  }
  CHECK(CheckSum(gpu.backend, Sizes::kAll) == absl::OkStatus());
}

TEST_CASE("gradients match finite differences", "[kernels]") {
  const Gpu gpu;
  for (const Entry& entry : OpTable()) {
    CHECK(CheckGradient(gpu.backend, entry) == absl::OkStatus());
  }
}

TEST_CASE("a tensor too large for one launch is refused", "[kernels]") {
  const Gpu gpu;
  const Buffer x = {{DType::kF32, {1 << 16, 1 << 15, 2}}};
  const absl::StatusOr<Kernel> kernel =
      gpu.backend.kernels->Bind({.op = "softmax",
                                 .inputs = {x},
                                 .outputs = {x},
                                 .stream = gpu.stream.get()});
  CHECK(kernel.status().code() == absl::StatusCode::kInvalidArgument);
}

// Hidden, because it takes 5 GB.
TEST_CASE("kernels index beyond 32 bits", "[.hardware]") {
  constexpr int64_t kRows = int64_t{48} * 1024;
  constexpr int64_t kWidth = 50304;
  const Gpu gpu;
  const TensorType type = {DType::kBF16, {kRows, kWidth}};
  const Memory memory =
      Must(gpu.backend.device->Allocate(type.bytes(), MemoryKind::kDevice));
  const Memory ids = Upload(gpu.ranks.back(), std::vector<int32_t>{kRows - 1});
  const Buffer table = {type, memory.get()};
  const auto run = [&](KernelCall call) {
    call.stream = gpu.stream.get();
    const Kernel kernel = Must(gpu.backend.kernels->Bind(call));
    Must(kernel());
    Must(gpu.stream->Synchronize());
  };
  run({"fill", {{"value", 3.0}}, {}, {table}});
  const Memory row = Upload(gpu.ranks.back(), std::vector<uint16_t>(kWidth));
  run({"embedding",
       {},
       {table, {{DType::kI32, {1}}, ids.get()}},
       {{{DType::kBF16, {1, kWidth}}, row.get()}}});
  CHECK(Download<uint16_t>(*gpu.stream, row.get(), kWidth) ==
        std::vector<uint16_t>(kWidth, FloatToBFloat16(3)));
}

}  // namespace
}  // namespace shardwright::cuda
