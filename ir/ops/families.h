// The op families, and what their definitions share.
//
// Unless an op says otherwise, its float operands and result have one type,
// f32, bf16 or f16, and its kernels compute in fp32 and round once.

#ifndef SHARDWRIGHT_IR_OPS_FAMILIES_H_
#define SHARDWRIGHT_IR_OPS_FAMILIES_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/axes.h"
#include "shardwright/ir/limits.h"
#include "shardwright/ir/op.h"

namespace shardwright {

void DefineAttentionOps(std::vector<OpDef>& ops);
void DefineChainOps(std::vector<OpDef>& ops);
void DefineCollectiveOps(std::vector<OpDef>& ops);
void DefineElementwiseOps(std::vector<OpDef>& ops);
void DefineFp8Ops(std::vector<OpDef>& ops);
void DefineGroupedMatmulOps(std::vector<OpDef>& ops);
void DefineJoinedOps(std::vector<OpDef>& ops);
void DefineLayoutOps(std::vector<OpDef>& ops);
void DefineLinearAttentionOps(std::vector<OpDef>& ops);
void DefineLookupOps(std::vector<OpDef>& ops);
void DefineMatmulOps(std::vector<OpDef>& ops);
void DefineNormalizationOps(std::vector<OpDef>& ops);
void DefineReductionOps(std::vector<OpDef>& ops);
void DefineRoutingOps(std::vector<OpDef>& ops);
void DefineStepOps(std::vector<OpDef>& ops);
void DefineUpdateOps(std::vector<OpDef>& ops);

using Inferred = absl::StatusOr<Types>;
using Gradients = std::vector<Tensor>;

template <typename T>
AttributeSpec Required(std::string name) {
  return {std::move(name), T{}, true};
}

inline absl::Status ExpectFloat(const TensorType& type) {
  if (IsFloat(type.dtype)) return absl::OkStatus();
  return Invalid("needs a float operand, not ", ToString(type));
}

// A float tensor that has a last axis to work along.
inline absl::Status ExpectRows(const TensorType& type) {
  if (type.rank() == 0) return Invalid("needs an operand that is not a scalar");
  return ExpectFloat(type);
}

inline absl::Status ExpectType(std::string_view what, const TensorType& actual,
                               const TensorType& expected) {
  if (actual == expected) return absl::OkStatus();
  return Invalid(what, " must be ", ToString(expected), ", not ",
                 ToString(actual));
}

inline absl::Status ExpectAxis(const TensorType& type, int64_t axis) {
  if (axis >= 0 && axis < type.rank()) return absl::OkStatus();
  return Invalid(ToString(type), " has no axis ", axis);
}

// The shape of `type` less its last `axes` axes.
inline Shape Leading(const TensorType& type, int axes = 1) {
  return {type.shape.begin(), type.shape.end() - axes};
}

inline Shape Appended(Shape shape, int64_t size) {
  shape.push_back(size);
  return shape;
}

// For a variadic op whose attributes say how many operands it has.
inline absl::Status ExpectArity(const Signature& s, int64_t arity) {
  if (std::ssize(s.inputs) == arity) return absl::OkStatus();
  return Invalid("takes ", arity, " operands with these attributes, not ",
                 s.inputs.size());
}

// Derives from an op with one result its plus_form, `name`_plus, or with
// Aliasing::kOverwrites its accumulating_form, `name`_add.
inline OpDef WithAddend(const OpDef& op, Aliasing aliasing) {
  const bool accumulates = aliasing == Aliasing::kOverwrites;
  return {.name = op.name + (accumulates ? "_add" : "_plus"),
          .arity = op.arity + 1,
          .attributes = op.attributes,
          .infer = [infer = op.infer](Signature s) -> Inferred {
            const TensorType addend = s.inputs[0];
            s.inputs.erase(s.inputs.begin());
            SW_ASSIGN_OR_RETURN(Types result, infer(s));
            SW_RETURN_IF_ERROR(ExpectType("the addend", addend, result[0]));
            return result;
          },
          .aliasing = aliasing,
          .accumulating_form = accumulates ? "" : op.accumulating_form,
          .takes_addend = !accumulates};
}

// The shape rule of an op whose result is like its first operand, a float.
inline Inferred LikeFirst(const Signature& s) {
  SW_RETURN_IF_ERROR(ExpectFloat(s.inputs[0]));
  return Types{s.inputs[0]};
}

// An axis rule that depends on nothing.
inline auto Axes(const char* rule) {
  return [rule](const Signature& /*s*/) { return std::string(rule); };
}

// The axis rule of an op that needs its `axis` whole in each of its operands.
inline std::string AllButAxis(const Signature& s) {
  std::string term = std::string(kAxisLetters.substr(0, s.inputs[0].rank()));
  term[s.attributes.Int("axis")] = '*';
  std::string rule = term;
  for (size_t i = 1; i < s.inputs.size(); ++i) rule += "," + term;
  return rule + "->" + term;
}

// A random op may work on one rank's part of a tensor. For each of up to two
// cuts that made the part, `cuts` then has the number of parts and the length
// of their runs, which take turns. The key has a further word for each cut,
// with this rank's part.
inline AttributeSpec Cuts() { return {"cuts", std::vector<int64_t>()}; }

inline absl::Status ExpectRandomKey(const Signature& s) {
  const int64_t cuts = std::ssize(s.attributes.Ints("cuts")) / 2;
  if (cuts > 2) return Invalid("can be cut at most twice");
  return ExpectType("key", s.inputs.back(), {DType::kI32, {4 + cuts}});
}

// Under expert parallelism, a matrix has a row for each choice of the group's
// tokens, and the rank's own experts have one in `parts` of those on average.
// The attribute changes only what an op is expected to cost.
inline AttributeSpec Parts() { return {"parts", int64_t{1}}; }

inline int64_t OwnShare(int64_t total, const Signature& s) {
  return total / s.attributes.Int("parts");
}

// The bytes of all operands and results, of which `row_bytes` are such rows.
inline int64_t BytesWithOwnRows(const Signature& s, int64_t row_bytes) {
  int64_t bytes = OwnShare(row_bytes, s) - row_bytes;
  for (const TensorType& type : s.inputs) bytes += type.bytes();
  for (const TensorType& type : s.outputs) bytes += type.bytes();
  return bytes;
}

inline Gradients NoGradient(const Backward& /*unused*/) { return {}; }

// The result of broadcasting two shapes against each other.
absl::StatusOr<Shape> BroadcastShapes(const TensorType& a, const TensorType& b);

// The gradient of a broadcast: sums `x` down to `shape`.
Tensor SumTo(Tensor x, const Shape& shape);

inline absl::Status ExpectGroups(int64_t groups) {
  if (groups >= 1 && groups <= kMaxGroups) return absl::OkStatus();
  return Invalid("needs 1 to ", kMaxGroups, " groups (experts), not ", groups);
}

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_OPS_FAMILIES_H_
