#include "shardwright/kernels/cuda/cudnn/attention.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>

#include "shardwright/base/warning.h"
#include "shardwright/kernels/cuda/cudnn/problem.h"
#include "shardwright/kernels/cuda/cudnn/trial.h"
#include "shardwright/kernels/cuda/flash/flash.h"
#include "shardwright/kernels/cuda/ragged.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda::cudnn {
namespace {

// Up to 9.15.0, for a key length that is no multiple of 128, the front end
// copies the lengths from a temporary. A captured graph would keep the dead
// pointer, and train on wrong gradients.
constexpr int64_t kOldestVersion = 91501;

absl::StatusOr<Planner> OpenIfSound() {
  SW_ASSIGN_OR_RETURN(const int64_t version, LoadedVersion());
  if (version >= kOldestVersion) return OpenPlanner();
  return Invalid("it is version ", version / 10000, ".", version / 100 % 100,
                 ".", version % 100, ", and 9.15.1 or later is needed");
}

bool IsAligned(const Buffer& buffer) {
  return reinterpret_cast<uintptr_t>(buffer.data) % 16 == 0;
}

// Runs `plan` on the long samples of packed rows, and then our kernel on the
// rest. Ours comes last, so it does not matter what cuDNN leaves between
// samples.
Bound BindRagged(const KernelCall& call, const Kernel& plan) {
  const catalog::RaggedLayout layout = RaggedLayoutOf(call);
  KernelCall rest = call;
  rest.workspace = call.workspace.subspan(layout.bytes);
  const Bound own = flash::Bind(
      rest, reinterpret_cast<const uint8_t*>(&call.workspace[layout.taken]));
  return call.op == "attention" ? InSequence({BindListSamples(call), plan,
                                              BindCopyStats(call), own})
                                : InSequence({BindListSamples(call),
                                              BindCopyStats(call), plan, own});
}

// One rank's cuDNN.
class Attention {
 public:
  Attention(int gpu, const Target& target) : gpu_(gpu), target_(target) {}

  Bound Bind(const KernelCall& call) {
    SW_RETURN_IF_ERROR(SelectGpu(gpu_));
    Bound kernel = BindTried(call);
    if (kernel.ok()) return kernel;
    WarnOnce(absl::StrCat(
        "attention runs without cuDNN, and so more slowly than planned: ",
        kernel.status().message(),
        ". compile.disable=[cudnn_attention] chooses that in silence."));
    return flash::Bind(call);
  }

 private:
  Bound BindTried(const KernelCall& call) {
    if (!std::ranges::all_of(call.inputs, IsAligned) ||
        !std::ranges::all_of(call.outputs, IsAligned)) {
      return Invalid("a tensor does not begin on a multiple of 16 bytes");
    }
    // The two directions stand or fall together.
    Problem kind = ProblemOf(call);
    kind.backward = false;
    kind.workspace_bytes = 0;
    const auto [trial, is_new] = trials_.try_emplace(kind);
    if (is_new) {
      trial->second = CompareOnSmallCase(
          call, gpu_, target_,
          [this](const KernelCall& small) { return BindPlan(small); },
          [](const KernelCall& small) { return flash::Bind(small); });
    }
    SW_RETURN_IF_ERROR(trial->second);
    return BindPlan(call);
  }

  Bound BindPlan(const KernelCall& call) {
    if (!planner_) planner_ = OpenIfSound();
    SW_RETURN_IF_ERROR(planner_->status());
    const Problem problem = ProblemOf(call);
    const auto [plan, is_new] = plans_.try_emplace(problem);
    if (is_new) plan->second = (**planner_)(problem);
    SW_RETURN_IF_ERROR(plan->second.status());
    CudaStream* stream = &CudaStream::From(*call.stream);
    const Kernel kernel = [plan = *plan->second, at = AddressesOf(call),
                           stream] {
      SW_RETURN_IF_ERROR(stream->Select());
      return plan(at, stream->handle());
    };
    if (is_new) stream->LoadCode(kernel);
    return problem.ragged() ? BindRagged(call, kernel) : kernel;
  }

  int gpu_;
  Target target_;
  std::optional<absl::StatusOr<Planner>> planner_;
  std::map<Problem, absl::Status> trials_;
  std::map<Problem, absl::StatusOr<Plan>> plans_;
};

}  // namespace

Binder MakeBinder(int gpu, const Target& target) {
  return std::bind_front(&Attention::Bind,
                         std::make_shared<Attention>(gpu, target));
}

}  // namespace shardwright::cuda::cudnn
