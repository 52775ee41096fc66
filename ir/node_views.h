// Typed views of the nodes that passes look for. Each function gives nothing
// for a node of another op. A view refers to its node.

#ifndef SHARDWRIGHT_IR_NODE_VIEWS_H_
#define SHARDWRIGHT_IR_NODE_VIEWS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "shardwright/ir/graph.h"
#include "shardwright/ir/matmul_form.h"
#include "shardwright/ir/mesh.h"
#include "shardwright/ir/tier.h"

namespace shardwright {

// A whole weight, as the model sees it.
struct ParameterView {
  const std::string& name;
  const std::string& block;
  bool trainable;
  ValueId value;
};
std::optional<ParameterView> AsParameter(const Node& node);
// The node must be a parameter.
WeightSplit SplitOf(const Node& parameter);

// A rank's shard of a tensor that lasts from step to step.
struct StateView {
  const std::string& parameter;
  const std::string& slot;
  const std::string& block;
  const Shape& shape;  // The whole parameter's.
  Tier tier;
  ValueId value;
};
std::optional<StateView> AsState(const Node& node);

struct GradientView {
  const std::string& parameter;
  ValueId value;
};
// Autograd's mark on a parameter's gradient, which is its operand.
std::optional<GradientView> AsGradient(const Node& node);
// apply_optimizer's mark on the summed gradient that the update of an offloaded
// parameter reads, which is its result.
std::optional<GradientView> AsUpdateGradient(const Node& node);

std::optional<MatmulForm> AsMatmul(const Node& node);
// The same for a matmul that is yet to be cast to fp8.
std::optional<MatmulForm> AsFp8Matmul(const Node& node);

// Where a node that aliases its first operand begins within it, in elements.
int64_t ViewOffset(const Node& node);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_NODE_VIEWS_H_
