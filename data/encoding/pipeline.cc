#include "shardwright/data/encoding/pipeline.h"

#include <utility>

namespace shardwright::data {

Pipeline::~Pipeline() {
  {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

absl::Status Pipeline::Add(Task task) {
  constexpr size_t kTasksPerThread = 3;
  DeliverUntil((kTasksPerThread * max_threads_) - 1);
  if (!status_.ok()) return status_;
  {
    const std::scoped_lock lock(mutex_);
    results_.push_back(waiting_.emplace_back(std::move(task)).get_future());
  }
  changed_.notify_one();
  if (threads_.size() < max_threads_) threads_.emplace_back([this] { Work(); });
  return absl::OkStatus();
}

absl::Status Pipeline::Finish(const absl::Status& reading) {
  DeliverUntil(0);
  return status_.ok() ? reading : status_;
}

void Pipeline::DeliverUntil(size_t pending) {
  for (; status_.ok() && results_.size() > pending; results_.pop_front()) {
    status_ = results_.front().get()();
  }
}

void Pipeline::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return is_closed_ || !waiting_.empty(); });
    if (is_closed_) return;
    std::packaged_task<Delivery()> task = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
}

}  // namespace shardwright::data
