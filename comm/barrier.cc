#include "shardwright/comm/barrier.h"

#include <chrono>

namespace shardwright {

absl::Status AbortableBarrier::Meet(Seconds timeout, std::string_view what) {
  constexpr std::chrono::milliseconds kCheckInterval(50);
  std::unique_lock lock(mutex_);
  if (!aborted_.ok()) return aborted_;
  if (++waiting_ == threads_) {
    waiting_ = 0;
    ++round_;
    changed_.notify_all();
    return absl::OkStatus();
  }
  const Deadline deadline(timeout);
  for (const int64_t round = round_; round == round_;) {
    if (aborted_.ok() && deadline.passed()) aborted_ = deadline.Missed(what);
    if (!aborted_.ok()) return aborted_;
    changed_.wait_for(lock, kCheckInterval);
  }
  return absl::OkStatus();
}

void AbortableBarrier::Abort(const absl::Status& reason) {
  const std::scoped_lock lock(mutex_);
  aborted_.Update(reason);
  changed_.notify_all();
}

}  // namespace shardwright
