// Sizes that ops check and their kernels rely on.

#ifndef SHARDWRIGHT_IR_LIMITS_H_
#define SHARDWRIGHT_IR_LIMITS_H_

#include <cstdint>

namespace shardwright {

inline constexpr int64_t kMaxHeadSize = 256;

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

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_LIMITS_H_
