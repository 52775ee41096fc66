#ifndef SHARDWRIGHT_IR_CHAIN_H_
#define SHARDWRIGHT_IR_CHAIN_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/attributes.h"
#include "shardwright/ir/dtype.h"

namespace shardwright {

// The program of a `chain` node: elementwise ops that run as one kernel, on
// tensors that are taken as flat. Each step rounds to its own type, so the
// chain gives what its ops would give one after another.
//
// Values are numbered through the node's operands, and then the steps.
struct Chain {
  static constexpr int kMaxOperands = 8;
  static constexpr int kMaxSteps = 16;

  struct Step {
    std::string op;  // One that is `elementwise`.
    DType dtype = DType::kF32;
    std::vector<int> operands;
    std::vector<double> constants;  // The op's attributes, in their order.
  };

  // Checks all that can be checked without the operands' types.
  static absl::StatusOr<Chain> FromAttributes(const Attributes& attributes);
  Attributes ToAttributes() const;

  int operand_count() const { return static_cast<int>(repeats.size()); }

  // For each operand. Element i of the chain reads its element
  // i / repeat % elements, which covers a scalar, a row and a column.
  std::vector<int64_t> repeats;
  std::vector<Step> steps;
  // The values that are the node's results. The first is the last step's, so it
  // may be written over an operand.
  std::vector<int64_t> results;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_CHAIN_H_
