// A file holds the checksum of the rest, the key's length, the key and the
// value. Its name is only the key's checksum, so the key is compared too.

#include "shardwright/kernels/cuda/jit/disk_cache.h"

#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "shardwright/base/warning.h"

namespace shardwright::cuda::jit {
namespace {

constexpr size_t kDigits = 8;

std::string Checksum(std::string_view bytes) {
  return absl::StrFormat("%0*x", kDigits,
                         static_cast<uint32_t>(absl::ComputeCrc32c(bytes)));
}

std::string Heading(std::string_view key) {
  return absl::StrCat("\n", key.size(), "\n", key);
}

}  // namespace

DiskCache DiskCache::OfUser() {
  for (const auto& [variable, below] :
       {std::pair("SHARDWRIGHT_CACHE", "kernels"),
        std::pair("XDG_CACHE_HOME", "shardwright/kernels"),
        std::pair("HOME", ".cache/shardwright/kernels")}) {
    const char* root = std::getenv(variable);
    if (root != nullptr && *root != '\0') {
      return DiskCache(std::filesystem::path(root) / below);
    }
  }
  return DiskCache({});
}

std::filesystem::path DiskCache::PathOf(std::string_view key) const {
  return folder_ / (Checksum(key) + ".kernel");
}

std::optional<std::string> DiskCache::Find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  std::ostringstream file;
  file << std::ifstream(PathOf(key), std::ios::binary).rdbuf();
  const std::string_view all = file.view();
  if (all.size() < kDigits) return std::nullopt;
  const std::string_view rest = all.substr(kDigits);
  const std::string heading = Heading(key);
  if (!all.starts_with(Checksum(rest)) || !rest.starts_with(heading)) {
    return std::nullopt;
  }
  return std::string(rest.substr(heading.size()));
}

void DiskCache::Keep(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return;
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  const std::string rest = absl::StrCat(Heading(key), value);
  const std::string draft =
      absl::StrCat(PathOf(key).string(), ".", std::random_device()());
  std::ofstream file(draft, std::ios::binary);
  file << Checksum(rest) << rest;
  file.close();
  if (file) std::filesystem::rename(draft, PathOf(key), error);
  if (file && !error) return;
  std::filesystem::remove(draft, error);
  WarnOnce(absl::StrCat("cannot write to ", folder_.string(),
                        ", so each run compiles its kernels again; set "
                        "SHARDWRIGHT_CACHE to another folder"));
}

}  // namespace shardwright::cuda::jit
