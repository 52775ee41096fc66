// What the CUDA attention kernels keep in their workspaces.

#ifndef SHARDWRIGHT_KERNELS_CATALOG_ATTENTION_WORKSPACE_H_
#define SHARDWRIGHT_KERNELS_CATALOG_ATTENTION_WORKSPACE_H_

#include <algorithm>
#include <cstdint>

#include "shardwright/base/integer.h"

namespace shardwright::catalog {

// The backward pass of flash attention has this many bytes for each query of
// each head, and then an i32 for every kReachQueries queries of each row.
inline constexpr int kQueryStateBytes = 16;
inline constexpr int kReachQueries = 32;

// cuDNN's graph has a fixed number of samples, and a packed row has any number.
// So cuDNN gets only the samples that fill at least this share of their row,
// and our kernel gets the rest.
inline constexpr int kRaggedSlotsPerRow = 8;

// The list of those samples, which lies at the front of the workspace. The
// members are distances in bytes from there.
struct RaggedLayout {
  // The offsets are into q, into k and v, into the output, and into `stats`.
  static constexpr int kOffsetArrays = 4;

  RaggedLayout(int64_t batch, int64_t length, int64_t heads)
      : slots(batch * kRaggedSlotsPerRow),
        shortest(std::max<int64_t>(CeilDiv(length, kRaggedSlotsPerRow), 2)),
        offsets_pitch(Aligned(8 * (slots + 1))),
        lengths(kOffsetArrays * offsets_pitch),
        taken(lengths + Aligned(4 * slots)),
        stats(taken + Aligned(batch * length)),
        bytes(stats + Aligned(4 * heads * PaddedTokens(batch * length))) {}

  // cuDNN works in whole tiles.
  static int64_t PaddedTokens(int64_t tokens) { return RoundUp(tokens, 128); }

  int64_t slots;
  int64_t shortest;       // The fewest tokens in a sample that cuDNN gets.
  int64_t offsets_pitch;  // From 0 on, arrays i64[slots + 1] lie so far apart.
  int64_t lengths;        // i32[slots], with 0 for an empty slot.
  int64_t taken;          // u8[batch, length]: whether cuDNN has the token.
  int64_t stats;          // f32[batch, length, heads]: lse, in cuDNN's order.
  int64_t bytes;          // Of all that.

 private:
  static int64_t Aligned(int64_t bytes) { return RoundUp(bytes, 256); }
};

}  // namespace shardwright::catalog

#endif  // SHARDWRIGHT_KERNELS_CATALOG_ATTENTION_WORKSPACE_H_
