#include "shardwright/kernels/cuda/attention.h"

#include <string_view>

#include "shardwright/kernels/catalog/attention.h"
#include "shardwright/kernels/cuda/cudnn/attention.h"
#include "shardwright/kernels/cuda/flash/flash.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda {

absl::Status AddAttentionKernels(int gpu, Binders& binders) {
  SW_ASSIGN_OR_RETURN(const int architecture, ArchitectureOf(gpu));
  const Target target{.device = DeviceKind::kCuda,
                      .architecture = architecture};
  const Binder bind = [target, with_cudnn = cudnn::MakeBinder(gpu, target)](
                          const KernelCall& call) {
    Signature signature{.attributes = call.attributes};
    for (const Buffer& input : call.inputs) {
      signature.inputs.push_back(input.type);
    }
    const std::string_view kernel =
        catalog::ChooseAttention(signature, call.op == "attention_grad", target)
            .name;
    if (kernel == catalog::kCudnn) return with_cudnn(call);
    return kernel == catalog::kFlash ? flash::Bind(call)
                                     : BindAttentionFp32(call);
  };
  binders["attention"] = bind;
  binders["attention_grad"] = bind;
  return absl::OkStatus();
}

}  // namespace shardwright::cuda
