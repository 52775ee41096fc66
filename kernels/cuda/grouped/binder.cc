#include "shardwright/kernels/cuda/grouped/binder.h"

#include <string_view>

#include "shardwright/kernels/catalog/products.h"
#include "shardwright/kernels/cuda/grouped/mma.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda::grouped {
namespace {

std::string_view KernelFor(const KernelCall& call, const Target& target) {
  Signature s{.attributes = call.attributes};
  for (const Buffer& input : call.inputs) s.inputs.push_back(input.type);
  for (const Buffer& output : call.outputs) s.outputs.push_back(output.type);
  return catalog::ChooseGroupedMatmul(s, target).name;
}

}  // namespace

absl::Status AddKernels(int gpu, Binders& binders) {
  SW_ASSIGN_OR_RETURN(const int architecture, ArchitectureOf(gpu));
  const Target target{.device = DeviceKind::kCuda,
                      .architecture = architecture};
  const Binder bind = [target](const KernelCall& call) -> Bound {
    const std::string_view kernel = KernelFor(call, target);
    if (kernel == catalog::kGroupedFp32) return BindGroupedFp32(call);
    SW_ASSIGN_OR_RETURN(const Problem problem, Problem::Of(call));
    return BindMma(*call.stream, problem);
  };
  for (const char* op :
       {"matmul_grouped", "matmul_grouped_grad", "matmul_grouped_grad_add"}) {
    binders[op] = bind;
  }
  return absl::OkStatus();
}

}  // namespace shardwright::cuda::grouped
