#include "shardwright/app/trainer/heartbeat.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <utility>

#include "absl/strings/str_cat.h"
#include "shardwright/app/trainer/process.h"

namespace shardwright::trainer {

Heartbeat::Heartbeat(std::string work)
    : thread_([work = std::move(work)](const std::stop_token& stop) {
        using std::chrono::seconds;
        const auto start = std::chrono::steady_clock::now();
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any never;
        // The lines thin out, to one every 16 seconds.
        for (seconds due(2);; due += std::min(due, seconds(16))) {
          never.wait_until(lock, stop, start + due, [] { return false; });
          if (stop.stop_requested()) return;
          Tell(absl::StrCat(work, ": ", due.count(), " s so far"));
        }
      }) {}

}  // namespace shardwright::trainer
