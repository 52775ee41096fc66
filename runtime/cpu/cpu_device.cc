#include "shardwright/runtime/cpu/cpu_device.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <system_error>
#include <utility>

#include "shardwright/base/integer.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"

namespace shardwright::cpu {
namespace {

// Each Record makes a new future, so a wait keeps the one that it saw.
struct CpuEvent : Event {
  std::shared_future<void> reached;
};

// Calls body(offset, bytes) on pieces of a range, across the pool.
template <typename Body>
absl::Status ForEachPiece(ThreadPool& pool, int64_t bytes, const Body& body) {
  constexpr int64_t kPiece = 1 << 20;
  pool.Run(CeilDiv(bytes, kPiece), [&](int64_t piece, int /*thread*/) {
    body(piece * kPiece, std::min(kPiece, bytes - (piece * kPiece)));
  });
  return absl::OkStatus();
}

}  // namespace

CpuStream::CpuStream(int threads, int64_t max_queued)
    : pool_(threads), max_queued_(max_queued), thread_([this] { Work(); }) {}

CpuStream::~CpuStream() {
  const std::scoped_lock lock(mutex_);
  closing_ = true;
  has_work_.notify_one();
}

void CpuStream::Enqueue(Task task) {
  {
    std::unique_lock lock(mutex_);
    // Queued work waits only for work queued before it, so this cannot hang.
    if (unfinished_ >= max_queued_) {
      progressed_.wait(lock, [this] { return unfinished_ <= max_queued_ / 2; });
    }
    queue_.push_back(std::move(task));
    ++unfinished_;
  }
  has_work_.notify_one();
}

void CpuStream::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [this] { return closing_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const Task task = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    const absl::Status status = task(pool_);
    lock.lock();
    failure_.Update(status);
    --unfinished_;
    if (unfinished_ == 0 || unfinished_ == max_queued_ / 2) {
      progressed_.notify_all();
    }
  }
}

absl::Status CpuStream::Copy(void* to, const void* from, int64_t bytes) {
  Enqueue([=](ThreadPool& pool) {
    return ForEachPiece(pool, bytes, [&](int64_t offset, int64_t size) {
      std::memcpy(static_cast<std::byte*>(to) + offset,
                  static_cast<const std::byte*>(from) + offset, size);
    });
  });
  return absl::OkStatus();
}

absl::Status CpuStream::Memset(void* to, uint8_t value, int64_t bytes) {
  Enqueue([=](ThreadPool& pool) {
    return ForEachPiece(pool, bytes, [&](int64_t offset, int64_t size) {
      std::memset(static_cast<std::byte*>(to) + offset, value, size);
    });
  });
  return absl::OkStatus();
}

absl::Status CpuStream::Record(Event& event) {
  auto promise = std::make_shared<std::promise<void>>();
  static_cast<CpuEvent&>(event).reached = promise->get_future().share();
  Enqueue([promise](ThreadPool& /*pool*/) {
    promise->set_value();
    return absl::OkStatus();
  });
  return absl::OkStatus();
}

absl::Status CpuStream::Wait(Event& event) {
  if (const auto& reached = static_cast<CpuEvent&>(event).reached;
      reached.valid()) {
    Enqueue([reached](ThreadPool& /*pool*/) {
      reached.wait();
      return absl::OkStatus();
    });
  }
  return absl::OkStatus();
}

absl::Status CpuStream::Synchronize() {
  std::unique_lock lock(mutex_);
  progressed_.wait(lock, [this] { return unfinished_ == 0; });
  return failure_;
}

absl::StatusOr<std::unique_ptr<Stream>> StartStream(
    absl::FunctionRef<std::unique_ptr<Stream>()> make) {
  try {
    return make();
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the system refused another thread (", error.what(),
                     "); use fewer ranks or threads"));
  }
}

absl::StatusOr<Memory> CpuDevice::Allocate(int64_t bytes, MemoryKind /*kind*/) {
  const size_t size = std::max<int64_t>(bytes, 1);
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the system refused an allocation of ", FormatBytes(bytes)));
  }
  // Only a hint: matmul strides miss the TLB often on 4 KiB pages.
  madvise(data, size, MADV_HUGEPAGE);
  return Memory(static_cast<std::byte*>(data),
                [size](std::byte* memory) { munmap(memory, size); });
}

absl::StatusOr<std::unique_ptr<Stream>> CpuDevice::CreateStream(
    StreamKind kind) {
  return CreateHostStream(kind == StreamKind::kCompute ? threads_ : 1);
}

absl::StatusOr<std::unique_ptr<Stream>> CpuDevice::CreateHostStream(
    int threads) {
  return StartStream([&] { return std::make_unique<CpuStream>(threads); });
}

absl::StatusOr<std::unique_ptr<Event>> CpuDevice::CreateEvent() {
  return std::make_unique<CpuEvent>();
}

}  // namespace shardwright::cpu
