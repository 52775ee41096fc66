#include "shardwright/data/cache/entry.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "shardwright/base/status.h"

namespace shardwright::data {
namespace {

// A file is the bytes, the summary, and then this.
struct Footer {
  int64_t size = 0;
  int64_t summary_crc32c = 0;
};

int64_t CrcOf(std::string_view summary) {
  // A file of zeros must not pass for an entry.
  return int64_t{1} + static_cast<uint32_t>(absl::ComputeCrc32c(summary));
}

absl::Status CannotWrite() {
  return absl::ResourceExhaustedError(std::generic_category().message(errno));
}

bool ReadFully(int descriptor, int64_t offset, std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes = bytes.subspan(count);
    offset += count;
  }
  return true;
}

}  // namespace

std::unique_ptr<Entry> Entry::Temporary() {
  return std::unique_ptr<Entry>(new Entry);
}

absl::StatusOr<std::unique_ptr<Entry>> Entry::Create(
    const std::filesystem::path& path) {
  std::unique_ptr<Entry> entry = Temporary();
  std::string name = path.native() + ".part-XXXXXX";
  entry->descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  if (entry->descriptor_ < 0) return CannotWrite();
  flock(entry->descriptor_, LOCK_SH | LOCK_NB);
  entry->path_ = path;
  entry->unfinished_path_ = std::move(name);
  return entry;
}

std::unique_ptr<Entry> Entry::Open(const std::filesystem::path& path) {
  std::unique_ptr<Entry> entry = Temporary();
  const int descriptor = entry->descriptor_ =
      open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  const int64_t end = lseek(descriptor, 0, SEEK_END) - int64_t{sizeof(Footer)};
  Footer footer;
  constexpr int64_t kMaxSummaryBytes = int64_t{1} << 30;
  if (!ReadFully(descriptor, end,
                 std::as_writable_bytes(std::span(&footer, 1))) ||
      footer.size < 0 || footer.size > end ||
      end - footer.size > kMaxSummaryBytes) {
    return nullptr;
  }
  entry->summary_.resize(end - footer.size);
  if (!ReadFully(descriptor, footer.size,
                 std::as_writable_bytes(std::span(entry->summary_))) ||
      CrcOf(entry->summary_) != footer.summary_crc32c) {
    return nullptr;
  }
  flock(descriptor, LOCK_SH | LOCK_NB);
  futimens(descriptor, nullptr);  // Eviction goes by the time of the last use.
  entry->path_ = path;
  entry->size_ = footer.size;
  return entry;
}

Entry::~Entry() {
  if (!unfinished_path_.empty()) unlink(unfinished_path_.c_str());
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status Entry::Append(std::span<const std::byte> bytes) {
  constexpr size_t kBufferBytes = size_t{1} << 20;
  size_ += std::ssize(bytes);
  if (descriptor_ < 0) return spool_.Append(bytes);
  unwritten_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return unwritten_.size() < kBufferBytes ? absl::OkStatus() : Flush();
}

absl::Status Entry::Flush() {
  for (std::string_view left = unwritten_; !left.empty();) {
    const ssize_t count = write(descriptor_, left.data(), left.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return CannotWrite();
    left.remove_prefix(count);
  }
  unwritten_.clear();
  return absl::OkStatus();
}

absl::Status Entry::Finish(std::string summary) {
  summary_ = std::move(summary);
  if (descriptor_ < 0) return absl::OkStatus();
  const Footer footer{size_, CrcOf(summary_)};
  unwritten_ += summary_;
  unwritten_.append(reinterpret_cast<const char*>(&footer), sizeof footer);
  SW_RETURN_IF_ERROR(Flush());
  if (fsync(descriptor_) != 0 ||
      rename(unfinished_path_.c_str(), path_.c_str()) != 0) {
    return CannotWrite();
  }
  unfinished_path_.clear();
  unwritten_.shrink_to_fit();
  return absl::OkStatus();
}

absl::Status Entry::Read(int64_t offset, std::span<std::byte> bytes) const {
  if (offset < 0 || offset > size_ - std::ssize(bytes)) return Damaged();
  if (descriptor_ < 0) return spool_.Read(offset, bytes);
  return ReadFully(descriptor_, offset, bytes) ? absl::OkStatus() : Damaged();
}

absl::Status Entry::Damaged() const {
  unlink(path_.c_str());
  return absl::DataLossError(
      absl::StrCat("the cached tokens in ", path_.native(),
                   " are damaged or unreadable, and were removed; run the "
                   "command again to make them anew"));
}

}  // namespace shardwright::data
