#ifndef SHARDWRIGHT_KERNELS_CUDA_JIT_DISK_CACHE_H_
#define SHARDWRIGHT_KERNELS_CUDA_JIT_DISK_CACHE_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace shardwright::cuda::jit {

// Compiled kernels that outlast the process, a file for each. Any number of
// processes may share a folder. A file that is damaged counts as absent, and a
// folder that cannot be written costs only a warning.
class DiskCache {
 public:
  // With an empty `folder` it keeps nothing.
  explicit DiskCache(std::filesystem::path folder)
      : folder_(std::move(folder)) {}

  // kernels/ in $SHARDWRIGHT_CACHE, $XDG_CACHE_HOME/shardwright or
  // ~/.cache/shardwright.
  static DiskCache OfUser();

  std::optional<std::string> Find(std::string_view key) const;
  void Keep(std::string_view key, std::string_view value) const;

 private:
  std::filesystem::path PathOf(std::string_view key) const;

  std::filesystem::path folder_;
};

}  // namespace shardwright::cuda::jit

#endif  // SHARDWRIGHT_KERNELS_CUDA_JIT_DISK_CACHE_H_
