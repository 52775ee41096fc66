#ifndef SHARDWRIGHT_IR_OPTIMIZER_H_
#define SHARDWRIGHT_IR_OPTIMIZER_H_

#include <string>
#include <vector>

#include "shardwright/ir/tensor.h"
#include "shardwright/ir/type.h"

namespace shardwright {

// The operands of one parameter's update. The tensors are flat f32 runs of one
// size: the whole parameter, or one rank's shard of it.
struct Update {
  // Of the whole parameter.
  std::string name;
  Shape shape;

  Tensor weight;
  Tensor gradient;
  std::vector<Tensor> slots;  // In the order of Optimizer::Slots().

  // f32 scalars.
  Tensor rate;
  Tensor scale;  // The gradient's factor, for clipping and the loss scale.
  Tensor apply;  // 0 when the step is skipped, and nothing may change.
  Tensor count;  // The number of this update, from 1.
};

// An update rule, as graph-building code. It works element by element, so it
// knows nothing of sharding.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  // The names of the tensors kept for each parameter. They start as zeros.
  virtual std::vector<std::string> Slots() const = 0;

  // Appends ops that overwrite the weight and the slots, and returns the new
  // weight.
  virtual Tensor Apply(const Update& update) const = 0;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_OPTIMIZER_H_
