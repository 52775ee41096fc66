// Dropout's mask for a warp's scores. One Philox block has the draws of four
// keys, which lie in different lanes. So each lane computes other blocks, and
// the lanes exchange the bits.

#ifndef SHARDWRIGHT_KERNELS_CUDA_FLASH_DROPOUT_H_
#define SHARDWRIGHT_KERNELS_CUDA_FLASH_DROPOUT_H_

#include <cmath>
#include <cstdint>

#include "shardwright/base/philox.h"
#include "shardwright/kernels/attention_mask.h"
#include "shardwright/kernels/cuda/flash/tiles.h"

namespace shardwright::cuda::flash {

// Which of a lane's values in a WarpMatrix<Strips, Columns> dropout keeps.
template <int Strips, int Columns>
class Kept {
  static_assert(Columns <= 64 && AttentionMask::kKeysPerBlock == 4);

 public:
  // For a matrix with a row for each query. `query` and `key` are its first.
  static __device__ Kept ByQuery(const AttentionMask& mask, int64_t head,
                                 int query, int key) {
    Kept kept;
    const int lane = Lane();
#pragma unroll
    for (int s = 0; s < Strips; ++s) {
      // Two neighbouring lanes share their blocks, and take one row each.
      const uint32_t drawn = Draw(
          mask, head, query + (s * kStripRows) + (lane / 4) + (8 * (lane & 1)),
          key + (2 * (lane & 2)), 0, 8);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        kept.Take(s, i, __shfl_sync(kAllLanes, drawn, (lane & ~1) + (i / 2)),
                  (2 * (lane & 1)) + (i % 2));
      }
    }
    return kept;
  }

  // For a matrix with a row for each key.
  static __device__ Kept ByKey(const AttentionMask& mask, int64_t head,
                               int query, int key) {
    Kept kept;
    const int lane = Lane();
    // Four lanes with neighbouring keys share their blocks, and lane i of them
    // takes those for value i of every Sums.
    const int own = lane / 4 % 4;
#pragma unroll
    for (int s = 0; s < Strips; ++s) {
      const uint32_t drawn =
          Draw(mask, head, query + (2 * (lane % 4)) + (own % 2),
               key + (s * kStripRows) + (lane / 16 * 4) + (own / 2 * 8), 8, 0);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        kept.Take(s, i, __shfl_sync(kAllLanes, drawn, (lane & ~12) + (4 * i)),
                  own);
      }
    }
    return kept;
  }

  // Multiplies the kept values by `gain`, and makes the others 0.
  __device__ void Apply(WarpMatrix<Strips, Columns>& matrix,
                        float gain = 1) const {
    matrix.ForEach([&](float& value, int r, int c) {
      const int bit = (4 * (c / 2)) + (2 * (r % 2)) + (c % 2);
      value = (bits_[r / 2] & (1U << bit)) != 0 ? value * gain : 0;
    });
  }

 private:
  // Four bits for every eight columns: whether each key of a block is kept.
  static __device__ uint32_t Draw(const AttentionMask& mask, int64_t head,
                                  int query, int key, int query_step,
                                  int key_step) {
    // UnitFloat(word) >= rate, in integers.
    const auto least = static_cast<uint32_t>(ceilf(mask.rate() * 0x1p24F));
    uint64_t index = mask.Block(head, query, key);
    const uint64_t step =
        mask.Block(head, query + query_step, key + key_step) - index;
    uint32_t bits = 0;
#pragma unroll 2
    for (int j = 0; j < Columns / 8; ++j, index += step) {
      const PhiloxBlock block =
          Philox(mask.seed(), mask.stream(), mask.step(), index);
      uint32_t four = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (block.word[i] >> 8 >= least) four |= 1U << i;
      }
      bits |= four << (4 * j);
    }
    return bits;
  }

  // Value `value` of every Sums in a strip has key `key` of each drawn block.
  __device__ void Take(int strip, int value, uint32_t drawn, int key) {
    bits_[strip] |= ((drawn >> key) & 0x11111111U) << value;
  }

  uint32_t bits_[Strips] = {};  // Four for each Sums.
};

}  // namespace shardwright::cuda::flash

#endif  // SHARDWRIGHT_KERNELS_CUDA_FLASH_DROPOUT_H_
