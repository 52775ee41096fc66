#include "shardwright/comm/deadline.h"

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace shardwright {

Seconds Deadline::elapsed() const {
  // A longer gap between two polls is a suspension.
  constexpr Seconds kLongestGap(0.25);
  const auto now = std::chrono::steady_clock::now();
  elapsed_ += std::min<Seconds>(now - std::exchange(polled_, now), kLongestGap);
  return elapsed_;
}

void Deadline::Pause() const {
  // A sleep takes about this long at least.
  constexpr Seconds kShortest(50e-6);
  constexpr Seconds kLongest(1e-3);
  const Seconds waited = elapsed();
  if (waited < kShortest) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::min(waited / 8, kLongest));
  }
}

absl::Status Deadline::Missed(std::string_view what,
                              std::span<const int> ranks) const {
  constexpr size_t kMostNamed = 8;
  std::string who = "another rank";
  if (!ranks.empty()) {
    const size_t named = std::min(ranks.size(), kMostNamed);
    who = absl::StrCat(ranks.size() == 1 ? "rank " : "ranks ",
                       absl::StrJoin(ranks.first(named), ", "));
    if (named < ranks.size()) {
      absl::StrAppend(&who, " and ", ranks.size() - named, " more");
    }
  }
  return absl::DeadlineExceededError(
      absl::StrCat(what, ": ", who, " did not answer within ", limit_.count(),
                   " s; if it is only slow, raise timeout"));
}

Watchdog::Watchdog(Seconds limit, std::string_view what)
    : Watchdog(limit, Deadline(limit).Missed(what)) {}

Watchdog::Watchdog(Seconds limit, absl::Status error)
    : thread_([limit, error = std::move(error)](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        constexpr std::chrono::milliseconds kInterval(50);
        for (const Deadline deadline(limit); !deadline.passed();) {
          std::condition_variable_any().wait_for(lock, stop, kInterval,
                                                 [] { return false; });
          if (stop.stop_requested()) return;
        }
        const std::string line = absl::StrCat("error: ", error.message(), "\n");
        std::fputs(line.c_str(), stderr);
        std::_Exit(1);
      }) {}

}  // namespace shardwright
