// CUTLASS's grouped matmul for Hopper. This is all that touches CUTLASS itself.

#ifndef SHARDWRIGHT_KERNELS_CUDA_CUTLASS_PLANNER_H_
#define SHARDWRIGHT_KERNELS_CUDA_CUTLASS_PLANNER_H_

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "absl/status/statusor.h"
#include "shardwright/kernels/cuda/grouped/problem.h"

namespace shardwright::cuda::grouped {

// The product of each group, which CUTLASS reads from device memory. Every row
// of every matrix begins on a multiple of 16 bytes.
struct GroupList {
  template <typename T>
  using Each = std::array<T, kMaxGroups>;

  // The result is [m, n], and each sum has k terms. CUTLASS passes over a group
  // whose m is 0. Otherwise k must not be 0.
  struct Size {
    int32_t m;
    int32_t n;
    int32_t k;
  };

  Each<Size> size;
  Each<const void*> a;
  Each<const void*> b;
  Each<const void*> addend;  // A valid address even if nothing is added.
  Each<void*> c;
  // Elements from one stored row to the next. The addend has c's.
  Each<int64_t> a_stride;
  Each<int64_t> b_stride;
  Each<int64_t> c_stride;
};

// The factors are bf16. So is the result, except that a weight's gradient is
// f32.
struct CutlassCall {
  Product product = Product::kForward;
  int groups = 0;
  GroupList* list = nullptr;
  bool adds = false;
  // Whether blocks take a result's tiles row by row, or else column by column.
  bool by_rows = false;
  std::span<std::byte> workspace;
};

using CutlassPlan = std::function<absl::Status(cudaStream_t)>;

// For the current GPU. It loads the kernel, and touches no device memory.
absl::StatusOr<CutlassPlan> PlanCutlass(const CutlassCall& call);

}  // namespace shardwright::cuda::grouped

#endif  // SHARDWRIGHT_KERNELS_CUDA_CUTLASS_PLANNER_H_
