// The CUDA platform. In one process, rank r runs on GPU r modulo the number of
// GPUs. Under a launcher, each process takes the GPU of its local rank.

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
#include "shardwright/comm/launched_job.h"
#include "shardwright/comm/nccl/nccl_communicator.h"
#include "shardwright/comm/nccl/nccl_job.h"
#include "shardwright/kernels/cpu/library.h"
#include "shardwright/kernels/cuda/binders.h"
#include "shardwright/kernels/cuda/library.h"
#include "shardwright/kernels/cuda/matmul.h"
#include "shardwright/platform/cuda/survey.h"
#include "shardwright/platform/host.h"
#include "shardwright/platform/platform.h"
#include "shardwright/platform/process_placement.h"
#include "shardwright/runtime/cuda/cuda_clock.h"
#include "shardwright/runtime/cuda/cuda_device.h"

namespace shardwright::cuda {
namespace {

using Communicators = std::vector<std::unique_ptr<Communicator>>;

// Allowances on each GPU: for the context with cuBLASLt's code, and for NCCL's
// buffers.
constexpr int64_t kContextBytes = int64_t{1} << 30;
constexpr int64_t kNcclBytes = int64_t{1} << 30;

// What the driver and the libraries allocate after the ranks have connected:
// the code of kernels, and graphs.
constexpr int64_t kLateBytes = int64_t{384} << 20;
constexpr int64_t kRoomStep = int64_t{256} << 20;

constexpr int kOldestComputeCapability = 8;

absl::StatusOr<int> CountGpus() {
  int gpus = 0;
  const cudaError_t error = cudaGetDeviceCount(&gpus);
  if (error == cudaSuccess && gpus > 0) return gpus;
  return Invalid("device: cuda, but there is no GPU to use: ", WhyNoGpu(error),
                 "; use device: cpu");
}

// The least memory of GPUs `begin` to `end`, and the name and architecture of
// the oldest. It creates no context.
absl::StatusOr<Machine> DescribeGpus(int begin, int end) {
  Machine machine{.target = {.device = DeviceKind::kCuda,
                             .architecture = std::numeric_limits<int>::max()},
                  .capacity_bytes = std::numeric_limits<int64_t>::max()};
  for (int gpu = begin; gpu < end; ++gpu) {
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
    machine.capacity_bytes =
        std::min(machine.capacity_bytes,
                 static_cast<int64_t>(properties.totalGlobalMem));
    if (const int architecture = (10 * properties.major) + properties.minor;
        architecture < machine.target.architecture) {
      machine.target.architecture = architecture;
      machine.card = properties.name;
    }
  }
  return machine;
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
                                      int gpus, Seconds timeout) {
  const int ranks = static_cast<int>(backends.size());
  if constexpr (kHasNccl) {
    if (UsesNccl(ranks, gpus)) return ConnectNccl(ranks, timeout);
  }
  SW_RETURN_IF_ERROR(EnablePeerAccess(std::min(ranks, gpus)));
  std::vector<InProcessRank> members;
  members.reserve(ranks);
  for (const Backend& backend : backends) {
    members.push_back({backend.device.get(), backend.kernels.get()});
  }
  return ConnectInProcess(members);
}

absl::Status RefuseThreads(std::optional<int> threads) {
  if (!threads.has_value()) return absl::OkStatus();
  return Invalid("threads is ", *threads,
                 ", but it has no meaning on a GPU; remove it, or use "
                 "device: cpu");
}

// A process that sees one GPU has been given its own by the launcher.
absl::StatusOr<int> GpuOf(int local_rank) {
  SW_ASSIGN_OR_RETURN(const int gpus, CountGpus());
  if (gpus == 1) return 0;
  if (local_rank < gpus) return local_rank;
  return Invalid("this machine has ", gpus, " GPUs and at least ",
                 local_rank + 1, " processes; start one process for each GPU");
}

absl::Status NeedsNccl() {
  return Invalid(
      "GPU ranks in several processes need NCCL, and this build has none; "
      "install it and build again");
}

// The dense operations that a multiprocessor finishes in a clock, with fp32
// sums. Nothing for the architectures whose cards differ in that.
std::optional<double> FlopsPerClock(int architecture, DType dtype) {
  switch (architecture) {
    case 80:
      return IsNarrow(dtype) ? 2048 : 128;
    case 90:
      return IsNarrow(dtype) ? 4096 : 256;
    case 100:
      return IsNarrow(dtype) ? 8192 : 256;
    default:
      return IsNarrow(dtype) ? std::nullopt : std::optional<double>(256);
  }
}

class CudaPlatform : public Platform {
 public:
  absl::StatusOr<Machine> Describe(std::optional<int> wanted_ranks,
                                   std::optional<int> threads) const override {
    SW_ASSIGN_OR_RETURN(const int gpus, CountGpus());
    SW_RETURN_IF_ERROR(RefuseThreads(threads));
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
    SW_ASSIGN_OR_RETURN(Machine machine,
                        DescribeGpus(0, std::min(ranks, gpus)));
    const int64_t sharers = CeilDiv(ranks, gpus);
    machine.target.ranks = ranks;
    machine.target.reserved_bytes =
        CeilDiv(kContextBytes + (nccl ? kNcclBytes : 0), sharers);
    machine.capacity_bytes /= sharers;
    return machine;
  }

