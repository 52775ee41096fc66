#include "shardwright/kernels/cuda/cudnn/attention.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>

#include "shardwright/base/warning.h"
#include "shardwright/kernels/attention_heads.h"
#include "shardwright/kernels/cuda/cudnn/trial.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda {
namespace {

cudnn::Addresses AddressesOf(const KernelCall& call) {
  const Qkv operands = Qkv::Operands(call);
  cudnn::Addresses at{.q = operands.q.data,
                      .k = operands.k.data,
                      .v = operands.v.data,
                      .workspace = call.workspace.data()};
  if (call.op == "attention") {
    at.out = call.outputs[0].data;
    at.lse = call.outputs[1].data;
    return at;
  }
  const Qkv gradients = Qkv::Gradients(call);
  at.out = call.inputs[3].data;
  at.lse = call.inputs[4].data;
  at.dout = call.inputs[5].data;
  at.dq = gradients.q.data;
  at.dk = gradients.k.data;
  at.dv = gradients.v.data;
  return at;
}

bool IsAligned(const Buffer& buffer) {
  return reinterpret_cast<uintptr_t>(buffer.data) % 16 == 0;
}

// One rank's cuDNN, which is opened when the first call wants it.
class Chooser {
 public:
  Chooser(int gpu, Binder own) : gpu_(gpu), own_(std::move(own)) {}

  Bound Bind(const KernelCall& call) {
    if (!call.attributes.Bool("cudnn")) return own_(call);
    SW_RETURN_IF_ERROR(SelectGpu(gpu_));
    Bound kernel = BindTried(call);
    if (kernel.ok()) return kernel;
    WarnOnce(absl::StrCat(
        "attention runs without cuDNN, and far more slowly: ",
        kernel.status().message(),
        ". compile.disable=[cudnn_attention] chooses that in silence."));
    return own_(call);
  }

 private:
  Bound BindTried(const KernelCall& call) {
    if (!std::ranges::all_of(call.inputs, IsAligned) ||
        !std::ranges::all_of(call.outputs, IsAligned)) {
      return Invalid("a tensor does not begin on a multiple of 16 bytes");
    }
    // The two directions stand or fall together.
    cudnn::Problem kind = CudnnProblemOf(call);
    kind.backward = false;
    kind.workspace_bytes = 0;
    const auto [trial, is_new] = trials_.try_emplace(kind);
    if (is_new) {
      trial->second = cudnn::CompareOnSmallCase(
          call, gpu_,
          [this](const KernelCall& small) { return BindPlan(small); }, own_);
    }
    SW_RETURN_IF_ERROR(trial->second);
    return BindPlan(call);
  }

  Bound BindPlan(const KernelCall& call) {
    if (!planner_) planner_ = cudnn::OpenPlanner();
    SW_RETURN_IF_ERROR(planner_->status());
    const cudnn::Problem problem = CudnnProblemOf(call);
    const auto [plan, is_new] = plans_.try_emplace(problem);
    if (is_new) plan->second = (**planner_)(problem);
    SW_RETURN_IF_ERROR(plan->second.status());
    return Kernel([plan = *plan->second, at = AddressesOf(call),
                   stream = &CudaStream::From(*call.stream)] {
      SW_RETURN_IF_ERROR(stream->Select());
      return plan(at, stream->handle());
    });
  }

  int gpu_;
  Binder own_;
  std::optional<absl::StatusOr<cudnn::Planner>> planner_;
  std::map<cudnn::Problem, absl::Status> trials_;
  std::map<cudnn::Problem, absl::StatusOr<cudnn::Plan>> plans_;
};

}  // namespace

cudnn::Problem CudnnProblemOf(const KernelCall& call) {
  const Qkv operands = Qkv::Operands(call);
  const TensorType& q = operands.q.type;
  const int64_t window = call.attributes.Int("window");
  return {.backward = call.op == "attention_grad",
          .dtype = q.dtype,
          .batch = q.dim(0),
          .length = q.dim(1),
          .keys = operands.k.type.dim(1),
          .heads = q.dim(2),
          .key_heads = operands.k.type.dim(2),
          .size = q.dim(3),
          .query_stride = operands.q.stride,
          .key_stride = operands.k.stride,
          .scale = static_cast<float>(call.attributes.Float("scale")),
          .causal = call.attributes.Bool("causal"),
          .window = window < q.dim(1) ? window : 0,
          .workspace_bytes = std::ssize(call.workspace)};
}

void AddCudnnAttention(int gpu, Binders& binders) {
  const auto chooser = std::make_shared<Chooser>(gpu, binders.at("attention"));
  for (const char* op : {"attention", "attention_grad"}) {
    binders[op] = [chooser](const KernelCall& call) {
      return chooser->Bind(call);
    };
  }
}

}  // namespace shardwright::cuda
