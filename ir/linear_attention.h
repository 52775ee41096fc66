// The functions that linear attention is written with. They carry a state of a
// fixed size along the sequence, so time and memory are linear in the length.
//
// `positions` is for rows into which several samples are packed:
// i32[batch, length], each token's place in its own sample. Nothing passes from
// one sample to the next. An invalid tensor means one sample in each row.

#ifndef SHARDWRIGHT_IR_LINEAR_ATTENTION_H_
#define SHARDWRIGHT_IR_LINEAR_ATTENTION_H_

#include "shardwright/ir/graph.h"
#include "shardwright/ir/tensor.h"

namespace shardwright {

// x [batch, length, channels], weight [channels, taps] -> like x. Each channel
// is convolved by itself. The last tap weighs the token, and the others the
// tokens before it. There may be up to 4 taps.
Tensor CausalConv(Operand x, Tensor weight, Tensor positions = {});

// The gated delta rule (Yang et al., "Gated Delta Networks"). Each head has a
// state S [size, value_size], which starts at 0. A token does
//
//   S = exp(log_decay) * S
//   S = S + k * beta * (v - S^T k)^T
//
// and gives S^T q. It is stable for keys of at most unit length, log_decay <= 0
// and beta in [0, 1]. It neither normalises nor scales q and k.
//
// q and k [batch, length, key_heads, size], v [batch, length, heads,
// value_size], log_decay and beta [batch, length, heads] -> like v. Each run of
// heads / key_heads heads shares a q and a k. `size` may be up to 128.
Tensor GatedDeltaRule(Operand q, Tensor k, Tensor v, Tensor log_decay,
                      Tensor beta, Tensor positions = {});

// Whether one of the functions above made the node. Its attribute `packed` says
// whether its last operand is the positions.
bool IsRecurrent(const Node& node);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_LINEAR_ATTENTION_H_
