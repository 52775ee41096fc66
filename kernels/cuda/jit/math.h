// The arithmetic of the elementwise ops, one function for each, named after it.
// NVRTC compiles this file too, so it includes nothing.

#ifndef SHARDWRIGHT_KERNELS_CUDA_JIT_MATH_H_
#define SHARDWRIGHT_KERNELS_CUDA_JIT_MATH_H_

namespace shardwright::cuda::math {

// NOLINTBEGIN(modernize-use-std-numbers): that would be an include.
constexpr float kSqrtHalf = 0.70710678F;
constexpr float kSqrtTwoOverPi = 0.79788456F;
// NOLINTEND(modernize-use-std-numbers)
constexpr float kGeluCubic = 0.044715F;

inline __device__ float OneIf(bool holds) { return holds ? 1.0F : 0.0F; }
// NOLINTNEXTLINE(readability-simplify-boolean-expr): not so for a NaN.
inline __device__ bool IsNan(float x) { return !(x <= 0 || x > 0); }

inline __device__ float Cast(float x) { return x; }
inline __device__ float Affine(float x, float scale, float shift) {
  return fmaf(x, scale, shift);
}
inline __device__ float Exp(float x) { return expf(x); }
inline __device__ float Log(float x) { return logf(x); }
inline __device__ float Sqrt(float x) { return sqrtf(x); }
inline __device__ float Rsqrt(float x) { return 1 / sqrtf(x); }
inline __device__ float Tanh(float x) { return tanhf(x); }
inline __device__ float Sigmoid(float x) { return 1 / (1 + expf(-x)); }
inline __device__ float IsFinite(float x) {
  return OneIf(fabsf(x) <= 0x1.fffffep127F);
}

inline __device__ float Add(float a, float b) { return a + b; }
inline __device__ float Sub(float a, float b) { return a - b; }
inline __device__ float Mul(float a, float b) { return a * b; }
inline __device__ float Div(float a, float b) { return a / b; }
inline __device__ float Equal(float a, float b) { return OneIf(a == b); }
inline __device__ float Greater(float a, float b) { return OneIf(a > b); }
inline __device__ float Maximum(float a, float b) {
  return a > b || IsNan(a) ? a : b;
}
inline __device__ float Minimum(float a, float b) {
  return a < b || IsNan(a) ? a : b;
}

inline __device__ float SoftCap(float x, float cap) {
  return cap * tanhf(x / cap);
}
inline __device__ float Clamp(float x, float low, float high) {
  return Minimum(Maximum(x, low), high);
}

inline __device__ float NormalCdf(float x) {
  return 0.5F * erfcf(-x * kSqrtHalf);
}
inline __device__ float NormalPdf(float x) {
  return 0.5F * kSqrtTwoOverPi * expf(-0.5F * x * x);
}
// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel in the left tail.
inline __device__ float ApproximateCdf(float x) {
  return Sigmoid(2 * kSqrtTwoOverPi * x * (1 + (kGeluCubic * x * x)));
}

inline __device__ float Abs(float x) { return fabsf(x); }
inline __device__ float Relu(float x) { return x < 0 ? 0 : x; }
inline __device__ float Silu(float x) { return x * Sigmoid(x); }
inline __device__ float Softplus(float x) {
  return Relu(x) + log1pf(expf(-fabsf(x)));
}
inline __device__ float Gelu(float x) { return x * NormalCdf(x); }
inline __device__ float GeluTanh(float x) { return x * ApproximateCdf(x); }

inline __device__ float AbsGrad(float dy, float x) {
  return dy * (OneIf(x > 0) - OneIf(x < 0));
}
inline __device__ float ReluGrad(float dy, float x) {
  return dy * OneIf(x > 0);
}
// The slope is even, and this form cancels in neither tail.
inline __device__ float SigmoidGrad(float dy, float x) {
  const float tail = expf(-fabsf(x));
  return dy * (tail / ((1 + tail) * (1 + tail)));
}
inline __device__ float TanhGrad(float dy, float x) {
  return dy * SigmoidGrad(4, 2 * x);
}
inline __device__ float SoftCapGrad(float dy, float x, float cap) {
  return TanhGrad(dy, x / cap);
}
inline __device__ float ClampGrad(float dy, float x, float low, float high) {
  return dy * OneIf(x >= low && x <= high);
}
inline __device__ float SoftplusGrad(float dy, float x) {
  return dy * Sigmoid(x);
}
inline __device__ float SiluGrad(float dy, float x) {
  const float s = Sigmoid(x);
  return dy * s * (1 + (x * (1 - s)));
}
inline __device__ float GeluGrad(float dy, float x) {
  return dy * (NormalCdf(x) + (x * NormalPdf(x)));
}
inline __device__ float GeluTanhGrad(float dy, float x) {
  const float s = ApproximateCdf(x);
  const float slope = 2 * kSqrtTwoOverPi * (1 + (3 * kGeluCubic * x * x));
  return dy * s * (1 + (x * (1 - s) * slope));
}

}  // namespace shardwright::cuda::math

// The ops whose own kernel only applies one of those functions.
#define SW_ELEMENTWISE_OPS(X)               \
  X("abs", Unary, Abs)                      \
  X("exp", Unary, Exp)                      \
  X("gelu", Unary, Gelu)                    \
  X("gelu_tanh", Unary, GeluTanh)           \
  X("is_finite", Unary, IsFinite)           \
  X("log", Unary, Log)                      \
  X("relu", Unary, Relu)                    \
  X("rsqrt", Unary, Rsqrt)                  \
  X("sigmoid", Unary, Sigmoid)              \
  X("silu", Unary, Silu)                    \
  X("softplus", Unary, Softplus)            \
  X("sqrt", Unary, Sqrt)                    \
  X("tanh", Unary, Tanh)                    \
  X("abs_grad", Binary, AbsGrad)            \
  X("add", Binary, Add)                     \
  X("div", Binary, Div)                     \
  X("equal", Binary, Equal)                 \
  X("gelu_grad", Binary, GeluGrad)          \
  X("gelu_tanh_grad", Binary, GeluTanhGrad) \
  X("greater", Binary, Greater)             \
  X("maximum", Binary, Maximum)             \
  X("minimum", Binary, Minimum)             \
  X("mul", Binary, Mul)                     \
  X("relu_grad", Binary, ReluGrad)          \
  X("sigmoid_grad", Binary, SigmoidGrad)    \
  X("silu_grad", Binary, SiluGrad)          \
  X("softplus_grad", Binary, SoftplusGrad)  \
  X("sub", Binary, Sub)                     \
  X("tanh_grad", Binary, TanhGrad)

#endif  // SHARDWRIGHT_KERNELS_CUDA_JIT_MATH_H_
