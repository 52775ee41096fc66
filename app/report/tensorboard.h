#ifndef SHARDWRIGHT_APP_REPORT_TENSORBOARD_H_
#define SHARDWRIGHT_APP_REPORT_TENSORBOARD_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/io/append_log.h"

namespace shardwright::report {

// Writes scalars to a TensorBoard event file.
class EventFile {
 public:
  using Scalars = std::vector<std::pair<std::string, double>>;

  // Adds a file to `folder`, for the steps after `steps`. It tells TensorBoard
  // to forget what the earlier files have of those, and if `steps` is 0 it
  // removes them.
  static absl::StatusOr<EventFile> Create(const std::filesystem::path& folder,
                                          int64_t steps);

  // The scalars are in the file when this returns OK, or else when a later call
  // does.
  absl::Status Append(int64_t step, const Scalars& scalars);

 private:
  explicit EventFile(std::filesystem::path path) : file_(std::move(path)) {}

  // `what` is the encoded rest of the Event message.
  absl::Status Write(int64_t step, std::string_view what);

  io::AppendLog file_;
};

}  // namespace shardwright::report

#endif  // SHARDWRIGHT_APP_REPORT_TENSORBOARD_H_
