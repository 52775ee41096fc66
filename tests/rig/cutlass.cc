// A stand-in for kernels/cuda/cutlass/planner.cu: each group's product by its
// definition, from the list in device memory. Like CUTLASS it uses its
// workspace.

#include <algorithm>
#include <chrono>

#include "shardwright/kernels/cuda/cutlass/planner.h"
#include "shardwright/tests/rig/machine.h"

namespace shardwright::cuda::grouped {
namespace {

using CutlassFault = rig::Options::Cutlass;

// Whether TMA can describe the group's matrices.
bool IsDescribable(const GroupList& list, int group) {
  const auto [m, n, k] = list.size[group];
  const auto is_aligned = [](const void* data, int64_t stride) {
    return data != nullptr && reinterpret_cast<uintptr_t>(data) % 16 == 0 &&
           stride % 8 == 0;
  };
  return m > 0 && n > 0 && k > 0 &&
         is_aligned(list.a[group], list.a_stride[group]) &&
         is_aligned(list.b[group], list.b_stride[group]) &&
         is_aligned(list.addend[group], list.c_stride[group]) &&
         is_aligned(list.c[group], list.c_stride[group]);
}

void MultiplyGroup(const CutlassCall& call, int group, CutlassFault fault) {
  const GroupList& list = *call.list;
  const auto element = [](const void* data, int64_t stride, int row, int column,
                          bool transposed) {
    return BFloat16ToFloat(static_cast<const uint16_t*>(
        data)[transposed ? (column * stride) + row : (row * stride) + column]);
  };
  const bool is_wide = call.product == Product::kWeightGradient;
  const auto [m, n, k] = list.size[group];
  const bool drops_row = is_wide && fault == CutlassFault::kDropsLastRow;
  for (int i = 0; i < m; ++i) {
    for (int j = 0; j < n; ++j) {
      float sum = 0;
      for (int l = 0; l < k - (drops_row ? 1 : 0); ++l) {
        sum += element(list.a[group], list.a_stride[group], i, l, is_wide) *
               element(list.b[group], list.b_stride[group], l, j,
                       call.product == Product::kForward);
      }
      const int64_t place = (i * list.c_stride[group]) + j;
      if (is_wide) {
        if (call.adds)
          sum += static_cast<const float*>(list.addend[group])[place];
        static_cast<float*>(list.c[group])[place] = sum;
      } else {
        if (call.adds)
          sum += element(list.addend[group], list.c_stride[group], i, j, false);
        static_cast<uint16_t*>(list.c[group])[place] = FloatToBFloat16(sum);
      }
    }
  }
}

absl::Status Enqueue(const CutlassCall& call, int gpu, cudaStream_t stream) {
  const rig::Call lock;
  rig::Machine& machine = rig::Machine::Get();
  const std::shared_ptr<rig::Queue> queue = machine.FindStream(stream);
  if (queue == nullptr || queue->gpu != gpu || gpu != rig::CurrentGpu()) {
    return absl::InternalError("the plan or stream is not the current GPU's");
  }
  if (queue->captures_for == nullptr) ++machine.launches.cutlass;
  queue->tasks.emplace_back([=, &machine] {
    machine.ExposeTo(gpu);
    std::ranges::fill(call.workspace, std::byte{0xff});
    const CutlassFault fault = machine.options.cutlass;
    if (fault == CutlassFault::kSlow)
      machine.clock_lead += std::chrono::minutes(1);
    for (int group = 0; group < call.groups; ++group) {
      if (call.list->size[group].m == 0) continue;
      if (!IsDescribable(*call.list, group)) {
        machine.fault = rig::Refuse(cudaErrorLaunchFailure,
                                    "a group's matrix is empty or misaligned");
        break;
      }
      MultiplyGroup(call, group, fault);
    }
    return true;
  });
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CutlassPlan> PlanCutlass(const CutlassCall& call) {
  const rig::Call lock;
  const rig::Options& options = rig::Machine::Get().options;
  if (options.architecture != 90 ||
      options.cutlass == CutlassFault::kNoKernel) {
    return absl::InternalError("there is no kernel for this GPU");
  }
  // Five descriptors of 128 bytes, for each of up to 144 multiprocessors.
  if (call.workspace.size() < size_t{5} * 128 * 144 ||
      reinterpret_cast<uintptr_t>(call.workspace.data()) % 128 != 0) {
    return absl::InternalError("the workspace is too small, or misaligned");
  }
  return CutlassPlan([call, gpu = rig::CurrentGpu()](cudaStream_t stream) {
    return Enqueue(call, gpu, stream);
  });
}

}  // namespace shardwright::cuda::grouped
