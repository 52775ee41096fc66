#include "shardwright/platform/host.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_split.h"
#include "shardwright/base/integer.h"

namespace shardwright {
namespace {

namespace fs = std::filesystem;

// The positive numbers that a file begins with. "max" and -1 mean no limit.
std::vector<int64_t> ReadNumbers(const fs::path& path) {
  std::ifstream file(path);
  std::vector<int64_t> numbers;
  for (int64_t number = 0; file >> number && number > 0;) {
    numbers.push_back(number);
  }
  return numbers;
}

// Applies one cgroup's limits, of version 2 or version 1.
void Restrict(const fs::path& cgroup, HostLimits& limits) {
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    for (const int64_t bytes : ReadNumbers(cgroup / name)) {
      limits.memory_bytes = std::min(limits.memory_bytes, bytes);
    }
  }
  std::vector<int64_t> share;  // Quota and period.
  for (const char* name :
       {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
    for (const int64_t number : ReadNumbers(cgroup / name))
      share.push_back(number);
  }
  if (share.size() == 2) {
    limits.cores = static_cast<int>(
        std::min<int64_t>(limits.cores, CeilDiv(share[0], share[1])));
  }
}

int AllowedCores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    return CPU_COUNT(&allowed);
  }
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace

HostLimits ReadHostLimits(const fs::path& root) {
  HostLimits limits{AllowedCores(),
                    sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE)};
  // Each line is id:controllers:path, and any ancestor's limit applies too.
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    fs::path cgroup = root / "sys/fs/cgroup" / fields[1];
    Restrict(cgroup, limits);
    for (const fs::path& part : fs::path(fields[2]).relative_path()) {
      Restrict(cgroup /= part, limits);
    }
  }
  return limits;
}

}  // namespace shardwright
