// What the host hands a generated kernel. NVRTC compiles this file too, so it
// includes nothing.

#ifndef SHARDWRIGHT_KERNELS_CUDA_JIT_ARGUMENTS_H_
#define SHARDWRIGHT_KERNELS_CUDA_JIT_ARGUMENTS_H_

namespace shardwright::cuda::jit {

using Index = long long;  // NOLINT(google-runtime-int): there is no <cstdint>.

constexpr int kThreads = 256;  // Of a block.
constexpr int kWidth = 8;      // Elements for each thread.

struct Operand {
  const void* data;
  Index elements;
  Index repeat;
};

// Sizes are arguments, so one kernel serves a chain at every shape.
struct Arguments {
  Index count;
  Operand operands[8];
  void* results[16];
};

}  // namespace shardwright::cuda::jit

#endif  // SHARDWRIGHT_KERNELS_CUDA_JIT_ARGUMENTS_H_
