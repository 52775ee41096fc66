#include "shardwright/platform/process_placement.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>
#include <map>
#include <sstream>

#include "shardwright/base/status.h"
#include "shardwright/comm/launched_job.h"

namespace shardwright {
namespace {

// One word. Machines may have the same name, but not the same boot.
std::string MachineName() {
  std::array<char, 256> name = {};
  gethostname(name.data(), name.size() - 1);
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::string word = absl::StrCat(name.data(), "/", boot);
  std::ranges::replace(word, ' ', '_');
  return word;
}

std::string DescribeThisProcess() {
  const HostLimits limits = ReadHostLimits();
  std::string text =
      absl::StrCat(MachineName(), " ", limits.cores, " ", limits.memory_bytes);
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof(allowed), &allowed) == 0;
  for (int core = 0; core < (known ? CPU_SETSIZE : limits.cores); ++core) {
    if (!known || CPU_ISSET(core, &allowed)) absl::StrAppend(&text, " ", core);
  }
  return text;
}

ProcessView Parse(const std::string& text) {
  std::istringstream words(text);
  ProcessView view;
  words >> view.machine >> view.limits.cores >> view.limits.memory_bytes;
  for (int core = 0; words >> core;) view.cores.push_back(core);
  return view;
}

}  // namespace

ProcessPlacement PlaceProcess(const std::vector<ProcessView>& views, int rank) {
  struct Sharing {
    int processes = 0;
    std::map<int, int> users;  // By core.
  };
  std::map<std::string, Sharing> machines;
  constexpr int kMost = std::numeric_limits<int>::max();
  ProcessPlacement placement{.host = {kMost, views[rank].limits.memory_bytes},
                             .cores_per_rank = kMost};
  for (int i = 0; i < std::ssize(views); ++i) {
    Sharing& machine = machines[views[i].machine];
    if (i == rank) placement.local_rank = machine.processes;
    ++machine.processes;
    for (const int core : views[i].cores) ++machine.users[core];
  }
  placement.local_ranks = machines[views[rank].machine].processes;
  for (const ProcessView& view : views) {
    Sharing& machine = machines[view.machine];
    int cores = static_cast<int>(machine.users.size());
    double share = 1e-6;  // Keeps three thirds from falling short of one.
    for (const int core : view.cores) share += 1.0 / machine.users[core];
    // A cgroup's quota is taken to be for all the machine's processes.
    if (view.limits.cores < std::ssize(view.cores)) {
      cores = view.limits.cores;
      share = std::min(share, 1.0 * cores / machine.processes);
    }
    placement.cores_per_rank =
        std::clamp(static_cast<int>(share), 1, placement.cores_per_rank);
    placement.ranks_per_machine =
        std::max(placement.ranks_per_machine, machine.processes);
    placement.host = {
        std::min(placement.host.cores, cores),
        std::min(placement.host.memory_bytes, view.limits.memory_bytes)};
  }
  return placement;
}

absl::StatusOr<ProcessPlacement> PlaceProcess(LaunchedJob& job) {
  SW_ASSIGN_OR_RETURN(
      const std::vector<std::string> texts,
      job.Exchange("describing its machine", DescribeThisProcess()));
  std::vector<ProcessView> views(texts.size());
  std::ranges::transform(texts, views.begin(), Parse);
  ProcessPlacement placement = PlaceProcess(views, job.process());
  placement.job = &job;
  placement.local_rank =
      job.launcher().local_rank.value_or(placement.local_rank);
  return placement;
}

}  // namespace shardwright
