#ifndef SHARDWRIGHT_ENGINE_CUSTOM_OP_H_
#define SHARDWRIGHT_ENGINE_CUSTOM_OP_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/base/call_site.h"
#include "shardwright/ir/op.h"
#include "shardwright/runtime/custom_kernels.h"

namespace shardwright {

// An op that a user's program defines. A model calls it by name through Apply.
struct CustomOp {
  std::string name;
  int arity = 1;
  std::vector<AttributeSpec> attributes;
  // Gives the results' types, or refuses the operands. The default is one
  // result, of the first operand's type.
  std::function<absl::StatusOr<Types>(const Signature&)> infer;
  // Gives a gradient for each leading operand, written with any ops. Only the
  // first result is differentiated. Empty for an op that has none.
  std::function<std::vector<Tensor>(const Backward&)> gradient;
  CustomKernels kernels;

  // The type that its float operands are cast to. With kCompute or kFollow, the
  // kernels must take bf16 and fp16 too.
  Precision precision = Precision::kFloat32;
  // Counts the op's operations for the planner. The default is one for each
  // element.
  std::function<int64_t(const Signature&)> flops;
  // The bytes of KernelCall::workspace, which the plan counts.
  std::function<int64_t(const Signature&, const Target&)> workspace;
};

// Registers the op for the life of the process, and refuses a name that is
// taken. Thread-safe.
absl::Status RegisterOp(CustomOp op, CallSite site = CallSite::current());

}  // namespace shardwright

#endif  // SHARDWRIGHT_ENGINE_CUSTOM_OP_H_
