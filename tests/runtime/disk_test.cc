#include "shardwright/runtime/disk.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <future>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "shardwright/ir/tier.h"
#include "shardwright/tests/io/testing.h"
#include "shardwright/tests/runtime/open_files.h"

namespace shardwright::testing {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kBytes = 64 * kDiskAlignment;

struct alignas(kDiskAlignment) Blocks {
  explicit Blocks(int value) { bytes.fill(static_cast<std::byte>(value)); }
  bool operator==(const Blocks&) const = default;

  std::array<std::byte, 2 * kDiskAlignment> bytes;
};

// While set, the file system has no unnamed files and no fallocate, and refuses
// direct I/O only when it is tried.
bool poor_file_system = false;

int Fail(int error) {
  errno = error;
  return -1;
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the
// linker's names.
extern "C" {

int __real_open(const char* path, int flags, mode_t mode);
int __real_fallocate(int file, int mode, off_t offset, off_t bytes);
ssize_t __real_pwrite(int file, const void* from, size_t bytes, off_t offset);

int __wrap_open(const char* path, int flags, mode_t mode) {
  const bool refused = poor_file_system && (flags & O_TMPFILE) == O_TMPFILE;
  return refused ? Fail(EOPNOTSUPP) : __real_open(path, flags, mode);
}

int __wrap_fallocate(int file, int mode, off_t offset, off_t bytes) {
  return poor_file_system ? Fail(EOPNOTSUPP)
                          : __real_fallocate(file, mode, offset, bytes);
}

ssize_t __wrap_pwrite(int file, const void* from, size_t bytes, off_t offset) {
  const bool refused =
      poor_file_system && (fcntl(file, F_GETFL) & O_DIRECT) != 0;
  return refused ? Fail(EINVAL) : __real_pwrite(file, from, bytes, offset);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

// Creates a file of kBytes, on the real file system or on a poor one.
std::unique_ptr<ScratchFile> Create(const Scratch& folder, bool poor) {
  poor_file_system = poor;
  const absl::Cleanup restore = [] { poor_file_system = false; };
  return Must(ScratchFile::Create(folder.path(), kBytes));
}

int DescriptorIn(const Scratch& folder) {
  return std::stoi(OpenFilesIn(folder.path()).at(0).filename());
}

bool TakesDirectIo() {
  const Scratch folder;
  const int file = open(folder.Write("probe", "").c_str(), O_WRONLY | O_DIRECT);
  if (file < 0) return false;
  const Blocks blocks(0);
  const bool took = pwrite(file, &blocks, sizeof(blocks), 0) > 0;
  close(file);
  return took;
}

int64_t CachedPages(int file) {
  void* pages = mmap(nullptr, kBytes, PROT_READ, MAP_SHARED, file, 0);
  std::array<unsigned char, kBytes / kDiskAlignment> cached = {};
  REQUIRE(mincore(pages, kBytes, cached.data()) == 0);
  munmap(pages, kBytes);
  return std::ranges::count(cached, 1);
}

// Root may write anywhere, so this asks from a thread with no capabilities.
absl::Status InspectUnprivileged(const std::string& folder) {
  const auto inspect = [&] {
    __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none = {};
    syscall(SYS_capset, &header, none.data());
    return InspectDisk(folder).status();
  };
  return std::async(std::launch::async, inspect).get();
}

void CheckMessage(const absl::Status& status, absl::StatusCode code,
                  std::initializer_list<std::string_view> parts) {
  CAPTURE(status.message());
  CHECK(status.code() == code);
  for (const std::string_view part : parts) {
    CHECK(status.message().find(part) != std::string_view::npos);
  }
}

TEST_CASE("a scratch file is private, reserved, and has no name") {
  const Scratch folder;
  auto file = Create(folder, GENERATE(false, true));
  CHECK(folder.List().empty());
  struct stat status = {};
  REQUIRE(fstat(DescriptorIn(folder), &status) == 0);
  CHECK(status.st_nlink == 0);
  CHECK((status.st_mode & 0777) == 0600);
  CHECK(status.st_blocks * 512 >= kBytes);
  CHECK(fcntl(DescriptorIn(folder), F_GETFD) == FD_CLOEXEC);
  file.reset();
  CHECK(OpenFilesIn(folder.path()).empty());
}

TEST_CASE("a scratch file keeps its data, and not in the page cache") {
  const bool poor = GENERATE(false, true);
  const Scratch folder;
  const auto file = Create(folder, poor);
  const bool direct = (fcntl(DescriptorIn(folder), F_GETFL) & O_DIRECT) != 0;
  CHECK(direct == (!poor && TakesDirectIo()));
  const auto check_uncached = [&] {
    if (Must(InspectDisk(folder.path())).in_memory) return;
    CHECK(CachedPages(DescriptorIn(folder)) == 0);
  };
  Blocks read(9);
  for (int i = 0; i < 8; ++i) {
    const int64_t offset = i * std::ssize(read.bytes);
    Must(file->Read(offset, read.bytes));
    CHECK(read == Blocks(0));
    Must(file->Write(offset, Blocks(i + 1).bytes));
  }
  check_uncached();
  Must(file->Read(2 * std::ssize(read.bytes), read.bytes));
  CHECK(read == Blocks(3));
  check_uncached();
  Must(file->CheckIntact());
}

TEST_CASE("truncation is found, even after the file has grown back") {
  const bool poor = GENERATE(false, true);
  const Scratch folder;
  const auto file = Create(folder, poor);
  const fs::path path = OpenFilesIn(folder.path()).at(0);
  const uintmax_t size = fs::file_size(path);
  const auto check_lost = [&](const absl::Status& status) {
    CheckMessage(status, absl::StatusCode::kDataLoss,
                 {folder.path(), "truncated"});
  };
  Blocks blocks(1);
  fs::resize_file(path, kDiskAlignment);
  check_lost(file->Read(0, blocks.bytes));
  Must(file->Write(kBytes - std::ssize(blocks.bytes), blocks.bytes));
  check_lost(file->CheckIntact());
  fs::resize_file(path, size);
  check_lost(file->CheckIntact());
}

TEST_CASE("an I/O error names the folder") {
  const Scratch folder;
  const auto file = Must(ScratchFile::Create(folder.path(), kBytes));
  // A folder can be neither read nor written.
  const int broken = open(folder.path().c_str(), O_RDONLY | O_CLOEXEC);
  REQUIRE(dup2(broken, DescriptorIn(folder)) >= 0);
  close(broken);
  Blocks blocks(1);
  CheckMessage(file->Read(0, blocks.bytes), absl::StatusCode::kDataLoss,
               {"cannot read", folder.path(), "Is a directory"});
  CheckMessage(file->Write(0, blocks.bytes), absl::StatusCode::kDataLoss,
               {"cannot write", folder.path(), "Bad file descriptor"});
}

TEST_CASE("a path that cannot take a scratch file is refused") {
  const Scratch folder;
  CheckRefused(InspectDisk(folder / "missing").status(),
               {"memory.disk.path", folder / "missing", "does not exist"});
  CheckRefused(InspectDisk(folder.Write("file", "")).status(),
               {"memory.disk.path", folder / "file", "is not a folder"});

  fs::create_directory(folder / "locked");
  fs::permissions(folder / "locked", static_cast<fs::perms>(0555));
  const absl::Status status = InspectUnprivileged(folder / "locked");
  CheckRefused(status,
               {"memory.disk.path", folder / "locked", "cannot be written"});
}

TEST_CASE("too little space is refused, summed over the ranks") {
  const Scratch folder;
  const DiskInfo disk = Must(InspectDisk(folder.path()));
  CHECK(disk.free_bytes <= disk.capacity_bytes);
  Must(CheckDiskSpace(folder.path(), disk.free_bytes / 2, 1));
  CheckMessage(CheckDiskSpace(folder.path(), disk.free_bytes / 2, 4),
               absl::StatusCode::kResourceExhausted,
               {"memory.disk.path", folder.path(), " free", "4 ranks need"});
  CheckMessage(ScratchFile::Create(folder.path(), int64_t{1} << 60).status(),
               absl::StatusCode::kResourceExhausted, {"a rank needs 1.0 EiB"});
}

TEST_CASE("a file size limit is refused without a signal") {
  const Scratch folder;
  rlimit before = {};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &before) == 0);
  const rlimit limit = {1 << 20, before.rlim_max};
  REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0);
  const absl::Cleanup restore = [&] { setrlimit(RLIMIT_FSIZE, &before); };
  Must(ScratchFile::Create(folder.path(), kBytes));
  CheckMessage(ScratchFile::Create(folder.path(), 1 << 20).status(),
               absl::StatusCode::kResourceExhausted,
               {folder.path(), "the file size limit is 1.0 MiB"});
}

}  // namespace
}  // namespace shardwright::testing
