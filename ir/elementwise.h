// The elementwise ops: the functions that models call, and the ops' rows.
//
// A new one needs a function and a row here, its arithmetic in
// kernels/cpu/simd/element_loops.cc and kernels/cuda/jit/math.h, and a
// reference in conformance/cases/elementwise.cc. Fusion takes it up by itself.

#ifndef SHARDWRIGHT_IR_ELEMENTWISE_H_
#define SHARDWRIGHT_IR_ELEMENTWISE_H_

#include <array>
#include <vector>

#include "shardwright/ir/builder.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/tensor.h"

namespace shardwright {

// x * scale + shift.
inline Tensor Affine(const Operand& x, double scale, double shift) {
  return Apply("affine", x, {}, {{"scale", scale}, {"shift", shift}});
}

// Two tensors broadcast as in NumPy, and have one element type.
inline Tensor operator+(Operand a, Tensor b) { return Apply("add", a, {b}); }
inline Tensor operator-(Operand a, Tensor b) { return Apply("sub", a, {b}); }
inline Tensor operator*(Operand a, Tensor b) { return Apply("mul", a, {b}); }
inline Tensor operator/(Operand a, Tensor b) { return Apply("div", a, {b}); }
inline Tensor operator+(Operand a, double b) { return Affine(a, 1, b); }
inline Tensor operator-(Operand a, double b) { return Affine(a, 1, -b); }
inline Tensor operator*(Operand a, double b) { return Affine(a, b, 0); }
inline Tensor operator/(Operand a, double b) { return Affine(a, 1 / b, 0); }
inline Tensor operator+(double a, Operand b) { return Affine(b, 1, a); }
inline Tensor operator-(double a, Operand b) { return Affine(b, -1, a); }
inline Tensor operator*(double a, Operand b) { return Affine(b, a, 0); }
Tensor operator/(double a, Operand b);
inline Tensor operator-(Operand x) { return Affine(x, -1, 0); }
inline Tensor Maximum(Operand a, Tensor b) { return Apply("maximum", a, {b}); }
inline Tensor Minimum(Operand a, Tensor b) { return Apply("minimum", a, {b}); }

// 1 where true and 0 where false, in the operands' type. No gradient flows.
inline Tensor Equal(Operand a, Tensor b) { return Apply("equal", a, {b}); }
inline Tensor Greater(Operand a, Tensor b) { return Apply("greater", a, {b}); }
inline Tensor IsFinite(Operand x) { return Apply("is_finite", x); }

inline Tensor Abs(Operand x) { return Apply("abs", x); }
inline Tensor Square(Operand x) { return x * x; }
inline Tensor Sqrt(Operand x) { return Apply("sqrt", x); }
inline Tensor Rsqrt(Operand x) { return Apply("rsqrt", x); }
inline Tensor Exp(Operand x) { return Apply("exp", x); }
inline Tensor Log(Operand x) { return Apply("log", x); }
inline Tensor Tanh(Operand x) { return Apply("tanh", x); }
inline Tensor Sigmoid(Operand x) { return Apply("sigmoid", x); }
inline Tensor Relu(Operand x) { return Apply("relu", x); }
inline Tensor Silu(Operand x) { return Apply("silu", x); }
inline Tensor Gelu(Operand x) { return Apply("gelu", x); }
// GELU by its tanh approximation.
inline Tensor GeluTanh(Operand x) { return Apply("gelu_tanh", x); }
// log(1 + exp(x)).
inline Tensor Softplus(Operand x) { return Apply("softplus", x); }
// cap * tanh(x / cap). Between an output head and CrossEntropy, it is part of
// the chunked loss.
inline Tensor SoftCap(Operand x, double cap) {
  return Apply("soft_cap", x, {}, {{"cap", cap}});
}
// Either bound may be infinite. The gradient flows where low <= x <= high.
inline Tensor Clamp(Operand x, double low, double high) {
  return Apply("clamp", x, {}, {{"low", low}, {"high", high}});
}

namespace elementwise {

// An activation's gradient is a second op, `name`_grad(dy, x) = dy * f'(x).
// Where f has a corner, f' is 0. gelu is x * Phi(x), and relu keeps a NaN. tanh
// and sigmoid take their slopes from x too, since in 16 bits their results
// round to 1 long before the slopes vanish.
inline constexpr std::array kActivations = {
    "abs", "relu", "silu", "gelu", "gelu_tanh", "sigmoid", "softplus", "tanh"};

struct Unary {
  const char* name;
  // Gives dx. Null if no gradient flows.
  Tensor (*gradient)(Tensor dy, Tensor x, Tensor y) = nullptr;
  // fp32 is for results that span too many magnitudes for 16 bits.
  Precision precision = Precision::kFollow;
};

inline constexpr auto kUnary = std::to_array<Unary>({
    {"exp", [](Tensor dy, Tensor /*x*/, Tensor y) { return dy * y; },
     Precision::kFloat32},
    {"log", [](Tensor dy, Tensor x, Tensor /*y*/) { return dy / x; },
     Precision::kFloat32},
    {"sqrt", [](Tensor dy, Tensor /*x*/, Tensor y) { return dy / y * 0.5; },
     Precision::kFloat32},
    {"rsqrt", [](Tensor dy, Tensor x, Tensor y) { return dy * y / x * -0.5; },
     Precision::kFloat32},
    {"is_finite"},
});

struct Binary {
  const char* name;
  // Gives both gradients, in the result's shape. Null if none flows.
  std::vector<Tensor> (*gradient)(const Backward&) = nullptr;
};

// The operand that was chosen gets the gradient, and at a tie each gets half.
inline std::vector<Tensor> GradientOfChoice(const Backward& b) {
  const Tensor first = Equal(b.inputs[0], b.outputs[0]);
  const Tensor second = Equal(b.inputs[1], b.outputs[0]);
  const Tensor share = b.dy / (first + second);
  return {share * first, share * second};
}

inline constexpr auto kBinary = std::to_array<Binary>({
    {"add", [](const Backward& b) { return std::vector{b.dy, b.dy}; }},
    {"sub", [](const Backward& b) { return std::vector{b.dy, -b.dy}; }},
    {"mul",
     [](const Backward& b) {
       return std::vector{b.dy * b.inputs[1], b.dy * b.inputs[0]};
     }},
    {"div",
     [](const Backward& b) {
       const Tensor da = b.dy / b.inputs[1];
       return std::vector{da, -(da * b.outputs[0])};
     }},
    // These two give NaN if either operand is NaN.
    {"maximum", GradientOfChoice},
    {"minimum", GradientOfChoice},
    {"equal"},
    {"greater"},
});

}  // namespace elementwise

}  // namespace shardwright

#endif  // SHARDWRIGHT_IR_ELEMENTWISE_H_
