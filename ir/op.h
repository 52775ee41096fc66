// Op definitions. Everything that the compiler knows about an op is in its
// OpDef; ir/ops/ holds them by family, each with the op's contract.

#ifndef SHARDWRIGHT_IR_OP_H_
#define SHARDWRIGHT_IR_OP_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/ir/attributes.h"
#include "shardwright/ir/target.h"
#include "shardwright/ir/tensor.h"
#include "shardwright/ir/tier.h"
#include "shardwright/ir/type.h"

namespace shardwright {

using Types = std::vector<TensorType>;

// What an op's rules may look at.
struct Signature {
  Types inputs;
  // For the shape rule, the types that the caller asked for, which only an op
  // that `declares_type` reads. For the other rules, the true ones.
  Types outputs;
  Attributes attributes;
};

// What a gradient rule works from. Only an op's first output is
// differentiable; any others are statistics saved for this rule.
struct Backward {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  Attributes attributes;
  Tensor dy;  // The gradient of outputs[0].
};

// Who carries an op out.
enum class OpKind : uint8_t {
  kKernel,      // The device's kernel library.
  kTransfer,    // The executor, with the device's copies.
  kMove,        // The same, from its `from` tier to its `to` tier.
  kCollective,  // The communicator.
  kFree,        // Nobody: it names memory or extends a lifetime.
  kAbstract,    // Nobody yet: a pass must lower it.
};

// How outputs share memory with inputs.
enum class Aliasing : uint8_t {
  kNone,
  // The output is a window of input 0, `offset` elements in.
  kView,
  // Output i is written over input i, which nothing may read afterwards.
  kOverwrites,
  // Output 0 may be placed over any of the first `reusable_inputs` inputs that
  // has its element type and count and is not read again.
  kMayReuse,
  // The same for input 0, which may be shorter than the output.
  kMayExtend,
  // The output is input 1, which is placed where input 0 lay.
  kCarries,
};

// The type in which an op takes its float operands under mixed precision.
enum class Precision : uint8_t {
  kFollow,   // That of its widest activation. Weights adapt.
  kCompute,  // The compute type.
  kFloat32,
  kKeep,  // Whatever each has.
};

// The ops that do most of a step's arithmetic. A back end has a choice of
// kernels for these, and says itself what workspace each needs.
enum class OpFamily : uint8_t {
  kOther,
  kMatmul,
  kFp8Matmul,
  kGroupedMatmul,
  kAttention,
  kDeltaRule
};

struct AttributeSpec {
  std::string name;
  Attribute value;  // Gives the type, and the default unless `required`.
  bool required = false;
};

// An operand that holds indices, and their exclusive upper limit.
struct IndexOperand {
  int input = 0;
  int64_t limit = 0;
  bool negative_is_masked = false;
};

inline constexpr int kVariadic = -1;

struct OpDef {
  std::string name;
  OpCode code = OpCode::kOther;  // ir/op_registry.cc fills it in.
  OpKind kind = OpKind::kKernel;
  int arity = 1;
  std::vector<AttributeSpec> attributes;

  // Whether the result type is an argument, as a cast's is.
  bool declares_type = false;
  // The shape rule. An error shows the types; the caller adds op and place.
  std::function<absl::StatusOr<Types>(const Signature&)> infer;

  // Gives a gradient for each leading input, or an invalid Tensor where none
  // flows. Autograd casts each to its input's type. Empty for an op that cannot
  // be differentiated.
  std::function<std::vector<Tensor>(const Backward&)> gradient;

  // How the axes of the operands become those of the results, in the notation
  // of ir/axes.h. Empty for an op that a model does not call, or whose rows
  // come in an order that depends on the data.
  std::function<std::string(const Signature&)> axes;

  // Arithmetic operations. Empty means one for each element of the largest
  // operand or result.
  std::function<int64_t(const Signature&)> flops;
  // Bytes read and written. Empty means all of each operand and result.
  std::function<int64_t(const Signature&)> bytes;
  OpFamily family = OpFamily::kOther;
  // For an op of no family, a bound on the temporary bytes that the target's
  // kernel needs. Empty is 0.
  std::function<int64_t(const Signature&, const Target&)> workspace;

  Aliasing aliasing = Aliasing::kNone;
  // Replaces `aliasing` where that depends on the attributes.
  Aliasing (*aliasing_rule)(const Attributes&) = nullptr;
  int reusable_inputs = 1;

  Precision precision = Precision::kFollow;
  // An input that stays fp32 whatever `precision` says.
  std::optional<int> float32_input;
  // Whether it can write an fp32 result from 16-bit operands.
  bool widens_result = false;
  // The next three are for ops other than matmul, whose attributes say the
  // same.
  // The op that takes an accumulator, then these operands, and adds to it.
  std::string accumulating_form;
  // The op that takes an addend of the result's type, then these operands, and
  // gives the sum. It has those of these attributes that still apply.
  std::string plus_form;
  // Whether it is such an op. Its accumulating form takes the accumulator in
  // the addend's place.
  bool takes_addend = false;
  // Whether it can be a step of a chain: see ir/chain.h.
  bool elementwise = false;
  // Whether its kernels know the types of kFloat8Types.
  bool takes_float8 = false;

  std::function<IndexOperand(const Signature&)> index_operand;

  // Kept even when nothing reads its outputs.
  bool has_effect = false;
};

// Whether it maps each element by a fixed function, keeping its type.
inline bool IsActivation(const OpDef& op) {
  return op.elementwise && op.arity == 1 && op.attributes.empty() &&
         !op.declares_type;
}

// Null for an unknown name.
const OpDef* FindOp(std::string_view name);
const std::vector<OpDef>& AllOps();

// Checks arity and attributes, fills in the attributes' defaults, and replaces
// signature.outputs with the result of the shape rule.
absl::Status InferTypes(const OpDef& op, Signature& signature);

Aliasing AliasingOf(const OpDef& op, const Attributes& attributes);

Signature SignatureOf(const Graph& graph, const Node& node);

// The tiers that an op of kind kMove copies between.
struct Route {
  Tier from = Tier::kDevice;
  Tier to = Tier::kDevice;

  static Route Of(const Attributes& attributes);
  Attributes ToAttributes() const;
  // The stream that is there for this route.
  StreamId stream() const;
};

struct Cost {
  int64_t flops = 0;
  int64_t bytes = 0;  // Read and written.
};

Cost CostOf(const OpDef& op, const Signature& signature);

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_OP_H_
