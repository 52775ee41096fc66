// Which scores of a tile count, and which of their probabilities dropout keeps.
// The kernels are compiled once for each class here, so plain attention pays
// nothing for the options. Both have the same members.

#ifndef SHARDWRIGHT_KERNELS_CUDA_ATTENTION_MASKS_H_
#define SHARDWRIGHT_KERNELS_CUDA_ATTENTION_MASKS_H_

#include <cstdint>

#include "shardwright/base/philox.h"
#include "shardwright/kernels/attention_mask.h"
#include "shardwright/kernels/cuda/launch.h"

namespace shardwright::cuda {

// A tile of one head's queries, set against a tile of keys.
struct TilePair {
  int64_t head;  // Numbered through the batch.
  int64_t first_query;
  int64_t first_key;
};

// No mask, or the causal one. Within a pair, `query` and `key` count from its
// first ones.
class PlainMask {
 public:
  static constexpr int kSharedBytes = 0;

  explicit PlainMask(const KernelCall& call)
      : queries_(call.inputs[0].type.dim(1)),
        keys_(call.inputs[1].type.dim(1)),
        causal_(call.attributes.Bool("causal")) {}

  // The earliest key that any query of a tile sees.
  static __device__ int64_t EarliestKey(int64_t /*head*/,
                                        int64_t /*first_query*/) {
    return 0;
  }
  // No query from this one on sees any key of a tile.
  __device__ int64_t QueriesEnd(int64_t /*first_key*/) const {
    return queries_;
  }

  // Readies Sees and Dropped for a pair. The block must meet before, if it has
  // called them, and after.
  __device__ void Load(const TilePair& /*pair*/) const {}

  __device__ bool Sees(const TilePair& pair, int query, int key) const {
    const int64_t place = pair.first_key + key;
    return place < keys_ && (!causal_ || place <= pair.first_query + query);
  }
  // `value` times dropout's factor for a score that counts.
  static __device__ float Dropped(float value, int /*query*/, int /*key*/) {
    return value;
  }

  static __device__ bool packed() { return false; }

 protected:
  __device__ int64_t queries() const { return queries_; }

 private:
  int64_t queries_;
  int64_t keys_;
  bool causal_;
};

// Any mask, for tiles of `Rows` rows. The block writes a pair's mask to the
// start of its shared memory, because the scores that share a Philox block
// belong to different threads. Each query has a byte for every four keys, whose
// low bits say which it sees and whose high bits say which it keeps.
template <int Rows>
class GeneralMask : private PlainMask {
  static constexpr int kKeys = AttentionMask::kKeysPerBlock;
  static constexpr int kPitch = Rows / kKeys;

 public:
  static constexpr int kSharedBytes = Rows * kPitch;

  explicit GeneralMask(const KernelCall& call)
      : PlainMask(call),
        mask_(call),
        heads_(Qkv::Operands(call).q.type.dim(2)) {}

  __device__ int64_t EarliestKey(int64_t head, int64_t first_query) const {
    const int64_t row = head / heads_;
    int64_t earliest = mask_.FirstKey(row, first_query);
    const int count = packed() ? Remaining(first_query, queries(), Rows) : 1;
    for (int i = 1; i < count; ++i) {
      const int64_t first = mask_.FirstKey(row, first_query + i);
      if (first < earliest) earliest = first;
    }
    return earliest;
  }

  __device__ int64_t QueriesEnd(int64_t first_key) const {
    const int64_t end = first_key + Rows - 1 + mask_.window();
    return end < queries() ? end : queries();
  }

  __device__ void Load(const TilePair& pair) const {
    const int64_t row = pair.head / heads_;
#pragma unroll 1
    for (int i = ThreadIndex(); i < kSharedBytes; i += BlockThreads()) {
      Flags()[i] = MakeFlags(pair, row, i / kPitch, i % kPitch * kKeys);
    }
  }

  static __device__ bool Sees(const TilePair& /*pair*/, int query, int key) {
    return (FlagsAt(query, key) & 1U) != 0;
  }
  __device__ float Dropped(float value, int query, int key) const {
    const bool kept = (FlagsAt(query, key) & (1U << kKeys)) != 0;
    return value * (kept ? mask_.gain() : 0);
  }

  // Whether EarliestKey depends on data.
  __device__ bool packed() const { return mask_.packed(); }

 private:
  static __device__ uint8_t* Flags() {
    return reinterpret_cast<uint8_t*>(SharedFloats());
  }
  static __device__ unsigned FlagsAt(int query, int key) {
    return Flags()[(query * kPitch) + (key / kKeys)] >> (key % kKeys);
  }

  __device__ uint8_t MakeFlags(const TilePair& pair, int64_t row, int query,
                               int key) const {
    const int64_t query_place = pair.first_query + query;
    const int64_t key_place = pair.first_key + key;
    if (query_place >= queries()) return 0;
    const int64_t first = mask_.FirstKey(row, query_place);
    unsigned seen = 0;
    for (int i = 0; i < kKeys; ++i) {
      if (key_place + i >= first && PlainMask::Sees(pair, query, key + i)) {
        seen |= 1U << i;
      }
    }
    unsigned kept = seen;
    if (seen != 0 && mask_.drops()) {
      const PhiloxBlock block =
          Philox(mask_.seed(), mask_.stream(), mask_.step(),
                 mask_.Block(pair.head, query_place, key_place));
      for (int i = 0; i < kKeys; ++i) {
        if (UnitFloat(block.word[i]) < mask_.rate()) kept &= ~(1U << i);
      }
    }
    return static_cast<uint8_t>(seen | (kept << kKeys));
  }

  AttentionMask mask_;
  int64_t heads_;  // Of queries, in a row of the batch.
};

}  // namespace shardwright::cuda

#endif  // SHARDWRIGHT_KERNELS_CUDA_ATTENTION_MASKS_H_
