// Waiting for other processes, but not for ever.

#ifndef SHARDWRIGHT_COMM_DEADLINE_H_
#define SHARDWRIGHT_COMM_DEADLINE_H_

#include <chrono>
#include <span>
#include <string>
#include <string_view>
#include <thread>

#include "absl/status/status.h"

namespace shardwright {

using Seconds = std::chrono::duration<double>;

// Paces a loop that polls several times a second. Time in which the process was
// suspended does not count, as the ranks that it waits for were too.
class Deadline {
 public:
  explicit Deadline(Seconds limit) : limit_(limit) {}

  bool passed() const { return elapsed() > limit_; }

  // Sleeps for a small part of the time waited so far, to leave the core to
  // others.
  void Pause() const;

  // Returns an error which says that `ranks` did not take part, or some rank if
  // that list is empty.
  absl::Status Missed(std::string_view what,
                      std::span<const int> ranks = {}) const;

 private:
  Seconds elapsed() const;

  Seconds limit_;
  mutable Seconds elapsed_{0};
  mutable std::chrono::steady_clock::time_point polled_ =
      std::chrono::steady_clock::now();
};

// For a call that can be neither polled nor interrupted. Unless it is destroyed
// in time, it reports `what` and ends the process with status 1.
class Watchdog {
 public:
  // Guards a wait for other ranks, whose limit is the config's `timeout`.
  Watchdog(Seconds limit, std::string_view what);
  // Guards any other wait.
  Watchdog(Seconds limit, absl::Status error);

 private:
  std::jthread thread_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_COMM_DEADLINE_H_
