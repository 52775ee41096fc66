// The CUDA platform. Rank r runs on GPU r modulo the number of GPUs.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/comm/in_process.h"
#include "shardwright/comm/nccl/nccl_communicator.h"
#include "shardwright/kernels/cpu/library.h"
#include "shardwright/kernels/cuda/binders.h"
#include "shardwright/kernels/cuda/library.h"
#include "shardwright/runtime/cuda/cuda_device.h"
#include "shardwright/train/engine/host.h"
#include "shardwright/train/engine/platform.h"

namespace shardwright::cuda {
namespace {

using Communicators = std::vector<std::unique_ptr<Communicator>>;

// Allowances on each GPU: for the context with cuBLASLt's code, and for NCCL's
// buffers.
constexpr int64_t kContextBytes = int64_t{1} << 30;
constexpr int64_t kNcclBytes = int64_t{1} << 30;

constexpr int kOldestComputeCapability = 8;

std::string CudaVersion(int version) {
  return absl::StrCat(version / 1000, ".", version % 1000 / 10);
}

std::string WhyNoGpu(cudaError_t error) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (error == cudaSuccess || error == cudaErrorNoDevice) {
    return "the NVIDIA driver sees none (check CUDA_VISIBLE_DEVICES)";
  }
  if (driver == 0 || error == cudaErrorStubLibrary) {
    return "this machine has no NVIDIA driver";
  }
  if (error == cudaErrorInsufficientDriver) {
    return absl::StrCat("the NVIDIA driver is for CUDA ", CudaVersion(driver),
                        " and this build needs one for CUDA ",
                        CudaVersion(CUDART_VERSION));
  }
  return cudaGetErrorString(error);
}

absl::StatusOr<int> CountGpus() {
  int gpus = 0;
  const cudaError_t error = cudaGetDeviceCount(&gpus);
  if (error == cudaSuccess && gpus > 0) return gpus;
  return Invalid("device: cuda, but there is no GPU to use: ", WhyNoGpu(error),
                 "; use device: cpu");
}

// The memory of the smallest of the first `gpus` GPUs. It creates no context.
absl::StatusOr<int64_t> LeastMemory(int gpus) {
  int64_t least = std::numeric_limits<int64_t>::max();
  for (int gpu = 0; gpu < gpus; ++gpu) {
    cudaDeviceProp properties;
    SW_RETURN_IF_ERROR(Check(cudaGetDeviceProperties(&properties, gpu),
                             "cudaGetDeviceProperties"));
    if (properties.major < kOldestComputeCapability) {
      return Invalid("GPU ", gpu, " (", properties.name,
                     ") has compute capability ", properties.major, ".",
                     properties.minor, ", and ", kOldestComputeCapability,
                     ".0 is the least supported; hide it with "
                     "CUDA_VISIBLE_DEVICES, or use device: cpu");
    }
    least = std::min(least, static_cast<int64_t>(properties.totalGlobalMem));
  }
  return least;
}

// NCCL refuses two ranks on one GPU.
bool UsesNccl(int ranks, int gpus) { return ranks > 1 && ranks <= gpus; }

// The in-process communicator's sums read the other ranks' memory.
absl::Status EnablePeerAccess(int gpus) {
  for (int gpu = 0; gpu < gpus; ++gpu) {
    SW_RETURN_IF_ERROR(SelectGpu(gpu));
    for (int peer = 0; peer < gpus; ++peer) {
      if (peer == gpu) continue;
      const cudaError_t error = cudaDeviceEnablePeerAccess(peer, 0);
      const absl::Status status = Check(error, "cudaDeviceEnablePeerAccess");
      if (status.ok() || error == cudaErrorPeerAccessAlreadyEnabled) continue;
      return Invalid("ranks can share GPUs only if those reach each other's ",
                     "memory, and GPU ", gpu, " cannot reach GPU ", peer, " (",
                     status.message(), "); set ranks to at most ", gpus);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Communicators> Connect(const std::vector<Backend>& backends,
                                      int gpus) {
  const int ranks = static_cast<int>(backends.size());
  if constexpr (kHasNccl) {
    if (UsesNccl(ranks, gpus)) return ConnectNccl(ranks);
  }
  SW_RETURN_IF_ERROR(EnablePeerAccess(std::min(ranks, gpus)));
  std::vector<InProcessRank> members;
  members.reserve(ranks);
  for (const Backend& backend : backends) {
    members.push_back({backend.device.get(), backend.kernels.get()});
  }
  return ConnectInProcess(members);
}

class CudaPlatform : public Platform {
 public:
  absl::StatusOr<Machine> Describe(std::optional<int> wanted_ranks,
                                   std::optional<int> threads) const override {
    SW_ASSIGN_OR_RETURN(const int gpus, CountGpus());
    if (threads.has_value()) {
      return Invalid("threads is ", *threads,
                     ", but it has no meaning on a GPU; remove it, or use "
                     "device: cpu");
    }
    const int ranks = wanted_ranks.value_or(kHasNccl ? gpus : 1);
    const bool nccl = UsesNccl(ranks, gpus);
    if (nccl && !kHasNccl) {
      return Invalid(ranks,
                     " GPUs need NCCL, and this build has none; install it and "
                     "build again, or set ranks: 1");
    }
    if (!nccl && ranks > kMaxSummands) {
      return Invalid("ranks is ", ranks, ", but at most ", kMaxSummands,
                     " can share GPUs; this machine has ", gpus);
    }
    SW_ASSIGN_OR_RETURN(const int64_t memory,
                        LeastMemory(std::min(ranks, gpus)));
    const int64_t sharers = CeilDiv(ranks, gpus);
    const int64_t reserved = kContextBytes + (nccl ? kNcclBytes : 0);
    return Machine{.target = {.device = DeviceKind::kCuda,
                              .ranks = ranks,
                              .reserved_bytes = CeilDiv(reserved, sharers)},
                   .capacity_bytes = memory / sharers};
  }

  absl::StatusOr<std::vector<Backend>> Open(
      const Target& target) const override {
    SW_ASSIGN_OR_RETURN(const int gpus, CountGpus());
    const int cores = ReadHostLimits().cores;
    std::vector<Backend> backends(target.ranks);
    for (int rank = 0; rank < target.ranks; ++rank) {
      const int gpu = rank % gpus;
      backends[rank].device = std::make_unique<CudaDevice>(gpu);
      SW_ASSIGN_OR_RETURN(backends[rank].kernels, CreateKernelLibrary(gpu));
      backends[rank].host_kernels = cpu::MakeKernelLibrary();
      backends[rank].host_threads = std::max(1, cores / target.ranks);
    }
    SW_ASSIGN_OR_RETURN(Communicators communicators, Connect(backends, gpus));
    for (int rank = 0; rank < target.ranks; ++rank) {
      backends[rank].communicator = std::move(communicators[rank]);
    }
    return backends;
  }
};

const CudaPlatform kPlatform;
[[maybe_unused]] const Platform* const kReplaced =
    RegisterPlatform(DeviceKind::kCuda, &kPlatform);

}  // namespace
}  // namespace shardwright::cuda
