#include "shardwright/tests/rig/traffic.h"

#include <array>
#include <vector>

#include "shardwright/tests/rig/fibers.h"

namespace shardwright::rig {
namespace {

constexpr size_t kSectorBytes = 32;
constexpr int64_t kCacheBytes = 128 << 10;

enum class Access : uint8_t { kLoad, kStore };

class Meter {
 public:
  explicit Meter(std::span<const std::byte> memory)
      : begin_(reinterpret_cast<uintptr_t>(memory.data())),
        size_(memory.size()),
        loads_((size_ / kSectorBytes) + 1),
        stores_(loads_.size()) {}

  void Note(Access access, const void* address, size_t bytes) {
    const size_t first = reinterpret_cast<uintptr_t>(address) - begin_;
    if (first >= size_) return;
    const bool loads = access == Access::kLoad;
    int64_t& moved = loads ? traffic_.loaded : traffic_.stored;
    const uint32_t thread =
        1 + (here.block.x * here.block_size.x) + here.thread.x;
    for (size_t at = first; at < first + bytes && at < size_; ++at) {
      Sector& sector = (loads ? loads_ : stores_)[at / kSectorBytes];
      const int64_t now = traffic_.loaded + traffic_.stored;
      if (sector.launch != here.launch || now - sector.time > kCacheBytes) {
        sector = {.launch = here.launch};
        moved += kSectorBytes;
      }
      sector.time = now;
      uint32_t& last = sector.threads[at % kSectorBytes];
      if (last == thread) ++moved;
      last = thread;
    }
  }

  const Traffic& traffic() const { return traffic_; }

 private:
  // Its latest access. Time is counted in bytes moved.
  struct Sector {
    int64_t launch = -1;
    int64_t time = 0;
    std::array<uint32_t, kSectorBytes> threads = {};  // By byte.
  };

  uintptr_t begin_;
  size_t size_;
  std::vector<Sector> loads_;
  std::vector<Sector> stores_;
  Traffic traffic_;
};

Meter* meter = nullptr;

void NoteLoad(const void* address, size_t bytes) {
  if (meter != nullptr) meter->Note(Access::kLoad, address, bytes);
}

void NoteStore(const void* address, size_t bytes) {
  if (meter != nullptr) meter->Note(Access::kStore, address, bytes);
}

[[maybe_unused]] const bool kInstalled = (count_load = NoteLoad) != nullptr;

}  // namespace

Traffic CountTraffic(std::span<const std::byte> memory,
                     const std::function<void()>& work) {
  Meter own(memory);
  meter = &own;
  try {
    work();
  } catch (...) {
    meter = nullptr;
    throw;
  }
  meter = nullptr;
  return own.traffic();
}

// NOLINTBEGIN(bugprone-reserved-identifier): GCC and the linker name them.
extern "C" {

// What -fsanitize=thread calls. The sanitizer's own library is not linked, so a
// kind of access that is missing here stops the link.
void __tsan_init() {}
void __tsan_vptr_update(void** /*pointer*/, void* /*value*/) {}

#define SW_ACCESSES_OF(bytes)                                          \
  void __tsan_read##bytes(void* address) { NoteLoad(address, bytes); } \
  void __tsan_write##bytes(void* address) { NoteStore(address, bytes); }
SW_ACCESSES_OF(1)
SW_ACCESSES_OF(2)
SW_ACCESSES_OF(4)
SW_ACCESSES_OF(8)
SW_ACCESSES_OF(16)
#undef SW_ACCESSES_OF

void __tsan_read_range(void* address, size_t bytes) {
  NoteLoad(address, bytes);
}
void __tsan_write_range(void* address, size_t bytes) {
  NoteStore(address, bytes);
}

// The host's code beside the kernels counts references with these.
uint32_t __tsan_atomic32_fetch_add(uint32_t* word, uint32_t value,
                                   int /*order*/) {
  NoteLoad(word, sizeof(*word));
  NoteStore(word, sizeof(*word));
  return __atomic_fetch_add(word, value, __ATOMIC_SEQ_CST);
}
uint64_t __tsan_atomic64_load(const uint64_t* word, int /*order*/) {
  NoteLoad(word, sizeof(*word));
  return __atomic_load_n(word, __ATOMIC_SEQ_CST);
}

// The compiler leaves the C library's accesses to the sanitizer's library. The
// linker sends the calls here instead.
void* __real_memmove(void* to, const void* from, size_t bytes);
void* __real_memset(void* to, int value, size_t bytes);

void* __wrap_memmove(void* to, const void* from, size_t bytes) {
  NoteLoad(from, bytes);
  NoteStore(to, bytes);
  return __real_memmove(to, from, bytes);
}
void* __wrap_memcpy(void* to, const void* from, size_t bytes) {
  return __wrap_memmove(to, from, bytes);
}
void* __wrap_memset(void* to, int value, size_t bytes) {
  NoteStore(to, bytes);
  return __real_memset(to, value, bytes);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace shardwright::rig
