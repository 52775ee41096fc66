#ifndef SHARDWRIGHT_COMM_BARRIER_H_
#define SHARDWRIGHT_COMM_BARRIER_H_

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string_view>

#include "absl/status/status.h"
#include "shardwright/comm/deadline.h"

namespace shardwright {

// A reusable barrier among threads. Unlike std::barrier, it cannot hold a
// thread for ever.
class AbortableBarrier {
 public:
  explicit AbortableBarrier(int threads) : threads_(threads) {}

  // Returns when all the threads have called it. It fails after Abort, and
  // aborts the barrier itself when `timeout` passes. `what` is for that error.
  absl::Status Meet(Seconds timeout, std::string_view what);

  // Every current and later Meet fails with the first reason given.
  void Abort(const absl::Status& reason);

 private:
  const int threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int waiting_ = 0;
  int64_t round_ = 0;
  absl::Status aborted_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_COMM_BARRIER_H_
