#include "shardwright/kernels/cuda/library.h"

#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/kernels/cuda/attention.h"
#include "shardwright/kernels/cuda/binders.h"
#include "shardwright/kernels/cuda/delta/delta.h"
#include "shardwright/kernels/cuda/fp8/casts.h"
#include "shardwright/kernels/cuda/fp8_matmul.h"
#include "shardwright/kernels/cuda/grouped/binder.h"
#include "shardwright/kernels/cuda/jit/chain.h"
#include "shardwright/kernels/cuda/matmul.h"
#include "shardwright/kernels/parts/parts.h"
#include "shardwright/runtime/cuda/cuda_device.h"
#include "shardwright/runtime/custom_kernels.h"

namespace shardwright::cuda {
namespace {

absl::StatusOr<Kernel> BindCustom(const KernelCall& call) {
  const CustomKernels* kernels = FindCustomKernels(call.op);
  if (kernels == nullptr)
    return Internal("there is no CUDA kernel for ", call.op);
  if (!kernels->cuda) {
    return Invalid(
        "the op was registered with no CUDA kernel; add one, or use "
        "device=cpu");
  }
  return [call, kernels]() -> absl::Status {
    const CudaStream& stream = CudaStream::From(*call.stream);
    SW_RETURN_IF_ERROR(stream.Select());
    return kernels->cuda(call, stream.handle());
  };
}

class CudaKernelLibrary : public KernelLibrary {
 public:
  explicit CudaKernelLibrary(Binders binders) : binders_(std::move(binders)) {}

  absl::StatusOr<Kernel> Bind(const KernelCall& call) override {
    const auto binder = binders_.find(call.op);
    if (binder == binders_.end()) return BindCustom(call);
    Bound whole = binder->second(call);
    if (whole.status() != LeaveToParts()) return whole;
    std::vector<Bound> parts;
    for (const KernelCall& part : PartsOf(call)) parts.push_back(Bind(part));
    return InSequence(std::move(parts));
  }

  absl::Status Sum(Stream& stream, DType dtype, void* to,
                   std::span<const void* const> from, int64_t count) override {
    if (count == 0) return absl::OkStatus();
    SW_ASSIGN_OR_RETURN(const Kernel sum,
                        BindSum(stream, dtype, to, from, count));
    return sum();
  }

 private:
  Binders binders_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<KernelLibrary>> CreateKernelLibrary(int gpu) {
  Binders binders = {{"delta_rule", delta::BindForward},
                     {"delta_rule_grad", delta::BindBackward}};
  AddElementwiseKernels(binders);
  AddFp8CastKernels(binders);
  AddEmbeddingGradKernels(binders);
  AddGenerationKernels(binders);
  AddJoinedKernels(binders);
  AddLayoutKernels(binders);
  AddLookupKernels(binders);
  AddNormalizationKernels(binders);
  AddRecurrentKernels(binders);
  AddReductionKernels(binders);
  AddRotaryKernels(binders);
  AddRoutingKernels(binders);
  AddSoftmaxKernels(binders);
  AddUpdateKernels(binders);
  SW_RETURN_IF_ERROR(AddNormGradKernels(gpu, binders));
  SW_RETURN_IF_ERROR(AddChainKernel(gpu, binders));
  SW_RETURN_IF_ERROR(AddFp8MatmulKernels(binders));
  SW_RETURN_IF_ERROR(AddMatmulKernels(gpu, binders));
  SW_RETURN_IF_ERROR(AddAttentionKernels(gpu, binders));
  SW_RETURN_IF_ERROR(grouped::AddKernels(gpu, binders));
  return std::make_unique<CudaKernelLibrary>(std::move(binders));
}

}  // namespace shardwright::cuda
