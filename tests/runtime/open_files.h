#ifndef SHARDWRIGHT_TESTS_RUNTIME_OPEN_FILES_H_
#define SHARDWRIGHT_TESTS_RUNTIME_OPEN_FILES_H_

#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

namespace shardwright::testing {

// The files that this process has open in `folder`, with or without a name
// there, as paths in /proc/self/fd.
inline std::vector<std::filesystem::path> OpenFilesIn(
    const std::string& folder) {
  namespace fs = std::filesystem;
  std::vector<fs::path> files;
  for (const fs::path& link : fs::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    if (fs::read_symlink(link, closed).parent_path() == fs::canonical(folder)) {
      files.push_back(link);
    }
  }
  return files;
}

}  // namespace shardwright::testing

#endif  // SHARDWRIGHT_TESTS_RUNTIME_OPEN_FILES_H_
