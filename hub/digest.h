// Checking a file against the hash that the hub names it by.

#ifndef SHARDWRIGHT_HUB_DIGEST_H_
#define SHARDWRIGHT_HUB_DIGEST_H_

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"

namespace shardwright::hub {

// Whether `etag` is a hash: the SHA-256 of a file in Git LFS, or the SHA-1 that
// git gives any other.
bool IsDigest(std::string_view etag);

// Whether the file has the hash `etag`, for which IsDigest must hold.
absl::StatusOr<bool> HasDigest(const std::filesystem::path& file,
                               std::string_view etag);

}  // namespace shardwright::hub

#endif  // SHARDWRIGHT_HUB_DIGEST_H_
