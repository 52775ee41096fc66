// Opens NVIDIA's libraries and MPI at first use. Linking cuBLASLt and NCCL
// would cost every run 200 MB and a slower start, and keep the program from
// starting where they are not installed.

#ifndef SHARDWRIGHT_RUNTIME_SHARED_LIBRARY_H_
#define SHARDWRIGHT_RUNTIME_SHARED_LIBRARY_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

// In a class derived from SharedLibrary, declares a member that points to the
// library's function of the same name.
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared.
#define SW_IMPORT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(Find(#name))
// NOLINTEND(bugprone-macro-parentheses)

namespace shardwright {

class SharedLibrary {
 public:
  // The process's one instance of a derived class. It is never closed.
  template <typename Library>
  static absl::StatusOr<const Library*> Get() {
    static const auto* const library = new Library;
    if (!library->status_.ok()) return library->status_;
    return library;
  }

  // The file that a derived class opens, with its links followed.
  template <typename Library>
  static absl::StatusOr<std::string> Locate() {
    const absl::StatusOr<const Library*> library = Get<Library>();
    if (!library.ok()) return library.status();
    return (*library)->Path();
  }

 protected:
  // A program that defines the function `probe` has linked the library itself,
  // and that copy is used. Otherwise `file` is sought where the system's loader
  // looks, and then in `folder`.
  SharedLibrary(std::string file, const std::string& folder, const char* probe);

  // Returns null, and makes Get fail, if the library lacks the function.
  void* Find(const char* function);

  // Loads `file` from this library's folder, if it is there. This is for a
  // library that opens another by name, and so would miss one that is not on
  // the loader's path.
  void LoadSibling(const std::string& file) const;

 private:
  std::string Path() const;

  std::string file_;
  const char* probe_;
  void* handle_ = nullptr;
  absl::Status status_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_RUNTIME_SHARED_LIBRARY_H_
