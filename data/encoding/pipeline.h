#ifndef SHARDWRIGHT_DATA_ENCODING_PIPELINE_H_
#define SHARDWRIGHT_DATA_ENCODING_PIPELINE_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/status/status.h"

namespace shardwright::data {

// Runs tasks on several threads, and delivers their results on the caller's
// thread in the order of the tasks. It holds only a few tasks for each thread,
// so its memory does not grow with the input.
class Pipeline {
 public:
  // A task runs on any thread, and returns the call that delivers its result.
  using Delivery = std::function<absl::Status()>;
  using Task = std::function<Delivery()>;

  explicit Pipeline(int threads) : max_threads_(threads) {}
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  // Drops the tasks that have not started, and waits for the others.
  ~Pipeline();

  // This may deliver earlier results. Once a delivery has failed, nothing more
  // is delivered, and both methods return that error.
  absl::Status Add(Task task);
  // Delivers all results. `reading` is how the making of tasks went. Its error
  // lies further on in the input than a delivery's, so that one goes first.
  absl::Status Finish(const absl::Status& reading = absl::OkStatus());

 private:
  void DeliverUntil(size_t pending);
  void Work();

  size_t max_threads_;
  absl::Status status_;
  std::deque<std::future<Delivery>> results_;
  std::vector<std::thread> threads_;

  std::mutex mutex_;  // Guards the members below.
  std::condition_variable changed_;
  std::deque<std::packaged_task<Delivery()>> waiting_;
  bool is_closed_ = false;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_ENCODING_PIPELINE_H_
