#include "shardwright/ir/experts.h"

#include <string_view>
#include <utility>

#include "shardwright/ir/builder.h"
#include "shardwright/ir/functions.h"

namespace shardwright {
namespace {

// Apply, for an op with two outputs.
template <typename Pair>
Pair ApplyForBoth(std::string_view op, const Operand& x,
                  Attributes attributes) {
  const Tensor first = Apply(op, x, {}, std::move(attributes));
  if (!first.valid()) return {first, first};
  const Node& node = first.builder()->graph().producer(first.id());
  return {first, Tensor(first.builder(), node.outputs[1])};
}

Tensor OnesFor(const Operand& ids) {
  return Full(ids, {DType::kF32, ids.shape()}, 1);
}

}  // namespace

Chosen TopK(Operand x, int64_t k) {
  return ApplyForBoth<Chosen>("top_k", x, {{"k", k}});
}

Tensor CountIds(Operand ids, int64_t size) {
  return Apply("spread", ids.With(OnesFor(ids)), {ids}, {{"size", size}});
}

Assignment SortByExpert(Operand ids, int64_t experts) {
  return ApplyForBoth<Assignment>("sort_by_group", ids, {{"groups", experts}});
}

Tensor Dispatch(Operand tokens, const Assignment& assignment) {
  return Apply("dispatch", tokens,
               {assignment.slots, OnesFor(tokens.With(assignment.slots))});
}

Tensor GroupedLinear(Operand rows, const Assignment& assignment,
                     const std::vector<Tensor>& weights,
                     const GroupedLinearOptions& options) {
  std::vector<Tensor> rest = {assignment.offsets};
  rest.insert(rest.end(), weights.begin(), weights.end());
  const Tensor product = Apply("matmul_grouped", rows, rest,
                               {{"transpose_b", !options.transposed}});
  if (!options.bias.valid() && !options.bias.expired()) return product;
  return Apply("add_grouped", rows.With(product),
               {assignment.offsets, options.bias});
}

Tensor Combine(Operand rows, const Assignment& assignment, Tensor weights) {
  return Apply("combine", rows, {assignment.slots, weights});
}

Tensor SequenceMean(Operand x, Tensor positions) {
  return Apply("sequence_mean", x, {positions});
}

}  // namespace shardwright
