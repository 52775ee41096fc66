#include "shardwright/runtime/cuda/shared_library.h"

#include <dlfcn.h>

#include <utility>

#include "shardwright/base/status.h"

namespace shardwright::cuda {

SharedLibrary::SharedLibrary(std::string file, const std::string& folder,
                             const char* probe)
    : file_(std::move(file)) {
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

void* SharedLibrary::Find(const char* function) {
  if (!status_.ok()) return nullptr;
  void* address = dlsym(handle_, function);
  if (address == nullptr) {
    status_ = Invalid(file_, " has no ", function, "; install a newer one");
  }
  return address;
}

}  // namespace shardwright::cuda
