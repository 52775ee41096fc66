// What this process may use of the machine.

#ifndef SHARDWRIGHT_PLATFORM_HOST_H_
#define SHARDWRIGHT_PLATFORM_HOST_H_

#include <cstdint>
#include <filesystem>

namespace shardwright {

struct HostLimits {
  int cores = 1;
  int64_t memory_bytes = 0;
};

// Returns the installed cores and memory, less what the affinity mask and
// cgroups forbid. `root` holds proc/ and sys/.
HostLimits ReadHostLimits(const std::filesystem::path& root = "/");

// Leaves a tenth of the memory for the system, the libraries and the data.
inline int64_t UsableBytes(const HostLimits& limits) {
  return limits.memory_bytes / 10 * 9;
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_PLATFORM_HOST_H_
