// How the recurrent kernels of every device read their integer operands, which
// may hold anything. ir/ops/linear_attention.cc has the contracts.

#ifndef SHARDWRIGHT_KERNELS_SEQUENCES_H_
#define SHARDWRIGHT_KERNELS_SEQUENCES_H_

#include <cstdint>

#include "shardwright/base/host_device.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright {

// The rows of a batch, each of which may hold several samples. Tokens are
// numbered through the batch.
struct Sequences {
  explicit Sequences(const KernelCall& call)
      : batch(call.inputs[0].type.dim(0)),
        length(call.inputs[0].type.dim(1)),
        positions(call.attributes.Bool("packed")
                      ? call.inputs.back().As<int32_t>()
                      : nullptr) {}

  SW_HOST_DEVICE int64_t tokens() const { return batch * length; }

  // How many tokens of its sample come before the token at `place` in a row.
  SW_HOST_DEVICE int64_t Earlier(int64_t row, int64_t place) const {
    if (positions == nullptr) return place;
    const int64_t position = positions[(row * length) + place];
    if (position < 0) return 0;
    return position < place ? position : place;
  }

  int64_t batch;
  int64_t length;
  const int32_t* positions;
};

// The tokens of cached_conv or cached_delta_rule.
struct CachedTokens {
  explicit CachedTokens(const KernelCall& call)
      : rows(call.inputs[0].type.dim(0)),
        count(call.inputs.back().type.elements()),
        row_of(call.inputs.end()[-2].As<int32_t>()),
        position_of(call.inputs.back().As<int32_t>()) {}

  int64_t rows;  // Of the cache.
  int64_t count;
  const int32_t* row_of;
  const int32_t* position_of;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_KERNELS_SEQUENCES_H_
