#include "shardwright/tests/rig/fibers.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <utility>
#include <vector>

// Saves the callee-saved registers and the stack pointer in *from, and resumes
// `to`. swapcontext would add a system call to every switch.
extern "C" void ShardwrightSwitchFiber(void** from, void* to);
asm(R"(
  .pushsection .text
  .globl ShardwrightSwitchFiber
  .hidden ShardwrightSwitchFiber
  .type ShardwrightSwitchFiber, @function
ShardwrightSwitchFiber:
  .irp name, rbx, rbp, r12, r13, r14, r15
  push %\name
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbp, rbx
  pop %\name
  .endr
  ret
  .popsection
)");

namespace shardwright::cuda {

// The kernels' dynamic shared memory, with room to notice an overrun.
thread_local float4 shared_memory[(rig::kMaxSharedBytes + 4096) / 16];

}  // namespace shardwright::cuda

namespace shardwright::rig {
namespace {

// A thread can run in the first two.
enum class State : uint8_t { kNew, kReady, kAtWarp, kAtBlock, kDone };

constexpr size_t kChunkBytes = 16;

struct Copy {
  void* to;
  const void* from;
  int commits = 0;  // Since it started.
};

struct Thread {
  State state;
  uint3 index;
  void* stack_pointer;
  std::vector<Copy> copies;  // That have started.
};

// The odd size keeps the stacks' tops out of one another's cache sets.
struct alignas(64) Stack {
  std::array<void*, 4096 + 40> words;
};

uint3 Unflatten(uint64_t flat, const dim3& size) {
  return {static_cast<unsigned>(flat % size.x),
          static_cast<unsigned>(flat / size.x % size.y),
          static_cast<unsigned>(flat / size.x / size.y)};
}

class Scheduler {
 public:
  static Scheduler& Get() {
    static Scheduler scheduler;
    return scheduler;
  }

  const char* Run(const cudaLaunchConfig_t& config, bool reverse,
                  const std::function<void()>& body) {
    ++here.launch;
    body_ = &body;
    direction_ = reverse ? -1 : 1;
    fault_ = nullptr;
    shared_bytes_ = config.dynamicSmemBytes;
    const dim3 size = here.block_size = config.blockDim;
    const dim3 grid = here.grid_size = config.gridDim;
    count_ = static_cast<int>(size.x * size.y * size.z);
    for (int t = 0; t < count_; ++t) threads_[t].index = Unflatten(t, size);

    auto* shared = reinterpret_cast<unsigned char*>(cuda::shared_memory);
    unsigned char* guard = shared + config.dynamicSmemBytes;
    constexpr int kGuardBytes = 4096;
    std::memset(guard, 0xff, kGuardBytes);
    const uint64_t blocks = uint64_t{grid.x} * grid.y * grid.z;
    for (uint64_t b = 0; b < blocks && fault_ == nullptr; ++b) {
      here.block = Unflatten(reverse ? blocks - 1 - b : b, grid);
      std::memset(shared, 0xff, config.dynamicSmemBytes);  // NaN.
      RunBlock();
    }
    if (std::count(guard, guard + kGuardBytes, 0xff) != kGuardBytes) {
      fault_ = "a kernel wrote past the shared memory that it asked for";
    }
    return fault_;
  }

  // The next lane has usually stopped at this same place, so switching straight
  // to it leaves the processor's prediction of return addresses right.
  void Yield(State state) {
    Thread& thread = threads_[current_];
    thread.state = state;
    ShardwrightSwitchFiber(&thread.stack_pointer,
                           SelectFrom(current_ + direction_));
  }

  const std::array<uint32_t, kLanes>& Exchange(unsigned mask, uint32_t value) {
    if (mask != ~0U) fault_ = "a warp operation has a partial mask";
    offered_[here.lane] = value;
    Yield(State::kAtWarp);
    return exchanged_;
  }

  void Execute(WarpInstruction instruction, void* operands) {
    instructions_[here.lane] = instruction;
    operands_[here.lane] = operands;
    Yield(State::kAtWarp);
  }

  bool IsSharedChunk(const void* address) const {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(address) -
                             reinterpret_cast<uintptr_t>(cuda::shared_memory);
    return offset % kChunkBytes == 0 &&
           offset < shared_bytes_ / kChunkBytes * kChunkBytes;
  }

  void StartCopy(const Copy& copy) {
    if (!IsSharedChunk(copy.to) ||
        reinterpret_cast<uintptr_t>(copy.from) % kChunkBytes != 0) {
      fault_ = "an asynchronous copy is misaligned, or not to shared memory";
      return;
    }
    if (count_load != nullptr) count_load(copy.from, kChunkBytes);
    std::memset(copy.to, 0xff, kChunkBytes);
    threads_[current_].copies.push_back(copy);
  }

  void CommitCopies() {
    for (Copy& copy : threads_[current_].copies) ++copy.commits;
  }

