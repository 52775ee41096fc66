#ifndef SHARDWRIGHT_IO_APPEND_LOG_H_
#define SHARDWRIGHT_IO_APPEND_LOG_H_

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace shardwright::io {

// A file that only grows. Bytes that a full disk refuses wait in memory and are
// written by a later call, so the file has no gap.
class AppendLog {
 public:
  explicit AppendLog(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }

  // Returns OK if all the bytes of this call and of earlier ones are in the
  // file.
  absl::Status Append(std::string_view bytes);

 private:
  std::filesystem::path path_;
  std::string waiting_;
};

}  // namespace shardwright::io

#endif  // SHARDWRIGHT_IO_APPEND_LOG_H_
