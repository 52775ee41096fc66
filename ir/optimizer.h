#ifndef SHARDWRIGHT_IR_OPTIMIZER_H_
#define SHARDWRIGHT_IR_OPTIMIZER_H_

#include <string>
#include <string_view>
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

// An update rule that needs whole matrices, such as Muon's. Its first and last
// part work element by element, as an Optimizer does. The compiler brings each
// matrix to one rank for the part between them.
class MatrixRule {
 public:
  virtual ~MatrixRule() = default;

  // Whether the rule is for this parameter. The last two axes of such a
  // parameter are a matrix, and any others run over separate matrices.
  virtual bool Updates(std::string_view parameter) const = 0;

  virtual std::vector<std::string> Slots() const = 0;

  // Appends ops that overwrite the slots, and returns a direction of the
  // weight's size, in any float type.
  virtual Tensor Direction(const Update& update) const = 0;

  // Maps directions [count, rows, columns] to a tensor of the same type, each
  // matrix by itself. Some may be zeros, whose results are not used.
  virtual Tensor Transform(Tensor directions) const = 0;

  // Appends ops that overwrite the weight, and returns the new weight. The
  // update has no slots, and its gradient is the transformed direction.
  virtual Tensor Step(const Update& update) const = 0;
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

  // A rule that takes this one's place for some parameters, or null.
  virtual const MatrixRule* matrix_rule() const { return nullptr; }

  // Whether matrix_rule() is for this parameter.
  bool NeedsWhole(std::string_view parameter) const {
    return matrix_rule() != nullptr && matrix_rule()->Updates(parameter);
  }

  // The slots of whichever rule is for this parameter.
  std::vector<std::string> SlotsOf(std::string_view parameter) const {
    return NeedsWhole(parameter) ? matrix_rule()->Slots() : Slots();
  }
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_OPTIMIZER_H_
