// The functions that models are written with. Each appends to the graph of its
// arguments, and each is differentiable unless it says otherwise. A negative
// axis counts from the end. Arithmetic and the other elementwise functions are
// in ir/elementwise.h.

#ifndef SHARDWRIGHT_IR_FUNCTIONS_H_
#define SHARDWRIGHT_IR_FUNCTIONS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "shardwright/ir/elementwise.h"
#include "shardwright/ir/tensor.h"
#include "shardwright/ir/type.h"

namespace shardwright {

// Between the float types, or from i32 to one of them.
Tensor Cast(Operand x, DType dtype);
// `x`, as a constant to autograd.
Tensor StopGradient(Operand x);

// New tensors in the graph of `like`.
Tensor Full(Operand like, const TensorType& type, double value);
// i32 of the given shape, counting 0, 1, 2, ... along `axis`.
Tensor Iota(Operand like, const Shape& shape, int64_t axis);

// Costs nothing. One size may be -1, for whatever is left.
Tensor Reshape(Operand x, Shape shape);
Tensor Broadcast(Operand x, const Shape& shape);
// Axis i of the result is axis permutation[i] of `x`.
Tensor Transpose(Operand x, const std::vector<int64_t>& permutation);
Tensor Slice(Operand x, int64_t axis, int64_t start, int64_t size);
Tensor Concat(const std::vector<Operand>& parts, int64_t axis);

// Sums and means are fp32 whatever they are taken of.
Tensor Sum(Operand x);
Tensor Sum(Operand x, int64_t axis, bool keep_axis = false);
Tensor Mean(Operand x);
Tensor Mean(Operand x, int64_t axis, bool keep_axis = false);
Tensor Max(Operand x, int64_t axis, bool keep_axis = false);

struct MatmulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
};

// [..., m, k] x [k, n] -> [..., m, n], or [..., m, k] x [..., k, n] with equal
// leading axes. A transposed operand has its last two axes swapped, for free.
Tensor Matmul(Operand a, Tensor b, MatmulOptions options = {});

// table [rows, width], ids i32[...] -> [..., width]. No gradient flows to the
// row of `padding_id`.
Tensor Embedding(Operand table, Tensor ids,
                 std::optional<int64_t> padding_id = std::nullopt);

// These work along the last axis.
Tensor Softmax(Operand x);
Tensor LogSoftmax(Operand x);
Tensor RmsNorm(Operand x, Tensor weight, double epsilon);
// The same with one number in place of a learned weight.
Tensor RmsNorm(Operand x, double scale, double epsilon);
Tensor LayerNorm(Operand x, Tensor weight, Tensor bias, double epsilon);

// Zeroes elements with probability `rate` and scales up the rest, in training
// only. Axis 0 of `x` must run over the samples. A sample's mask depends on the
// seed, the step and its place in the global batch, never on the layout.
Tensor Dropout(Operand x, double rate);

// positions i32[...] -> f32[..., 2 * frequencies.size()]: the cosines, then the
// sines, of position * frequency.
Tensor RotaryTable(Operand positions, const std::vector<double>& frequencies);
// x [..., heads, size], table [..., n] -> x with element i and element
// i + n / 2 of each head rotated as a pair. The elements from n on stay as they
// are.
Tensor Rope(Operand x, Tensor table);

struct AttentionOptions {
  bool causal = false;
  // Multiplies the scores. The default is 1 / sqrt(size).
  std::optional<double> scale;
  // With `causal`: a query sees only the last `window` keys, itself included
  // (Mistral's sliding_window).
  std::optional<int64_t> window;
  // With `causal`, for rows into which several samples are packed:
  // i32[batch, length], each token's place in its own sample, so it restarts
  // at 0. Query i sees keys i - positions[i] to i, where positions[i] is
  // clamped to [0, i]. The default is one sample in each row.
  Tensor positions;
  // The rate at which probabilities are dropped after the softmax, in training
  // only. What Dropout says of scaling, axis 0 and masks holds here too.
  double dropout = 0;
  // Turns each scaled score into softcap * tanh(score / softcap).
  std::optional<double> softcap;
  // [heads]: a logit that takes part in the softmax of each of a head's
  // queries, and has no value.
  Tensor sinks;
};

// q [batch, length, heads, size], k and v [batch, keys, kv_heads, size] -> like
// q. Each run of heads / kv_heads query heads shares a key and value head.
// `size` may be up to 512.
Tensor Attention(Operand q, Tensor k, Tensor v, AttentionOptions options = {});

// Losses. Each gives one fp32 loss per target, which the engine averages.

// logits [..., classes], targets i32[...]. A negative target is masked, and its
// loss is 0.
Tensor CrossEntropy(Operand logits, Tensor targets);
// These two take targets of the predictions' shape.
Tensor SquaredError(Operand predictions, Tensor targets);
Tensor BinaryCrossEntropy(Operand logits, Tensor targets);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_FUNCTIONS_H_
