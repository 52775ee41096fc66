#include "shardwright/ir/linear_attention.h"

#include <string_view>
#include <vector>

#include "shardwright/ir/builder.h"

namespace shardwright {
namespace {

Tensor ApplyToSamples(std::string_view op, const Operand& first,
                      std::vector<Tensor> rest, Tensor positions) {
  const bool packed = positions.valid() || positions.expired();
  if (packed) rest.push_back(positions);
  return Apply(op, first, rest, {{"packed", packed}});
}

}  // namespace

Tensor CausalConv(Operand x, Tensor weight, Tensor positions) {
  return ApplyToSamples("causal_conv", x, {weight}, positions);
}

Tensor GatedDeltaRule(Operand q, Tensor k, Tensor v, Tensor log_decay,
                      Tensor beta, Tensor positions) {
  return ApplyToSamples("delta_rule", q, {k, v, log_decay, beta}, positions);
}

bool IsRecurrent(const Node& node) {
  return node.Is("causal_conv") || node.Is("delta_rule");
}

}  // namespace shardwright
