#include "shardwright/runtime/shared_library.h"

#include <dlfcn.h>

#include <filesystem>
#include <system_error>
#include <utility>

#include "shardwright/base/status.h"

namespace shardwright {

SharedLibrary::SharedLibrary(std::string file, const std::string& folder,
                             const char* probe)
    : file_(std::move(file)), probe_(probe) {
  if (dlsym(RTLD_DEFAULT, probe) != nullptr) {
    handle_ = dlopen(nullptr, RTLD_LAZY);
    return;
  }
  handle_ = dlopen(file_.c_str(), RTLD_LAZY);
  if (handle_ != nullptr) return;
  const std::string reason = dlerror();
  handle_ = dlopen(absl::StrCat(folder, "/", file_).c_str(), RTLD_LAZY);
  if (handle_ != nullptr) return;
  status_ = Invalid("cannot load ", file_, " (", reason,
                    "); install it, or add its folder to LD_LIBRARY_PATH");
}

std::string SharedLibrary::Path() const {
  Dl_info info;
  if (dladdr(dlsym(handle_, probe_), &info) == 0) return file_;
  std::error_code error;
  const std::string path = std::filesystem::canonical(info.dli_fname, error);
  return error ? file_ : path;
}

void SharedLibrary::LoadSibling(const std::string& file) const {
  dlopen(std::filesystem::path(Path()).replace_filename(file).c_str(),
         RTLD_LAZY);
}

void* SharedLibrary::Find(const char* function) {
  if (!status_.ok()) return nullptr;
  void* address = dlsym(handle_, function);
  if (address == nullptr) {
    status_ = Invalid(file_, " has no ", function, "; install a newer one");
  }
  return address;
}

}  // namespace shardwright
