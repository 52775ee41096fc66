// The CPU platform: ranks are groups of threads that share this machine's cores
// and memory.

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/comm/in_process.h"
#include "shardwright/comm/launched_job.h"
#include "shardwright/kernels/cpu/about.h"
#include "shardwright/kernels/cpu/library.h"
#include "shardwright/kernels/cpu/peak.h"
#include "shardwright/platform/host.h"
#include "shardwright/platform/platform.h"
#include "shardwright/platform/process_placement.h"
#include "shardwright/runtime/cpu/cpu_device.h"

namespace shardwright {
namespace {

// Far more than any machine has cores, and far less than Linux refuses.
constexpr int kMaxComputeThreads = 4096;

Backend Unconnected(const Target& target) {
  return {.device = std::make_unique<cpu::CpuDevice>(target.threads),
          .kernels = cpu::MakeKernelLibrary(),
          .host_kernels = cpu::MakeKernelLibrary(),
          .host_threads = target.threads};
}

class CpuPlatform : public Platform {
 public:
  absl::StatusOr<Machine> Describe(std::optional<int> ranks,
                                   std::optional<int> threads) const override {
    const HostLimits host = ReadHostLimits();
    Target target{.device = DeviceKind::kCpu, .ranks = ranks.value_or(1)};
    target.threads = threads.value_or(std::max(1, host.cores / target.ranks));
    if (target.ranks * target.threads > kMaxComputeThreads) {
      return Invalid(target.ranks, " ranks of ", target.threads,
                     " threads are more than the limit of ", kMaxComputeThreads,
                     " threads; this process has ", host.cores, " cores");
    }
    return Machine{target, UsableBytes(host) / target.ranks};
  }

  absl::StatusOr<Machine> DescribeOne(
      const ProcessPlacement& placement,
      std::optional<int> threads) const override {
    return Machine{{.device = DeviceKind::kCpu,
                    .ranks = placement.job->processes(),
                    .threads = threads.value_or(placement.cores_per_rank)},
                   UsableBytes(placement.host) / placement.ranks_per_machine};
  }

  absl::StatusOr<Backend> OpenOne(
      const Target& target, const ProcessPlacement& placement) const override {
    Backend backend = Unconnected(target);
    SW_ASSIGN_OR_RETURN(backend.communicator,
                        placement.job->ConnectCpu(*backend.kernels));
    return backend;
  }

  absl::StatusOr<std::vector<Backend>> Open(
      const Target& target, Seconds /*timeout*/) const override {
    std::vector<Backend> backends(target.ranks);
    std::vector<InProcessRank> members;
    for (Backend& backend : backends) {
      backend = Unconnected(target);
      members.push_back({backend.device.get(), backend.kernels.get()});
    }
    SW_ASSIGN_OR_RETURN(auto communicators, ConnectInProcess(members));
    for (int rank = 0; rank < target.ranks; ++rank) {
      backends[rank].communicator = std::move(communicators[rank]);
    }
    return backends;
  }

  std::optional<double> PeakFlops(
      const Target& target, DType dtype,
      const ProcessPlacement* placement) const override {
    const absl::StatusOr<double> one = cpu::MeasurePeakFlops(dtype);
    if (!one.ok()) return std::nullopt;
    const int cores = placement != nullptr
                          ? placement->cores_per_rank * target.ranks
                          : ReadHostLimits().cores;
    return *one * std::min(cores, target.threads * target.ranks);
  }

  std::vector<Finding> Survey() const override {
    const HostLimits host = ReadHostLimits();
    return {{"CPU", absl::StrCat(Plural(host.cores, "core"), " with ",
                                 cpu::InstructionSet(), ", ",
                                 FormatBytes(host.memory_bytes))},
            {"oneDNN", cpu::MatmulLibraryVersion()}};
  }
};

const CpuPlatform kPlatform;
[[maybe_unused]] const Platform* const kReplaced =
    RegisterPlatform(DeviceKind::kCpu, &kPlatform);

}  // namespace
}  // namespace shardwright
