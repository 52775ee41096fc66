// The chunks of the delta rule's kernels, and what they keep in their
// workspaces.

#ifndef SHARDWRIGHT_KERNELS_CATALOG_DELTA_RULE_WORKSPACE_H_
#define SHARDWRIGHT_KERNELS_CATALOG_DELTA_RULE_WORKSPACE_H_

#include <algorithm>
#include <cstdint>

#include "shardwright/base/integer.h"
#include "shardwright/ir/type.h"

namespace shardwright::catalog {

// Each thread of the CPU has a share of fp32 tiles, whose sides are padded to
// multiples of 16.
struct CpuDeltaLayout {
  CpuDeltaLayout(const TensorType& q, const TensorType& v)
      : chunk(std::min<int64_t>(kLongestChunk, RoundUp(q.dim(1), 16))),
        chunks(CeilDiv(q.dim(1), chunk)),
        group(v.dim(2) / q.dim(2)),
        size(RoundUp(q.dim(3), 16)),
        value_size(RoundUp(v.dim(3), 16)) {}

  static constexpr int64_t kLongestChunk = 64;

  // What the backward pass keeps of one chunk of one head.
  int64_t saved_floats() const {
    return ((size + chunk) * value_size) + (chunk * chunk);
  }
  // The states of a group of heads, and the tiles of one chunk.
  int64_t working_floats() const {
    return ((group + 1) * size * value_size) +
           (chunk * ((7 * size) + (5 * value_size) + (9 * chunk)));
  }
  int64_t thread_floats(bool backward) const {
    return working_floats() + (backward ? chunks * group * saved_floats() : 0);
  }

  int64_t chunk;  // Tokens.
  int64_t chunks;
  int64_t group;  // The heads that share a key head.
  int64_t size;
  int64_t value_size;
};

// The CUDA kernels cut every matrix into square tiles of the operands' type,
// whose side is a chunk's length. fp32 has smaller ones, to fit shared memory.
constexpr int DeltaTileSide(DType dtype) {
  return dtype == DType::kF32 ? 32 : 64;
}

// Each chunk of each head has a record: its gates, and then its tiles.
struct CudaDeltaLayout {
  // The gates have so many bytes for each token.
  static constexpr int kGateBytes = 20;

  CudaDeltaLayout(const TensorType& q, const TensorType& v, bool backward)
      : side(DeltaTileSide(q.dtype)),
        chunks(static_cast<int>(CeilDiv(q.dim(1), side))),
        key_tiles(static_cast<int>(CeilDiv(q.dim(3), side))),
        value_tiles(static_cast<int>(CeilDiv(v.dim(3), side))),
        tile_bytes(int64_t{side} * side * SizeOf(q.dtype)),
        record_bytes((int64_t{side} * kGateBytes) +
                     (tile_bytes * (2 + (int64_t{backward ? 2 : 1} *
                                         value_tiles * (1 + key_tiles))))),
        bytes(v.dim(0) * v.dim(2) * chunks * record_bytes) {}

  int side;
  int chunks;
  int key_tiles;    // Along a key.
  int value_tiles;  // Along a value.
  int64_t tile_bytes;
  int64_t record_bytes;
  int64_t bytes;  // Of all the records.
};

}  // namespace shardwright::catalog

#endif  // SHARDWRIGHT_KERNELS_CATALOG_DELTA_RULE_WORKSPACE_H_
