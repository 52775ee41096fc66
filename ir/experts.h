// The functions that a mixture of experts is written with. Every shape is
// static and no token is dropped: each of a token's k choices gets one row of a
// matrix that is sorted by expert, and the kernels find out at run time where
// each expert's rows begin. There may be up to 256 experts.

#ifndef SHARDWRIGHT_IR_EXPERTS_H_
#define SHARDWRIGHT_IR_EXPERTS_H_

#include <cstdint>
#include <vector>

#include "shardwright/ir/tensor.h"

namespace shardwright {

struct Chosen {
  Tensor values;  // [..., k], the largest first. Differentiable.
  Tensor ids;     // i32[..., k]
};

// The k largest elements along the last axis. A tie goes to the lower id, and
// NaN is above every number.
Chosen TopK(Operand x, int64_t k);

// ids i32[..., k] -> f32[..., size], which counts how often each id is there.
Tensor CountIds(Operand ids, int64_t size);

// Where the choices lie once they are sorted by expert, and then by token.
struct Assignment {
  Tensor slots;    // i32[..., k]: the row of each choice.
  Tensor offsets;  // i32[experts + 1]: each expert's first row, then the end.
};

// ids i32[..., k]
Assignment SortByExpert(Operand ids, int64_t experts);

// [..., width] -> [choices, width]: each token, in the rows of its choices.
Tensor Dispatch(Operand tokens, const Assignment& assignment);

struct GroupedLinearOptions {
  // Whether a weight is [inputs, outputs].
  bool transposed = false;
  // [experts, outputs]. The default is none.
  Tensor bias;
};

// [choices, inputs] -> [choices, outputs]: each row through its own expert's
// weight, which is [outputs, inputs]. `weights` has one for each expert, or
// else their stack [experts, outputs, inputs] alone.
Tensor GroupedLinear(Operand rows, const Assignment& assignment,
                     const std::vector<Tensor>& weights,
                     const GroupedLinearOptions& options = {});

// rows [choices, width], weights f32[..., k] -> [..., width]: the weighted sum
// of each token's rows.
Tensor Combine(Operand rows, const Assignment& assignment, Tensor weights);

// x [batch, length, width], positions i32[batch, length] -> like x. Each token
// gets the mean over its sequence. A sequence starts at index 0, and wherever
// `positions` is 0.
Tensor SequenceMean(Operand x, Tensor positions);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_EXPERTS_H_
