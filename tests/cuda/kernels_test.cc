// The op case table on the CUDA kernels.

#include "absl/strings/str_split.h"
#include "shardwright/base/bfloat16.h"
#include "shardwright/conformance/harness.h"
#include "shardwright/tests/conformance/cpu_backend.h"
#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/cuda/warnings.h"

namespace shardwright::cuda {
namespace {

using conformance::Entry;
using conformance::OpTableFor;
using conformance::Sizes;

// The last GPU, so that a call that forgets to select it goes wrong.
struct Gpu {
  std::vector<Backend> ranks = OpenRanks(RequireGpus());
  std::unique_ptr<Stream> stream = NewStream(ranks.back());
  conformance::Backend backend = {stream.get(), ranks.back().device.get(),
                                  ranks.back().kernels.get(),
                                  Must(Describe()).target};
};

// The kernel that an entry's cases ask for, if any.
std::string KernelOf(const Entry& entry) {
  const Attribute* kernel = entry.cases.front().attributes.Find("kernel");
  return kernel == nullptr ? "" : std::get<std::string>(*kernel);
}

// Checks the entries that ask for `kernel` against their references, the CPU
// and finite differences, in one type or in all.
void CheckEntries(std::string_view kernel, std::optional<DType> only = {}) {
  const Gpu gpu;
  conformance::CpuBackend cpu(1);
  const Warnings warnings;
  int checked = 0;
  for (Entry entry : OpTableFor(gpu.backend.target)) {
    if (KernelOf(entry) != kernel) continue;
    if (only) entry.dtypes = {*only};
    CHECK(CheckForward(gpu.backend, entry, Sizes::kAll) == absl::OkStatus());
    CHECK(CheckAgreement(gpu.backend, cpu.get(), entry, Sizes::kAll) ==
          absl::OkStatus());
    CHECK(CheckGradient(gpu.backend, entry) == absl::OkStatus());
    ++checked;
  }
  CHECK(checked > 0);
  // Only the cases that are misaligned on purpose may fall back.
  for (const std::string_view line :
       absl::StrSplit(warnings.text(), '\n', absl::SkipEmpty())) {
    CAPTURE(line);
    CHECK(line.find("multiple of 16 bytes") != std::string_view::npos);
  }
}

TEST_CASE("kernels match their references and the CPU", "[kernels]") {
  CheckEntries("");
  CHECK(CheckSum(Gpu().backend, Sizes::kAll) == absl::OkStatus());
}

TEST_CASE("flash attention matches its references and the CPU",
          "[kernels][flash]") {
  CheckEntries("flash");
}

// One for each type, as cuDNN compiles a kernel for every case.
TEST_CASE("cuDNN's attention conforms in bf16", "[cudnn]") {
  CheckEntries("cudnn", DType::kBF16);
}

TEST_CASE("cuDNN's attention conforms in f16", "[cudnn]") {
  CheckEntries("cudnn", DType::kF16);
}

TEST_CASE("CUTLASS's grouped matmul conforms", "[cutlass]") {
  CheckEntries("cutlass");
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
