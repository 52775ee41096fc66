#include "shardwright/runtime/disk.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/ir/tier.h"

namespace shardwright {
namespace {

// Stands for an errno where a transfer stops short without one.
constexpr int kEndOfFile = -1;

struct alignas(kDiskAlignment) Block {
  std::array<std::byte, kDiskAlignment> bytes;
};

Block SealBlock() {
  Block block;
  block.bytes.fill(std::byte{0xa5});
  return block;
}

int64_t FileBytes(int64_t bytes) {
  return RoundUp(bytes, kDiskAlignment) + kDiskAlignment;
}

std::string Reason(int error) {
  return error == kEndOfFile ? "it has been truncated"
                             : std::generic_category().message(error);
}

std::string Subject(const std::string& folder) {
  return absl::StrCat("memory.disk.path '", folder, "'");
}

absl::Status Refusal(const std::string& folder, int error) {
  if (error == ENOENT && access(folder.c_str(), F_OK) != 0) {
    return Invalid(
        Subject(folder),
        " does not exist; create the folder, or set that key to another");
  }
  if (error == ENOTDIR) return Invalid(Subject(folder), " is not a folder");
  const bool full = error == ENOSPC || error == EDQUOT;
  return {full ? absl::StatusCode::kResourceExhausted
               : absl::StatusCode::kInvalidArgument,
          absl::StrCat(Subject(folder), " cannot be written to (",
                       Reason(error), "); choose another folder")};
}

absl::Status NoRoom(const std::string& folder, int64_t needed, int ranks,
                    int64_t free, std::string_view cause = "") {
  return absl::ResourceExhaustedError(absl::StrCat(
      Subject(folder), " has ", FormatBytes(free), " free, and ",
      ranks == 1 ? "a rank needs " : absl::StrCat(ranks, " ranks need "),
      FormatBytes(needed), cause, "; make room, or choose another folder"));
}

absl::Status Loss(const std::string& folder, std::string_view verb, int error) {
  if (error == 0) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("cannot ", verb, " the scratch file in ", Subject(folder),
                   ": ", Reason(error)));
}

absl::StatusOr<int> OpenUnnamed(const std::string& folder) {
  // With O_EXCL it can never be given a name.
  int file =
      open(folder.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
  // EISDIR is from a kernel that does not know O_TMPFILE.
  if (file < 0 && (errno == EOPNOTSUPP || errno == EISDIR)) {
    std::string name = folder + "/.shardwright-XXXXXX";
    file = mkostemp(name.data(), O_CLOEXEC);
    if (file >= 0) unlink(name.c_str());
  }
  if (file < 0) return Refusal(folder, errno);
  return file;
}

// Repeats `call`, which is pread or pwrite, until all of `data` has moved.
template <typename Call, typename Byte>
int MoveAll(Call call, int file, int64_t offset, std::span<Byte> data) {
  while (!data.empty()) {
    const ssize_t moved = call(file, data.data(), data.size(), offset);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return moved == 0 ? kEndOfFile : errno;
    data = data.subspan(moved);
    offset += moved;
  }
  return 0;
}

bool SetDirect(int file, bool direct) {
  const int others = fcntl(file, F_GETFL) & ~O_DIRECT;
  return fcntl(file, F_SETFL, others | (direct ? O_DIRECT : 0)) == 0;
}

}  // namespace

absl::StatusOr<DiskInfo> InspectDisk(const std::string& folder) {
  SW_ASSIGN_OR_RETURN(const int file, OpenUnnamed(folder));
  struct statfs system = {};
  const int error = fstatfs(file, &system) == 0 ? 0 : errno;
  close(file);
  if (error != 0) return Refusal(folder, error);
  return DiskInfo{static_cast<int64_t>(system.f_blocks) * system.f_frsize,
                  static_cast<int64_t>(system.f_bavail) * system.f_frsize,
                  system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC};
}

absl::Status CheckDiskSpace(const std::string& folder, int64_t bytes,
                            int ranks) {
  SW_ASSIGN_OR_RETURN(const DiskInfo disk, InspectDisk(folder));
  const int64_t each = FileBytes(bytes);
  if (each > disk.free_bytes / ranks) {
    return NoRoom(folder, each * ranks, ranks, disk.free_bytes);
  }
  // The limit is read first, because going over it raises SIGXFSZ.
  if (rlimit limit = {}; getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
                         std::cmp_greater(each, limit.rlim_cur)) {
    return absl::ResourceExhaustedError(
        absl::StrCat(Subject(folder), " has ", FormatBytes(disk.free_bytes),
                     " free, but a rank needs a file of ", FormatBytes(each),
                     " and the file size limit is ",
                     FormatBytes(static_cast<int64_t>(limit.rlim_cur)),
                     "; raise it with ulimit -f"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<ScratchFile>> ScratchFile::Create(
    const std::string& folder, int64_t bytes) {
  SW_RETURN_IF_ERROR(CheckDiskSpace(folder, bytes, 1));
  SW_ASSIGN_OR_RETURN(const int descriptor, OpenUnnamed(folder));
  std::unique_ptr<ScratchFile> file(
      new ScratchFile(folder, descriptor, FileBytes(bytes) - kDiskAlignment));
  int error = file->Reserve();
  if (error == 0) error = file->Seal();
  if (error == 0) return file;
  if (error != ENOSPC && error != EDQUOT && error != EFBIG) {
    return Refusal(folder, error);
  }
  file.reset();  // The space that the file did reserve counts as free.
  SW_ASSIGN_OR_RETURN(const DiskInfo disk, InspectDisk(folder));
  return NoRoom(folder, FileBytes(bytes), 1, disk.free_bytes,
                absl::StrCat(", which was refused (", Reason(error), ")"));
}

ScratchFile::~ScratchFile() { close(descriptor_); }

int ScratchFile::Reserve() const {
  const int64_t bytes = seal_offset_ + kDiskAlignment;
  do {
    if (fallocate(descriptor_, 0, 0, bytes) == 0) return 0;
  } while (errno == EINTR);
  if (errno != EOPNOTSUPP && errno != ENOSYS) return errno;
  // A sparse file would run out of space in the middle of a step.
  const std::vector<std::byte> zeros(1 << 20);
  for (int64_t done = 0; done < bytes; done += std::ssize(zeros)) {
    const int64_t count = std::min(std::ssize(zeros), bytes - done);
    if (const int error = TryWrite(done, std::span(zeros).first(count))) {
      return error;
    }
  }
  return 0;
}

int ScratchFile::Seal() {
  Block seal = SealBlock();
  // Some file systems take the flag, and then refuse the I/O.
  if (SetDirect(descriptor_, true)) {
    direct_ = true;
    if (TryWrite(seal_offset_, seal.bytes) == 0 &&
        TryRead(seal_offset_, seal.bytes) == 0) {
      return 0;
    }
    if (!SetDirect(descriptor_, false)) return errno;
    direct_ = false;
    seal = SealBlock();
  }
  // Pages that were read ahead would stay in the cache.
  posix_fadvise(descriptor_, 0, 0, POSIX_FADV_RANDOM);
  return TryWrite(seal_offset_, seal.bytes);
}

int ScratchFile::TryRead(int64_t offset, std::span<std::byte> to) const {
  const int error = MoveAll(pread, descriptor_, offset, to);
  if (!direct_) {
    posix_fadvise(descriptor_, offset, std::ssize(to), POSIX_FADV_DONTNEED);
  }
  return error;
}

int ScratchFile::TryWrite(int64_t offset,
                          std::span<const std::byte> from) const {
  const int error = MoveAll(pwrite, descriptor_, offset, from);
  if (error != 0 || direct_) return error;
  // Only clean pages can be dropped, and only this call reports a failure to
  // write them back.
  if (fdatasync(descriptor_) != 0 && errno != EINVAL) return errno;
  posix_fadvise(descriptor_, offset, std::ssize(from), POSIX_FADV_DONTNEED);
  return 0;
}

absl::Status ScratchFile::Read(int64_t offset, std::span<std::byte> to) const {
  return Loss(folder_, "read", TryRead(offset, to));
}

absl::Status ScratchFile::Write(int64_t offset,
                                std::span<const std::byte> from) const {
  return Loss(folder_, "write", TryWrite(offset, from));
}

absl::Status ScratchFile::CheckIntact() const {
  Block seal;
  SW_RETURN_IF_ERROR(Read(seal_offset_, seal.bytes));
  return Loss(folder_, "read",
              seal.bytes == SealBlock().bytes ? 0 : kEndOfFile);
}

}  // namespace shardwright
