#ifndef SHARDWRIGHT_KERNELS_CUDA_CUDNN_PLANNER_H_
#define SHARDWRIGHT_KERNELS_CUDA_CUDNN_PLANNER_H_

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "shardwright/ir/dtype.h"

namespace shardwright::cuda::cudnn {

// An attention or attention_grad, as far as a plan depends on it.
struct Problem {
  bool backward = false;
  DType dtype = DType::kBF16;
  int64_t batch = 1;
  int64_t length = 0;
  int64_t keys = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t size = 0;
  // Elements from one position to the next, in q and dq, and in the keys, the
  // values and their gradients. The output and its gradient are dense.
  int64_t query_stride = 0;
  int64_t key_stride = 0;
  float scale = 1;
  bool causal = false;
  int64_t window = 0;
  int64_t workspace_bytes = 0;  // The most that a plan may need.
  // If not 0, the batch is ragged: its samples have any lengths up to `length`,
  // and lie among this many tokens. Then lse is [tokens, heads].
  int64_t ragged_tokens = 0;

  bool ragged() const { return ragged_tokens != 0; }

  auto operator<=>(const Problem&) const = default;
};

// Each on a multiple of 16 bytes. The gradients are for the backward problem.
struct Addresses {
  void* q = nullptr;
  void* k = nullptr;
  void* v = nullptr;
  void* out = nullptr;
  void* lse = nullptr;
  void* dout = nullptr;
  void* dq = nullptr;
  void* dk = nullptr;
  void* dv = nullptr;
  void* workspace = nullptr;
  // For a ragged batch: each sample's length as an i32, and the element at
  // which it begins in each tensor as an i64. Offsets have one more entry, for
  // the end.
  void* lengths = nullptr;
  void* query_offsets = nullptr;
  void* key_offsets = nullptr;
  void* out_offsets = nullptr;
  void* lse_offsets = nullptr;
};

using Plan = std::function<absl::Status(const Addresses&, cudaStream_t)>;

// Gives cuDNN's first choice for a problem. One thread at a time may use a
// planner and its plans.
using Planner = std::function<absl::StatusOr<Plan>(const Problem&)>;

// For the current GPU. This is all that touches cuDNN itself.
absl::StatusOr<Planner> OpenPlanner();

// As in 91501 for 9.15.1.
absl::StatusOr<int64_t> LoadedVersion();

// The file that cuDNN is loaded from. It needs no GPU.
absl::StatusOr<std::string> LocateLibrary();

// Whether cuDNN has an engine for the problem on a GPU that need not be there.
// `device` is the JSON of a CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR. Gives the
// bytes of workspace that the engine needs.
absl::StatusOr<int64_t> PlanForDescribed(const std::string& device,
                                         const Problem& problem);

}  // namespace shardwright::cuda::cudnn

#endif  // SHARDWRIGHT_KERNELS_CUDA_CUDNN_PLANNER_H_
