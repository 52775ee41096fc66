// For LD_PRELOAD. It counts the calls that write, sync or rename anything under
// a folder named checkpoints. At call number KILL_AT the process is killed, and
// from number FULL_FROM on the disk is full. A rename to a path that ends with
// BUSY fails, and the disk says that it has FREE_BYTES.

#include <dlfcn.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

namespace {

bool IsDue(const char* variable, int count) {
  const char* value = std::getenv(variable);
  return value != nullptr && count >= std::stoi(value);
}

bool Fails(std::string_view path) {
  static std::atomic<int> calls = 0;
  if (path.find("/checkpoints") == std::string_view::npos) return false;
  const int count = ++calls;
  if (IsDue("KILL_AT", count)) kill(getpid(), SIGKILL);
  if (!IsDue("FULL_FROM", count)) return false;
  errno = ENOSPC;
  return true;
}

bool IsBusy(std::string_view path) {
  const char* end = std::getenv("BUSY");
  if (end == nullptr || !path.ends_with(end)) return false;
  errno = EBUSY;
  return true;
}

bool Fails(int descriptor) {
  std::error_code ignored;
  return Fails(std::filesystem::read_symlink(
                   "/proc/self/fd/" + std::to_string(descriptor), ignored)
                   .native());
}

template <typename Function>
Function* Real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// The names are the C library's.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

ssize_t write(int descriptor, const void* bytes, size_t count) {
  if (Fails(descriptor)) return -1;
  return Real<decltype(write)>("write")(descriptor, bytes, count);
}

int fsync(int descriptor) {
  return Fails(descriptor) ? -1 : Real<decltype(fsync)>("fsync")(descriptor);
}

int rename(const char* from, const char* to) noexcept {
  return Fails(to) || IsBusy(to) ? -1
                                 : Real<decltype(rename)>("rename")(from, to);
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to,
              unsigned flags) noexcept {
  if (Fails(to) || IsBusy(to)) return -1;
  return Real<decltype(renameat2)>("renameat2")(from_folder, from, to_folder,
                                                to, flags);
}

int statvfs(const char* path, struct statvfs* info) noexcept {
  const int result =
      Real<int(const char*, struct statvfs*)>("statvfs")(path, info);
  if (const char* free = std::getenv("FREE_BYTES"); free != nullptr) {
    info->f_frsize = 1;
    info->f_bavail = std::stoul(free);
  }
  return result;
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
