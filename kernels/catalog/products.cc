#include "shardwright/kernels/catalog/products.h"

#include <algorithm>

#include "shardwright/base/integer.h"
#include "shardwright/ir/matmul_form.h"

namespace shardwright::catalog {
namespace {

constexpr int64_t kMiB = 1 << 20;

// Of cuBLASLt's fp32 rate, by estimate. bench/kernels.cc measures it.
constexpr double kGroupedEfficiency = 0.6;

// For a product whose sums have up to `depth` terms. Each thread may pack a
// block of each matrix, after widening it from 16 bits.
KernelChoice CpuProduct(const TensorType& result, int64_t depth, DType operands,
                        const Target& target) {
  const auto padded = [](int64_t size, int64_t multiple) {
    return RoundUp(std::min(size, kMiB), multiple);
  };
  const int64_t m = padded(result.dim(-2), 16);
  const int64_t n = padded(result.dim(-1), 64);
  const int64_t k = padded(depth, 16);
  const int64_t copies = operands == DType::kF32 ? 1 : 2;
  const int64_t blocks = copies * 4 * ((m * k) + (k * n) + (m * n));
  return {.name = "cpu_matmul",
          .workspace_bytes = target.threads * std::min(2 * kMiB, blocks)};
}

}  // namespace

KernelChoice ChooseMatmul(const Signature& s, const Target& target) {
  const TensorType& a =
      s.inputs[MatmulForm::Of(s.attributes, s.inputs.size()).a()];
  const TensorType& result =
      *std::ranges::max_element(s.outputs, {}, &TensorType::bytes);
  if (target.device == DeviceKind::kCpu) {
    return CpuProduct(result, a.dim(s.attributes.Bool("transpose_a") ? -2 : -1),
                      a.dtype, target);
  }
  // cuBLASLt asks for 32 MiB on Hopper. A small product has no use for it.
  return {.name = "cublaslt",
          .unit = IsNarrow(a.dtype) ? Unit::kTensorCores : Unit::kFloat32,
          .workspace_bytes =
              std::min(32 * kMiB, RoundUp(16 * result.bytes(), kMiB))};
}

KernelChoice ChooseGroupedMatmul(const Signature& s, const Target& target) {
  if (target.device == DeviceKind::kCuda) {
    return {.name = "grouped_fp32", .efficiency = kGroupedEfficiency};
  }
  // A weight's gradient is for one group, and sums over the rows.
  const bool of_weight = s.attributes.Find("group") != nullptr;
  const TensorType& a = of_weight ? s.inputs.end()[-3] : s.inputs[0];
  return CpuProduct(s.outputs[0], a.dim(of_weight ? 0 : 1), a.dtype, target);
}

}  // namespace shardwright::catalog
