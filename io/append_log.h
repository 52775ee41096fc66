#ifndef SHARDWRIGHT_IO_APPEND_LOG_H_
#define SHARDWRIGHT_IO_APPEND_LOG_H_

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace shardwright::io {

// A file that only grows. What a full disk refuses waits in memory and goes in
// with a later call, so the file has no gap.
class AppendLog {
 public:
  explicit AppendLog(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }

  // OK if all that it was ever given is in the file.
  absl::Status Append(std::string_view bytes);

 private:
  std::filesystem::path path_;
  std::string waiting_;
};

}  // namespace shardwright::io

#endif  // SHARDWRIGHT_IO_APPEND_LOG_H_