  absl::StatusOr<std::vector<Backend>> Open(const Target& target,
                                            Seconds timeout) const override {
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
    SW_ASSIGN_OR_RETURN(Communicators communicators,
                        Connect(backends, gpus, timeout));
    for (int rank = 0; rank < target.ranks; ++rank) {
      backends[rank].communicator = std::move(communicators[rank]);
    }
    return backends;
  }

  absl::StatusOr<Machine> DescribeOne(
      const ProcessPlacement& placement,
      std::optional<int> threads) const override {
    SW_ASSIGN_OR_RETURN(const int gpu, GpuOf(placement.local_rank));
    SW_RETURN_IF_ERROR(RefuseThreads(threads));
    if (!kHasNccl) return NeedsNccl();
    SW_ASSIGN_OR_RETURN(Machine machine, DescribeGpus(gpu, gpu + 1));
    machine.target.ranks = placement.job->processes();
    machine.target.reserved_bytes = kContextBytes + kNcclBytes;
    return machine;
  }

  absl::StatusOr<Backend> OpenOne(
      const Target& /*target*/,
      const ProcessPlacement& placement) const override {
    if constexpr (kHasNccl) {
      SW_ASSIGN_OR_RETURN(const int gpu, GpuOf(placement.local_rank));
      SW_ASSIGN_OR_RETURN(
          Backend backend,
          ConnectNccl(*placement.job, gpu, placement.job->timeout()));
      SW_ASSIGN_OR_RETURN(backend.kernels, CreateKernelLibrary(gpu));
      backend.host_kernels = cpu::MakeKernelLibrary();
      backend.host_threads = placement.cores_per_rank;
      return backend;
    }
    return NeedsNccl();
  }

  absl::StatusOr<std::optional<int64_t>> ArenaRoom(
      const Target& target, const ProcessPlacement* placement) const override {
    SW_ASSIGN_OR_RETURN(const int gpus, CountGpus());
    SW_ASSIGN_OR_RETURN(
        const int first,
        GpuOf(placement == nullptr ? 0 : placement->local_rank));
    const int ranks = placement == nullptr ? target.ranks : 1;
    int64_t least = std::numeric_limits<int64_t>::max();
    for (int gpu = first; gpu < first + std::min(ranks, gpus); ++gpu) {
      size_t free = 0;
      size_t total = 0;
      SW_RETURN_IF_ERROR(SelectGpu(gpu));
      SW_RETURN_IF_ERROR(
          Check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo"));
      least = std::min(least, static_cast<int64_t>(free));
    }
    const int64_t room = std::max<int64_t>(least - kLateBytes, 0);
    return room / kRoomStep * kRoomStep / CeilDiv(ranks, gpus);
  }

  std::optional<double> PeakFlops(
      const Target& target, DType dtype,
      const ProcessPlacement* placement) const override {
    const int gpu =
        placement == nullptr ? 0 : GpuOf(placement->local_rank).value_or(0);
    cudaDeviceProp properties;
    int kilohertz = 0;
    if (cudaGetDeviceProperties(&properties, gpu) != cudaSuccess ||
        cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, gpu) !=
            cudaSuccess) {
      return std::nullopt;
    }
    const std::optional<double> each =
        FlopsPerClock((10 * properties.major) + properties.minor, dtype);
    if (!each) return std::nullopt;
    const int gpus = placement != nullptr
                         ? target.ranks
                         : std::min(target.ranks, CountGpus().value_or(1));
    return *each * properties.multiProcessorCount * kilohertz * 1e3 * gpus;
  }

  absl::StatusOr<std::vector<std::string>> Algorithms(
      const KernelCall& call) const override {
    return MatmulAlgorithms(call);
  }

  std::unique_ptr<StreamClock> MakeClock() const override {
    return cuda::MakeClock();
  }

  std::vector<Finding> Survey() const override { return cuda::Survey(); }

  absl::StatusOr<LaunchedJob*> Join(const Launcher& launcher,
                                    const std::string& folder,
                                    Seconds timeout) const override {
    if constexpr (kHasNccl) {
      SW_ASSIGN_OR_RETURN(const int gpus, CountGpus());
      Launcher seated = launcher;
      seated.local_rank = launcher.local_rank.value_or(launcher.rank % gpus);
      SW_ASSIGN_OR_RETURN(const int gpu, GpuOf(*seated.local_rank));
      SW_ASSIGN_OR_RETURN(std::unique_ptr<LaunchedJob> job,
                          JoinThroughNccl(seated, gpu, folder, timeout));
      return job.release();
    }
    return NeedsNccl();
  }
};

const CudaPlatform kPlatform;
[[maybe_unused]] const Platform* const kReplaced =
    RegisterPlatform(DeviceKind::kCuda, &kPlatform);

}  // namespace
}  // namespace shardwright::cuda
