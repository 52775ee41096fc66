// What attention's window, positions and dropout mean, for the kernels of every
// device. ir/ops/attention.cc has the contract.

#ifndef SHARDWRIGHT_KERNELS_ATTENTION_MASK_H_
#define SHARDWRIGHT_KERNELS_ATTENTION_MASK_H_

#include <cstdint>

#include "shardwright/base/integer.h"
#include "shardwright/base/philox.h"
#include "shardwright/kernels/attention_heads.h"
#include "shardwright/kernels/random_parts.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright {

// It reads operands, so apart from the questions about attributes it may be
// asked only by a running kernel. Query heads are numbered through the batch.
class AttentionMask {
 public:
  // One Philox block has the draws of so many keys, for one query.
  static constexpr int kKeysPerBlock = 4;

  // For attention or attention_grad.
  explicit AttentionMask(const KernelCall& call)
      : length_(call.inputs[0].type.dim(1)),
        key_blocks_(CeilDiv(call.inputs[1].type.dim(1), kKeysPerBlock)),
        window_(call.attributes.Int("window")) {
    auto operand = call.inputs.rbegin();
    if (const double rate = call.attributes.Float("dropout"); rate != 0) {
      random_key_ = (operand++)->As<uint32_t>();
      const TensorType q = Qkv::Operands(call).q.type;
      parts_ = RandomParts(call.attributes);
      sample_heads_ =
          q.dim(0) * q.dim(2) * parts_.count() / call.attributes.Int("samples");
      stream_ = static_cast<uint32_t>(call.attributes.Int("stream"));
      rate_ = static_cast<float>(rate);
      gain_ = static_cast<float>(1 / (1 - rate));
      drops_ = true;
    }
    packed_ = call.attributes.Bool("packed");
    if (packed_) positions_ = operand->As<int32_t>();
  }

  SW_HOST_DEVICE bool packed() const { return packed_; }
  SW_HOST_DEVICE bool drops() const { return drops_; }
  // Whether FirstKey can be above 0.
  SW_HOST_DEVICE bool hides() const { return packed_ || window_ > 0; }
  // The most keys that a query sees.
  SW_HOST_DEVICE int64_t window() const {
    return window_ > 0 && window_ < length_ ? window_ : length_;
  }

  // The earliest key that a query sees in a row of the batch, at most itself.
  // Later queries need not have later ones.
  SW_HOST_DEVICE int64_t FirstKey(int64_t row, int64_t query) const {
    int64_t back = query < window() ? query : window() - 1;
    if (packed_) {
      const int64_t position = positions_[(row * length_) + query];
      if (position < back) back = position < 0 ? 0 : position;
    }
    return query - back;
  }

  // What a probability that is kept is multiplied by.
  SW_HOST_DEVICE float gain() const { return gain_; }

  // The rest is for a mask that drops.

  SW_HOST_DEVICE uint64_t seed() const {
    return random_key_[0] | (uint64_t{random_key_[1]} << 32);
  }
  SW_HOST_DEVICE uint32_t stream() const { return stream_; }
  SW_HOST_DEVICE uint32_t step() const { return random_key_[2]; }
  // A probability whose draw is at least `rate` is kept.
  SW_HOST_DEVICE float rate() const { return rate_; }

  // The Philox block with the draw for a query and a key. The next query has
  // the next block, and the next keys have the one `length` further on.
  SW_HOST_DEVICE uint64_t Block(int64_t head, int64_t query,
                                int64_t key) const {
    const uint64_t global_head =
        (uint64_t{random_key_[3]} * sample_heads_) +
        parts_.Place(random_key_, static_cast<uint32_t>(head));
    return (((global_head * key_blocks_) + (key / kKeysPerBlock)) * length_) +
           query;
  }

 private:
  int64_t length_;
  int64_t key_blocks_;
  int64_t window_;
  const int32_t* positions_ = nullptr;
  const uint32_t* random_key_ = nullptr;
  int64_t sample_heads_ = 0;  // Query heads in all the rows of one sample.
  RandomParts parts_;
  uint32_t stream_ = 0;
  float rate_ = 0;
  float gain_ = 1;
  bool packed_ = false;
  bool drops_ = false;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_KERNELS_ATTENTION_MASK_H_
