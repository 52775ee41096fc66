#include "shardwright/app/trainer/heartbeat.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>

#include "absl/strings/str_cat.h"
#include "shardwright/comm/launcher.h"

namespace shardwright::trainer {

Heartbeat::Heartbeat(std::string work, std::ostream& out,
                     std::chrono::seconds first) {
  using Clock = std::chrono::steady_clock;
  using std::chrono::seconds;
  const std::optional<Launcher> launcher =
      DetectLauncher().value_or(std::nullopt);
  if (launcher && launcher->rank != 0) return;
  thread_ = std::jthread([work = std::move(work), &out, first,
                          start = Clock::now()](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any timer;
    // The lines thin out, to one every 16 seconds.
    for (seconds due = first;;
         due += std::clamp(due, seconds(2), seconds(16))) {
      timer.wait_until(lock, stop, start + due, [] { return false; });
      if (Clock::now() < start + due) return;  // The work has ended.
      out << absl::StrCat(work, ": ", due.count(), " s so far\n");
    }
  });
}

}  // namespace shardwright::trainer
