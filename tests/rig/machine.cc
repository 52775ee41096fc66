#include "shardwright/tests/rig/machine.h"

#include <sys/mman.h>

#include <charconv>
#include <chrono>
#include <cstdlib>
#include <cstring>

#include "shardwright/base/integer.h"

namespace shardwright::rig {
namespace {

constexpr int64_t kPage = 4096;
constexpr int64_t kAlignment = 256;

std::string_view Variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

Options FromEnvironment() {
  Options options;
  const std::string_view gpus = Variable("SHARDWRIGHT_RIG_GPUS", "2");
  const std::string_view order = Variable("SHARDWRIGHT_RIG_ORDER", "forward");
  const auto parsed = std::from_chars(gpus.begin(), gpus.end(), options.gpus);
  options.reverse = order == "reverse";
  if (parsed.ec != std::errc() || parsed.ptr != gpus.end() ||
      options.gpus < 0 || (!options.reverse && order != "forward")) {
    std::_Exit(Refuse(2,
                      "SHARDWRIGHT_RIG_GPUS must be a count, and "
                      "SHARDWRIGHT_RIG_ORDER forward or reverse"));
  }
  return options;
}

}  // namespace

void Configure(const Options& options) {
  const Call call;
  Machine& machine = Machine::Get();
  machine.options = options;
  machine.fault = cudaSuccess;
  machine.peers.clear();
  machine.loaded_matmuls.clear();
  machine.launches = {};
}

Launches CountLaunches() {
  const Call call;
  return Machine::Get().launches;
}

int& CurrentGpu() {
  thread_local int gpu = 0;
  return gpu;
}

Call::Call() : lock_(Machine::Get().mutex_) {}

Call::~Call() {
  Machine& machine = Machine::Get();
  machine.Expose([](int /*gpu*/) { return false; });
  machine.changed_.notify_all();
}

void Call::Await(const Mark& mark) {
  // A store to pinned memory can end a wait too, and nothing announces it.
  while (!Machine::Reach(mark)) {
    Machine::Get().changed_.wait_for(lock_, std::chrono::microseconds(100));
  }
}

Machine::Machine() : options(FromEnvironment()) {}

Machine& Machine::Get() {
  static auto* const machine = new Machine;
  return *machine;
}

void* Machine::Allocate(size_t bytes, int place) {
  if (bytes > static_cast<size_t>(options.gpu_bytes - UsedBytes(place))) {
    return nullptr;
  }
  const int64_t padded = RoundUp(static_cast<int64_t>(bytes), kAlignment);
  const size_t page_bytes = RoundUp(padded, kPage);
  void* mapping = mmap(nullptr, page_bytes + kPage, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  auto* pages = static_cast<std::byte*>(mapping);
  mprotect(pages, page_bytes, PROT_READ | PROT_WRITE);
  std::memset(pages, 0xff, page_bytes);
  std::byte* data = pages + page_bytes - padded;
  allocations_[reinterpret_cast<uintptr_t>(data)] = {bytes, place, pages,
                                                     page_bytes, true};
  return data;
}

void Machine::Free(void* data) {
  const auto node = allocations_.extract(reinterpret_cast<uintptr_t>(data));
  munmap(node.mapped().pages, node.mapped().page_bytes + kPage);
}

bool Machine::IsAllocation(const void* data) const {
  return allocations_.contains(reinterpret_cast<uintptr_t>(data));
}

int Machine::PlaceOf(const void* data, size_t bytes) const {
  const auto begin = reinterpret_cast<uintptr_t>(data);
  const auto after = allocations_.upper_bound(begin);
  if (after == allocations_.begin()) return kPageable;
  const auto& [start, allocation] = *std::prev(after);
  if (begin + bytes <= start + allocation.bytes) return allocation.place;
  const auto guard_end = reinterpret_cast<uintptr_t>(allocation.pages) +
                         allocation.page_bytes + kPage;
  return begin < guard_end ? kOverrun : kPageable;
}

int64_t Machine::UsedBytes(int gpu) const {
  size_t used = 0;
  for (const auto& [start, allocation] : allocations_) {
    if (allocation.place == gpu) used += allocation.bytes;
  }
  return static_cast<int64_t>(used);
}

void Machine::ExposeTo(int gpu) {
  Expose(
      [&](int owner) { return owner == gpu || peers.contains({gpu, owner}); });
}

void Machine::ExposeAll() {
  Expose([](int /*gpu*/) { return true; });
}

void Machine::Expose(const std::function<bool(int gpu)>& wanted) {
  for (auto& [start, allocation] : allocations_) {
    const bool exposed =
        allocation.place == kPinned || wanted(allocation.place);
    if (std::exchange(allocation.exposed, exposed) == exposed) continue;
    mprotect(allocation.pages, allocation.page_bytes,
             exposed ? PROT_READ | PROT_WRITE : PROT_NONE);
  }
}

std::shared_ptr<Queue> Machine::FindStream(cudaStream_t stream) const {
  const auto found = streams.find(stream);
  return found == streams.end() ? nullptr : found->second;
}

bool Machine::Reach(const Mark& mark) {
  if (mark.queue == nullptr) return true;
  Queue& queue = *mark.queue;
  if (queue.captures_for != nullptr) {
    Get().fault = Refuse(cudaErrorStreamCaptureUnsupported,
                         "waiting for work that is being captured");
    return true;
  }
  while (queue.finished < mark.tasks) {
    // The queue waits for itself, as a GPU would, until an abort.
    if (queue.running) return false;
    queue.running = true;
    const bool finished = queue.tasks.front()();
    queue.running = false;
    if (!finished) return false;
    queue.tasks.pop_front();
    ++queue.finished;
  }
  return true;
}

}  // namespace shardwright::rig
