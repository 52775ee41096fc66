#include "shardwright/kernels/catalog/fp8.h"

#include "shardwright/base/integer.h"
#include "shardwright/ir/fp8.h"
#include "shardwright/ir/matmul_form.h"
#include "shardwright/kernels/catalog/products.h"

namespace shardwright::catalog {

double Fp8Speedup(const Target& target) {
  // From Ada on, every card's data sheet gives fp8 twice the 16-bit rate. By
  // estimate, cuBLASLt reaches a smaller share of that peak, as it must move
  // the tensor cores' short sums to fp32 as it goes.
  constexpr double kPeakRatio = 2;
  constexpr double kShare = 0.875;
  return target.architecture >= fp8::kLeastArchitecture ? kPeakRatio * kShare
                                                        : 1;
}

Signature WidenedFp8Matmul(const TensorType& a, const TensorType& b) {
  return {{{DType::kBF16, a.shape}, {DType::kBF16, b.shape}},
          {{DType::kF32, {a.dim(0), b.dim(0)}}},
          MatmulForm{.transpose_b = true}.ToAttributes()};
}

KernelChoice ChooseFp8Matmul(const Signature& s, const Target& target) {
  const auto at = fp8::MatmulOperands::Of(s.attributes, s.inputs.size());
  const Signature widened =
      WidenedFp8Matmul(s.inputs[at.a()], s.inputs[at.b()]);
  int64_t workspace = ChooseMatmul(widened, target).workspace_bytes;
  if (target.device == DeviceKind::kCuda) {
    return {.name = "cublaslt_fp8",
            .unit = Unit::kTensorCores,
            .efficiency = Fp8Speedup(target),
            .workspace_bytes = workspace};
  }
  for (const TensorType& type :
       {widened.inputs[0], widened.inputs[1], widened.outputs[0]}) {
    workspace += RoundUp(type.bytes(), kWidenedAlignment);
  }
  return {.name = "cpu_emulated_fp8",
          .unit = Unit::kCpuNarrow,
          .workspace_bytes = workspace};
}

}  // namespace shardwright::catalog
