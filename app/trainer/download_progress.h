#ifndef SHARDWRIGHT_APP_TRAINER_DOWNLOAD_PROGRESS_H_
#define SHARDWRIGHT_APP_TRAINER_DOWNLOAD_PROGRESS_H_

#include <chrono>
#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "shardwright/hub/observer.h"

namespace shardwright::trainer {

// Logs a line as each download starts and every few seconds after, unless it is
// `quiet`. It ends the downloads on a stop signal, or once `stop` is requested.
class DownloadProgress : public hub::Observer {
 public:
  DownloadProgress(std::string repository, bool quiet, std::stop_token stop)
      : repository_(std::move(repository)),
        quiet_(quiet),
        stop_(std::move(stop)) {}

  absl::Status OnProgress(std::string_view file, int64_t done,
                          int64_t size) override;
  absl::Status OnWait(std::string_view file) override;
  void OnWarning(std::string_view message) override;

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status CheckStopped() const;

  std::string repository_;
  bool quiet_;
  std::stop_token stop_;
  std::string awaited_;
  // These three are as of the latest line.
  std::string file_;
  int64_t done_ = 0;
  Clock::time_point shown_;
};

}  // namespace shardwright::trainer

#endif  // SHARDWRIGHT_APP_TRAINER_DOWNLOAD_PROGRESS_H_
