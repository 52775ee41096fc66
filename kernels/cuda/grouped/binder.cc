#include "shardwright/kernels/cuda/grouped/binder.h"

#include <map>
#include <memory>
#include <string_view>
#include <tuple>

#include "shardwright/base/warning.h"
#include "shardwright/kernels/catalog/products.h"
#include "shardwright/kernels/cuda/cutlass/groups.h"
#include "shardwright/kernels/cuda/cutlass/trial.h"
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

// One rank's CUTLASS, which passes a trial for each kind of problem it is
// given.
class TriedCutlass {
 public:
  explicit TriedCutlass(int gpu) : gpu_(gpu) {}

  Bound Bind(const KernelCall& call, const Problem& p) {
    const auto [trial, is_new] = trials_.try_emplace(
        {p.product, p.addend != nullptr, p.a.width, p.c.width});
    if (is_new) {
      trial->second =
          TryCutlass(gpu_, *call.stream, p, std::ssize(call.workspace));
    }
    SW_RETURN_IF_ERROR(trial->second);
    return BindCutlass(*call.stream, p, call.workspace);
  }

 private:
  int gpu_;
  std::map<std::tuple<Product, bool, int, int>, absl::Status> trials_;
};

}  // namespace

absl::Status AddKernels(int gpu, Binders& binders) {
  SW_ASSIGN_OR_RETURN(const int architecture, ArchitectureOf(gpu));
  const Target target{.device = DeviceKind::kCuda,
                      .architecture = architecture};
  const Binder bind = [target, cutlass = std::make_shared<TriedCutlass>(gpu)](
                          const KernelCall& call) -> Bound {
    const std::string_view kernel = KernelFor(call, target);
    if (kernel == catalog::kGroupedFp32) return BindGroupedFp32(call);
    SW_ASSIGN_OR_RETURN(const Problem problem, Problem::Of(call));
    if (kernel == catalog::kCutlass) {
      Bound tried = cutlass->Bind(call, problem);
      if (tried.ok()) return tried;
      WarnOnce(absl::StrCat(
          "experts run without CUTLASS, and so more slowly than planned: ",
          tried.status().message(),
          ". compile.disable=[cutlass_experts] chooses that in silence."));
    }
    return BindMma(*call.stream, problem);
  };
  for (const char* op :
       {"matmul_grouped", "matmul_grouped_grad", "matmul_grouped_grad_add"}) {
    binders[op] = bind;
  }
  return absl::OkStatus();
}

}  // namespace shardwright::cuda::grouped
