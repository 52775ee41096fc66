#include "shardwright/kernels/cpu/peak.h"

#include <algorithm>
#include <chrono>
#include <memory>

#include "shardwright/base/status.h"
#include "shardwright/ir/op.h"
#include "shardwright/kernels/catalog/catalog.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/runtime/cpu/cpu_device.h"

namespace shardwright::cpu {

absl::StatusOr<double> MeasurePeakFlops(DType dtype) {
  constexpr int64_t kSide = 256;
  constexpr int kRuns = 16;
  const OpDef& op = *FindOp("matmul");
  const TensorType square{dtype, {kSide, kSide}};
  Signature signature{{square, square}, {square}};
  SW_RETURN_IF_ERROR(InferTypes(op, signature));
  const int64_t bytes = square.bytes();
  const int64_t scratch =
      catalog::ChooseKernel(op, signature, {}).workspace_bytes;

  CpuDevice device(1);
  SW_ASSIGN_OR_RETURN(
      const Memory memory,
      device.Allocate((3 * bytes) + scratch, MemoryKind::kHost));
  std::fill_n(memory.get(), 2 * bytes, std::byte{0});
  SW_ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream,
                      device.CreateStream(StreamKind::kCompute));
  Binders binders;
  AddMatmulKernels(binders);
  SW_ASSIGN_OR_RETURN(
      const Work work,
      binders[op.name](
          {.op = op.name,
           .attributes = signature.attributes,
           .inputs = {{square, memory.get()}, {square, memory.get() + bytes}},
           .outputs = {{square, memory.get() + (2 * bytes)}},
           .workspace = {memory.get() + (3 * bytes),
                         static_cast<size_t>(scratch)},
           .stream = stream.get()}));

  ThreadPool alone(1);
  auto least = std::chrono::duration<double>::max();
  for (int run = 0; run < kRuns; ++run) {
    const auto start = std::chrono::steady_clock::now();
    SW_RETURN_IF_ERROR(work(alone));
    least = std::min<decltype(least)>(least,
                                      std::chrono::steady_clock::now() - start);
  }
  return static_cast<double>(op.flops(signature)) / least.count();
}

}  // namespace shardwright::cpu
