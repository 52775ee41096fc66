// The ops that make and multiply fp8 tensors, which ir/fp8.h describes. Only
// passes emit them, after autograd, so they have no gradients.

#include "shardwright/ir/fp8.h"

#include <string>
#include <utility>
#include <vector>

#include "shardwright/base/integer.h"
#include "shardwright/ir/ops/families.h"

namespace shardwright {
namespace {

std::vector<AttributeSpec> WithDefaults(const Attributes& defaults) {
  std::vector<AttributeSpec> specs;
  for (const auto& [name, value] : defaults.entries())
    specs.push_back({name, value});
  return specs;
}

// Checks the attributes and the operands that fp8_scale and to_fp8 share.
absl::Status CheckProducer(const Signature& s, const fp8::CastForm& form) {
  const Attributes understood = form.ScaleAttributes();
  for (const auto& [name, value] : understood.entries()) {
    if (*s.attributes.Find(name) != value)
      return Invalid("has no ", name, " '", s.attributes.String(name), "'");
  }
  const bool is_gradient = form.producer == fp8::Producer::kSwigluGrad;
  if (form.producer != fp8::Producer::kNone &&
      is_gradient != (form.format == fp8::kGradientFormat)) {
    return Invalid("cannot cast ", s.attributes.String("producer"), " to ",
                   Name(form.format));
  }
  if (!IsNarrow(s.inputs[0].dtype))
    return Invalid("needs a 16-bit operand, not ", ToString(s.inputs[0]));
  for (int i = 1; i < fp8::OperandCount(form.producer); ++i)
    SW_RETURN_IF_ERROR(ExpectType("each operand", s.inputs[i], s.inputs[0]));
  return absl::OkStatus();
}

absl::Status ExpectScale(const TensorType& type) {
  return ExpectType("a scale", type, {DType::kF32});
}

// A matrix's transpose has columns of zeros added, up to fp8::kMultiple. So it
// can be summed over however many rows the matrix has.
absl::StatusOr<TensorType> PaddedTranspose(const TensorType& type,
                                           DType format) {
  if (type.rank() != 2)
    return Invalid("can transpose only a matrix, not ", ToString(type));
  return TensorType{format,
                    {type.dim(1), RoundUp(type.dim(0), fp8::kMultiple)}};
}

// fp8_scale(operands...) gives fp8::ScaleFor each value of the producer.
OpDef Fp8ScaleOp() {
  return {
      .name = std::string(fp8::kScaleOp),
      .arity = kVariadic,
      .attributes = WithDefaults(fp8::CastForm().ScaleAttributes()),
      .infer = [](const Signature& s) -> Inferred {
        const auto form = fp8::CastForm::Of(s.attributes);
        SW_RETURN_IF_ERROR(ExpectArity(s, fp8::OperandCount(form.producer)));
        SW_RETURN_IF_ERROR(CheckProducer(s, form));
        return Types(fp8::ValueCount(form.producer), {DType::kF32});
      },
      .workspace =
          [](const Signature& s, const Target& /*target*/) {
            return std::ssize(s.outputs) * fp8::kMaxScaleParts *
                   SizeOf(DType::kF32);
          }};
}

Inferred InferToFp8(const Signature& s) {
  const auto form = fp8::CastForm::Of(s.attributes);
  const int operands = fp8::OperandCount(form.producer);
  const int values = fp8::ValueCount(form.producer);
  SW_RETURN_IF_ERROR(ExpectArity(s, operands + values));
  SW_RETURN_IF_ERROR(CheckProducer(s, form));
  if (form.layouts() == 0) return Invalid("needs a layout to write");
  Types results;
  for (int value = 0; value < values; ++value) {
    SW_RETURN_IF_ERROR(ExpectScale(s.inputs[operands + value]));
    if (form.straight) results.push_back({form.format, s.inputs[0].shape});
    if (!form.transposed) continue;
    SW_ASSIGN_OR_RETURN(TensorType transposed,
                        PaddedTranspose(s.inputs[0], form.format));
    results.push_back(std::move(transposed));
  }
  return results;
}

// to_fp8(operands..., a scale for each value) divides each value of the
// producer by its scale, which must be a power of two or NaN, and rounds it as
// FloatToFloat8 does. Each value's results are the `straight` one, and then the
// `transposed` one.
OpDef ToFp8Op() {
  return {.name = std::string(fp8::kCastOp),
          .arity = kVariadic,
          .attributes = WithDefaults(fp8::CastForm().CastAttributes()),
          .infer = InferToFp8,
          .takes_float8 = true};
}

// transpose_fp8(x) gives the transposed result of to_fp8 from the straight one.
OpDef TransposeFp8Op() {
  return {.name = std::string(fp8::kTransposeOp),
          .infer = [](const Signature& s) -> Inferred {
            const TensorType& x = s.inputs[0];
            if (!IsFloat8(x.dtype))
              return Invalid("needs an fp8 operand, not ", ToString(x));
            SW_ASSIGN_OR_RETURN(const TensorType type,
                                PaddedTranspose(x, x.dtype));
            return Types{type};
          },
          .takes_float8 = true};
}

Inferred InferFp8Matmul(const Signature& s, bool addend) {
  const fp8::MatmulOperands at{addend, s.attributes.Bool("bias")};
  SW_RETURN_IF_ERROR(ExpectArity(s, at.b_scale() + (at.bias ? 2 : 1)));
  const TensorType& a = s.inputs[at.a()];
  const TensorType& b = s.inputs[at.b()];
  if (!IsFloat8(a.dtype) || !IsFloat8(b.dtype) ||
      (a.dtype == DType::kE5M2 && b.dtype == DType::kE5M2) || a.rank() != 2 ||
      b.rank() != 2 || a.dim(1) != b.dim(1) || b.dim(0) % fp8::kMultiple != 0 ||
      b.dim(1) % fp8::kMultiple != 0) {
    return Invalid("cannot multiply ", ToString(a), " by ", ToString(b),
                   " (transposed)");
  }
  SW_RETURN_IF_ERROR(ExpectScale(s.inputs[at.a_scale()]));
  SW_RETURN_IF_ERROR(ExpectScale(s.inputs[at.b_scale()]));
  const TensorType result{(addend ? s.inputs : s.outputs)[0].dtype,
                          {a.dim(0), b.dim(0)}};
  SW_RETURN_IF_ERROR(ExpectFloat(result));
  if (addend) SW_RETURN_IF_ERROR(ExpectType("the addend", s.inputs[0], result));
  if (!at.bias) return Types{result};
  if (!IsNarrow(result.dtype))
    return Invalid("a bias needs a 16-bit result, not ", ToString(result));
  SW_RETURN_IF_ERROR(
      ExpectType("the bias", s.inputs.back(), {result.dtype, {b.dim(0)}}));
  return Types{result};
}

// matmul_fp8(a [m, k], b [n, k], a's scale, b's scale, [bias [n]]) gives
// a x b^T times both scales, in the declared float type. This is the one layout
// that cuBLASLt takes on all GPUs. n and k are multiples of fp8::kMultiple, and
// at most one operand is e5m2. The other two forms have an addend in front.
OpDef Fp8MatmulOp(std::string_view name, Aliasing aliasing) {
  const bool addend = aliasing != Aliasing::kNone;
  const bool accumulates = aliasing == Aliasing::kOverwrites;
  return {
      .name = std::string(name),
      .arity = kVariadic,
      .attributes = {{"bias", false}},
      .declares_type = true,
      .infer =
          [addend](const Signature& s) { return InferFp8Matmul(s, addend); },
      .flops =
          [addend](const Signature& s) {
            return 2 * s.outputs[0].elements() *
                   s.inputs[addend ? 1 : 0].dim(1);
          },
      .family = OpFamily::kFp8Matmul,
      .aliasing = aliasing,
      .widens_result = !addend,
      .accumulating_form = std::string(accumulates ? "" : fp8::kMatmulAddOp),
      .takes_addend = addend && !accumulates,
      .takes_float8 = true};
}

}  // namespace

void DefineFp8Ops(std::vector<OpDef>& ops) {
  ops.insert(ops.end(),
             {Fp8ScaleOp(), ToFp8Op(), TransposeFp8Op(),
              Fp8MatmulOp(fp8::kMatmulOp, Aliasing::kNone),
              Fp8MatmulOp(fp8::kMatmulPlusOp, Aliasing::kMayReuse),
              Fp8MatmulOp(fp8::kMatmulAddOp, Aliasing::kOverwrites)});
}

}  // namespace shardwright