  void FinishCopies(int pending) {
    static constexpr std::array<std::byte, kChunkBytes> kZeros = {};
    const auto is_due = [&](const Copy& copy) {
      return copy.commits > pending;
    };
    for (const Copy& copy : threads_[current_].copies) {
      if (!is_due(copy)) break;
      std::memcpy(copy.to, copy.from != nullptr ? copy.from : kZeros.data(),
                  kChunkBytes);
    }
    std::erase_if(threads_[current_].copies, is_due);
  }

 private:
  void RunBlock() {
    for (int t = 0; t < count_; ++t) {
      threads_[t].state = State::kNew;
      threads_[t].copies.clear();
    }
    const int warps = (count_ + kLanes - 1) / kLanes;
    do {
      for (int w = 0; w < warps && fault_ == nullptr; ++w) {
        RunWarp((direction_ < 0 ? warps - 1 - w : w) * kLanes);
      }
    } while (Release(0, count_, count_, State::kAtBlock,
                     "not every thread of a block reached __syncthreads"));
  }

  void RunWarp(int first) {
    const int end = std::min(first + kLanes, count_);
    past_warp_ = direction_ < 0 ? first - 1 : end;
    do {
      exchanged_ = offered_;
      instructions_ = {};
      if (void* lane = SelectFrom(direction_ < 0 ? end - 1 : first);
          lane != own_stack_pointer_) {
        ShardwrightSwitchFiber(&own_stack_pointer_, lane);
      }
    } while (Release(first, end, kLanes, State::kAtWarp,
                     "not every lane of a warp reached a warp operation") &&
             RunInstruction());
  }

  // Runs the instruction at which the lanes have met, if there is one.
  bool RunInstruction() {
    if (std::ranges::count(instructions_, instructions_[0]) != kLanes) {
      fault_ = "the lanes of a warp met at different instructions";
    } else if (instructions_[0] != nullptr) {
      fault_ = instructions_[0](operands_);
    }
    return fault_ == nullptr;
  }

  // Lets go of the threads that are in `state`, which must be none or `needed`.
  bool Release(int first, int end, int needed, State state, const char* rule) {
    int waiting = 0;
    for (int t = first; t < end; ++t) {
      if (threads_[t].state != state) continue;
      threads_[t].state = State::kReady;
      ++waiting;
    }
    if (waiting != 0 && waiting != needed && fault_ == nullptr) fault_ = rule;
    return waiting != 0 && fault_ == nullptr;
  }

  void Select(int t) {
    current_ = t;
    here.thread = threads_[t].index;
    here.lane = t % kLanes;
  }

  // Selects the warp's next thread that can run, from `t` on, and returns its
  // stack pointer. If there is none, it returns the scheduler's.
  void* SelectFrom(int t) {
    while (t != past_warp_ && threads_[t].state > State::kReady)
      t += direction_;
    if (t == past_warp_) return own_stack_pointer_;
    Select(t);
    if (threads_[t].state == State::kReady) return threads_[t].stack_pointer;
    // Six registers, the address to return to, and the slot that leaves the
    // stack aligned as after a call.
    void** frame = stacks_[t].words.end() - 8;
    frame[6] = reinterpret_cast<void*>(&Start);
    frame[7] = nullptr;
    return static_cast<void*>(frame);
  }

  // A thread that ends hands its fiber to the next lane if that has not begun,
  // so a kernel without barriers costs one switch for each warp.
  static void Start() {
    Scheduler& self = Get();
    while (true) {
      (*self.body_)();
      const int next = self.current_ + self.direction_;
      if (next == self.past_warp_ || self.threads_[next].state != State::kNew) {
        self.Yield(State::kDone);
      }
      self.threads_[self.current_].state = State::kDone;
      self.Select(next);
    }
  }

  const std::function<void()>* body_;
  int direction_;  // 1, or -1 for the reverse order.
  const char* fault_;
  size_t shared_bytes_;
  int count_;
  int current_;
  int past_warp_;  // The thread after the last of the running warp.
  void* own_stack_pointer_;
  std::array<uint32_t, kLanes> offered_;
  std::array<uint32_t, kLanes> exchanged_;
  std::array<WarpInstruction, kLanes> instructions_;
  LaneOperands operands_;
  std::array<Thread, kMaxBlockThreads> threads_;
  std::array<Stack, kMaxBlockThreads> stacks_;
};

}  // namespace

Coordinates here;

const char* RunGrid(const cudaLaunchConfig_t& config, bool reverse,
                    const std::function<void()>& body) {
  return Scheduler::Get().Run(config, reverse, body);
}

void MeetBlock() { Scheduler::Get().Yield(State::kAtBlock); }

const std::array<uint32_t, kLanes>& MeetWarp(unsigned mask, uint32_t value) {
  return Scheduler::Get().Exchange(mask, value);
}

void ExecuteInWarp(WarpInstruction instruction, void* operands) {
  Scheduler::Get().Execute(instruction, operands);
}

bool IsSharedChunk(const void* address) {
  return Scheduler::Get().IsSharedChunk(address);
}

void StartCopy(void* shared, const void* global) {
  Scheduler::Get().StartCopy({shared, global});
}

void CommitCopies() { Scheduler::Get().CommitCopies(); }

void FinishCopies(int pending) { Scheduler::Get().FinishCopies(pending); }

}  // namespace shardwright::rig
