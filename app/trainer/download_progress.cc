#include "shardwright/app/trainer/download_progress.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "shardwright/app/trainer/process.h"
#include "shardwright/app/trainer/signals.h"
#include "shardwright/base/text.h"

namespace shardwright::trainer {

absl::Status DownloadProgress::OnProgress(std::string_view file, int64_t done,
                                          int64_t size) {
  constexpr std::chrono::seconds kInterval(3);
  const Clock::time_point now = Clock::now();
  if (quiet_ || (file == file_ && now - shown_ < kInterval)) {
    return CheckStopped();
  }
  std::string amount = FormatBytes(size);
  if (file == file_) {
    const double rate =
        static_cast<double>(std::max<int64_t>(done - done_, 0)) /
        std::chrono::duration<double>(now - shown_).count();
    amount = absl::StrCat(FormatBytes(done), " of ", amount, ", ",
                          FormatBytes(static_cast<int64_t>(rate)), "/s");
  } else if (done > 0) {
    absl::StrAppend(&amount, ", resuming after ", FormatBytes(done));
  }
  Log(absl::StrCat("Downloading ", repository_, "/", file, ": ", amount));
  file_ = file;
  done_ = done;
  shown_ = now;
  return CheckStopped();
}

absl::Status DownloadProgress::OnWait(std::string_view file) {
  if (std::exchange(awaited_, file) != file) {
    Log(absl::StrCat("Waiting for another process, which is downloading ",
                     repository_, "/", file));
  }
  return CheckStopped();
}

void DownloadProgress::OnWarning(std::string_view message) { Warn(message); }

absl::Status DownloadProgress::CheckStopped() const {
  if (StopSignal() != 0) return Stopped(StopSignal());
  return stop_.stop_requested() ? absl::CancelledError("the job has failed")
                                : absl::OkStatus();
}

}  // namespace shardwright::trainer
