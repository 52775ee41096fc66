#ifndef SHARDWRIGHT_KERNELS_ATTENTION_HEADS_H_
#define SHARDWRIGHT_KERNELS_ATTENTION_HEADS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "shardwright/runtime/kernel.h"

namespace shardwright {

// Heads [batch, length, heads, size] that may be only some of a tensor's.
struct HeadsBuffer : Buffer {
  HeadsBuffer() = default;
  explicit HeadsBuffer(const Buffer& whole)
      : HeadsBuffer(whole, 0, whole.type.dim(2)) {}
  HeadsBuffer(const Buffer& whole, int64_t first, int64_t count)
      : Buffer(whole), stride(whole.type.dim(2) * whole.type.dim(3)) {
    data = As<std::byte>() + (first * type.dim(3) * SizeOf(type.dtype));
    type.shape[2] = count;
  }

  int64_t stride = 0;  // Elements from one position to the next.
};

// The operands q, k and v of attention or attention_grad, or their gradients,
// whether they are joined or not.
struct Qkv {
  static Qkv Operands(const KernelCall& call) { return {call, call.inputs}; }
  static Qkv Gradients(const KernelCall& call) { return {call, call.outputs}; }

  HeadsBuffer q;
  HeadsBuffer k;
  HeadsBuffer v;

 private:
  Qkv(const KernelCall& call, const std::vector<Buffer>& from) {
    const int64_t heads = call.attributes.Int("joined_heads");
    if (heads == 0) {
      q = HeadsBuffer(from[0]);
      k = HeadsBuffer(from[1]);
      v = HeadsBuffer(from[2]);
      return;
    }
    const int64_t key_heads = (from[0].type.dim(2) - heads) / 2;
    q = HeadsBuffer(from[0], 0, heads);
    k = HeadsBuffer(from[0], heads, key_heads);
    v = HeadsBuffer(from[0], heads + key_heads, key_heads);
  }
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_KERNELS_ATTENTION_HEADS_H_
