#ifndef SHARDWRIGHT_APP_TRAINER_TOKENIZING_PROGRESS_H_
#define SHARDWRIGHT_APP_TRAINER_TOKENIZING_PROGRESS_H_

#include <chrono>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "shardwright/io/input.h"

namespace shardwright::trainer {

// This is a callback for data::Encoding::progress and data::Cache::heartbeat.
// It says every few seconds how far tokenizing has come, so short work is
// silent, and ends the work after a stop signal.
class TokenizingProgress {
 public:
  absl::Status operator()(const io::InputFile& file, int64_t done);
  absl::Status operator()(std::string_view activity);

 private:
  std::chrono::steady_clock::time_point shown_ =
      std::chrono::steady_clock::now();
};

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_TOKENIZING_PROGRESS_H_
