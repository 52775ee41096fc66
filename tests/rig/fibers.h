// Runs a CUDA grid on one host thread, with a fiber for each CUDA thread.
//
// Blocks run one after another. Within a block each warp runs all the way to
// the next __syncthreads before another starts, and each lane to the next warp
// operation: the widest skew that CUDA allows, so a missing barrier shows in
// one order or the other.

#ifndef SHARDWRIGHT_TESTS_RIG_FIBERS_H_
#define SHARDWRIGHT_TESTS_RIG_FIBERS_H_

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace shardwright::rig {

inline constexpr int kLanes = 32;
inline constexpr int kMaxBlockThreads = 1024;
// The most that a block can have on every supported GPU.
inline constexpr int kMaxSharedBytes = 99 << 10;

struct Coordinates {
  uint3 thread;
  uint3 block;
  dim3 block_size;
  dim3 grid_size;
  int lane;
  int64_t launch;  // The number of grids that have begun.
};

// Those of the CUDA thread that is running.
extern Coordinates here;

// Calls `body` in every thread. Returns null, or the rule that a block broke.
// Only one grid runs at a time.
const char* RunGrid(const cudaLaunchConfig_t& config, bool reverse,
                    const std::function<void()>& body);

// Waits for the block's other threads.
void MeetBlock();

// Waits for the warp's other lanes, and returns every lane's `value`. Only the
// full mask is emulated.
const std::array<uint32_t, kLanes>& MeetWarp(unsigned mask, uint32_t value);

// Waits for the warp's other lanes, after which `instruction` runs once, on
// every lane's `operands`. It returns null, or the rule that they broke.
using LaneOperands = std::array<void*, kLanes>;
using WarpInstruction = const char* (*)(const LaneOperands&);
void ExecuteInWarp(WarpInstruction instruction, void* operands);

// Whether 16 aligned bytes of the block's shared memory begin there.
bool IsSharedChunk(const void* address);

// An asynchronous copy of 16 bytes, or of zeros if `global` is null. It spoils
// its destination at once, and arrives only when this thread finishes its
// copies: the two extremes that CUDA allows.
void StartCopy(void* shared, const void* global);
// Makes a batch of this thread's copies that are in none.
void CommitCopies();
// Finishes all but this thread's latest `pending` batches.
void FinishCopies(int pending);

// Tells traffic.h of a load that the rig makes for a kernel. It is null in a
// program that counts no traffic.
inline void (*count_load)(const void* address, size_t bytes) = nullptr;

}  // namespace shardwright::rig

#endif  // SHARDWRIGHT_TESTS_RIG_FIBERS_H_
