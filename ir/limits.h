// Sizes that ops check and their kernels rely on.

#ifndef SHARDWRIGHT_IR_LIMITS_H_
#define SHARDWRIGHT_IR_LIMITS_H_

#include <algorithm>
#include <cstdint>

namespace shardwright {

inline constexpr int64_t kMaxHeadSize = 512;

// On CUDA, a thread keeps its part of the delta rule's state in registers, and
// the convolution's window too.
inline constexpr int64_t kMaxDeltaKeySize = 128;
inline constexpr int64_t kMaxConvTaps = 4;

// On CUDA, the address of each group's weight travels in the kernel's argument,
// which has a fixed size.
inline constexpr int64_t kMaxGroups = 256;
// As the `group` of a grouped op, it asks for the stack of all groups.
inline constexpr int64_t kAllGroups = -1;

// The slot of a choice whose expert is on another rank.
inline constexpr int32_t kNoSlot = -1;

// Reductions split their input into at most this many parts, whatever the
// number of threads or blocks, and keep fp32 partial results in workspace.
inline constexpr int64_t kMaxPartials = 256;

// The tokens in one such part of the gradient of a convolution's weight.
constexpr int64_t ConvPartTokens(int64_t tokens) {
  return std::max<int64_t>(128, (tokens + kMaxPartials - 1) / kMaxPartials);
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_LIMITS_H_
