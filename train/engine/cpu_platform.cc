// The CPU platform: ranks are groups of threads that share this machine's cores
// and memory.

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/comm/in_process.h"
#include "shardwright/kernels/cpu/library.h"
#include "shardwright/runtime/cpu/cpu_device.h"
#include "shardwright/train/engine/host.h"
#include "shardwright/train/engine/platform.h"

namespace shardwright {
namespace {

// Far more than any machine has cores, and far less than Linux refuses.
constexpr int kMaxComputeThreads = 4096;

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

  absl::StatusOr<std::vector<Backend>> Open(
      const Target& target) const override {
    std::vector<Backend> backends(target.ranks);
    std::vector<InProcessRank> members;
    for (Backend& backend : backends) {
      backend.device = std::make_unique<cpu::CpuDevice>(target.threads);
      backend.kernels = cpu::MakeKernelLibrary();
      backend.host_kernels = cpu::MakeKernelLibrary();
      backend.host_threads = target.threads;
      members.push_back({backend.device.get(), backend.kernels.get()});
    }
    SW_ASSIGN_OR_RETURN(auto communicators, ConnectInProcess(members));
    for (int rank = 0; rank < target.ranks; ++rank) {
      backends[rank].communicator = std::move(communicators[rank]);
    }
    return backends;
  }
};

const CpuPlatform kPlatform;
[[maybe_unused]] const Platform* const kReplaced =
    RegisterPlatform(DeviceKind::kCpu, &kPlatform);

}  // namespace
}  // namespace shardwright
