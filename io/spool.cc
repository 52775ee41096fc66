#include "shardwright/io/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "shardwright/base/status.h"

namespace shardwright::io {
namespace {

std::string ScratchFolder() {
  const char* given = std::getenv("TMPDIR");
  if (given != nullptr && *given != '\0') return given;
  return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

}  // namespace

Spool::~Spool() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status Spool::Append(std::span<const std::byte> bytes) {
  tail_.insert(tail_.end(), bytes.begin(), bytes.end());
  return std::ssize(tail_) > memory_bytes_ ? Spill() : absl::OkStatus();
}

absl::Status Spool::Overwrite(int64_t offset,
                              std::span<const std::byte> bytes) {
  while (offset < stored_ && !bytes.empty()) {
    const ssize_t count =
        pwrite(descriptor_, bytes.data(),
               std::min(std::ssize(bytes), stored_ - offset), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return Failure();
    bytes = bytes.subspan(count);
    offset += count;
  }
  if (!bytes.empty())
    std::ranges::copy(bytes, tail_.begin() + (offset - stored_));
  return absl::OkStatus();
}

absl::Status Spool::Read(int64_t offset, std::span<std::byte> bytes) const {
  while (offset < stored_ && !bytes.empty()) {
    const ssize_t count =
        pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count == 0) errno = EIO;
    if (count <= 0) return Failure();
    bytes = bytes.subspan(count);
    offset += count;
  }
  if (!bytes.empty()) {
    std::copy_n(tail_.begin() + (offset - stored_), bytes.size(),
                bytes.begin());
  }
  return absl::OkStatus();
}

absl::Status Spool::Spill() {
  if (descriptor_ < 0) {
    folder_ = ScratchFolder();
    std::string name = folder_ + "/shardwright-XXXXXX";
    descriptor_ = mkostemp(name.data(), O_CLOEXEC);
    if (descriptor_ < 0) return Failure();
    unlink(name.c_str());
  }
  for (std::span<const std::byte> left = tail_; !left.empty();) {
    const ssize_t count = write(descriptor_, left.data(), left.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return Failure();
    left = left.subspan(count);
  }
  stored_ += std::ssize(tail_);
  tail_.clear();
  return absl::OkStatus();
}

absl::Status Spool::Failure() const {
  return Internal("a scratch file in ", folder_, ": ",
                  std::generic_category().message(errno),
                  "; set TMPDIR to a folder with room");
}

}  // namespace shardwright::io
