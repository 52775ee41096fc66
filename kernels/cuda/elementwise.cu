// Kernels that make each element of the result from one element of each
// operand. Each loads before it stores, so it may work in place.

#include <cmath>
#include <cstdint>
#include <numbers>

#include "shardwright/base/philox.h"
#include "shardwright/kernels/cuda/block.h"
#include "shardwright/kernels/cuda/strides.h"

namespace shardwright::cuda {
namespace {

template <typename F>
Bound BindUnary(const KernelCall& call, F f) {
  const Floats x(call.inputs.back());
  const Floats y(call.outputs[0]);
  return BindQuads(*call.stream, call.outputs[0].type.elements(),
                   [=] __device__(int64_t i, int count) {
                     y.Store(i, count, Map(f, x.Load(i, count)));
                   });
}

// An operand that is broadcast to the result's shape.
struct Broadcast {
  Broadcast(const Buffer& operand, const Shape& shape)
      : x(operand), strides(Strides::Broadcasting(operand.type.shape, shape)) {}

  __device__ Quad Load(int64_t i, int count) const {
    // Then no quad crosses the end of an innermost run.
    if (strides.last == 0 || strides.size[0] % kQuad == 0) {
      const int64_t place = strides(i);
      return strides.step[0] == 0 ? Splat(x[place]) : x.Load(place, count);
    }
    // Shifting the elements in keeps them in registers with the loop rolled.
    Quad values = {};
#pragma unroll 1
    for (int k = count - 1; k >= 0; --k) {
      values = {{x[strides(i + k)], values.at[0], values.at[1], values.at[2]}};
    }
    return values;
  }

  Floats x;
  Strides strides;
};

template <typename F>
Bound BindBinary(const KernelCall& call, F f) {
  const TensorType& type = call.outputs[0].type;
  const Broadcast a(call.inputs[0], type.shape);
  const Broadcast b(call.inputs[1], type.shape);
  const Floats y(call.outputs[0]);
  return BindQuads(
      *call.stream, type.elements(), [=] __device__(int64_t i, int count) {
        y.Store(i, count, Map(f, a.Load(i, count), b.Load(i, count)));
      });
}

template <typename F>
Binder Unary(F f) {
  return [f](const KernelCall& call) { return BindUnary(call, f); };
}

template <typename F>
Binder Binary(F f) {
  return [f](const KernelCall& call) { return BindBinary(call, f); };
}

__device__ float Sigmoid(float x) { return 1 / (1 + expf(-x)); }

constexpr float kSqrtHalf = std::numbers::sqrt2_v<float> / 2;
constexpr float kSqrtTwoOverPi =
    std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
constexpr float kGeluCubic = 0.044715F;

__device__ float NormalCdf(float x) { return 0.5F * erfcf(-x * kSqrtHalf); }
__device__ float NormalPdf(float x) {
  return 0.5F * kSqrtTwoOverPi * expf(-0.5F * x * x);
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel in the left tail.
__device__ float ApproximateCdf(float x) {
  return Sigmoid(2 * kSqrtTwoOverPi * x * (1 + (kGeluCubic * x * x)));
}

Bound BindAffine(const KernelCall& call) {
  const auto scale = static_cast<float>(call.attributes.Float("scale"));
  const auto shift = static_cast<float>(call.attributes.Float("shift"));
  return BindUnary(call,
                   [=] __device__(float x) { return fmaf(x, scale, shift); });
}

// Also cast_into, whose source is its last operand too.
Bound BindCast(const KernelCall& call) {
  if (IsFloat(call.inputs.back().type.dtype)) {
    return BindUnary(call, [] __device__(float x) { return x; });
  }
  const int32_t* x = call.inputs[0].As<int32_t>();
  const Floats y(call.outputs[0]);
  return BindEach(
      *call.stream, call.outputs[0].type.elements(),
      [=] __device__(int64_t i) { y.Set(i, static_cast<float>(x[i])); });
}

Bound BindDropout(const KernelCall& call) {
  const Floats x(call.inputs[0]);
  const uint32_t* key = call.inputs[1].As<uint32_t>();
  const Floats y(call.outputs[0]);
  const int64_t elements = call.outputs[0].type.elements();
  const int64_t per_sample = elements / call.attributes.Int("samples");
  const auto stream = static_cast<uint32_t>(call.attributes.Int("stream"));
  const auto rate = static_cast<float>(call.attributes.Float("rate"));
  const auto gain = static_cast<float>(1 / (1 - call.attributes.Float("rate")));
  return BindQuads(
      *call.stream, elements, [=] __device__(int64_t i, int count) {
        const uint64_t seed = key[0] | (uint64_t{key[1]} << 32);
        const uint64_t first = (key[3] * per_sample) + i;
        Quad values = x.Load(i, count);
        PhiloxBlock block = {};
        for (int k = 0; k < kQuad; ++k) {
          const uint64_t place = first + k;
          if (k == 0 || place % 4 == 0) {
            block = Philox(seed, stream, key[2], place / 4);
          }
          // Indexing by a variable would move the block out of registers.
          uint32_t word = 0;
          for (unsigned w = 0; w < 4; ++w) {
            if (w == place % 4) word = block.word[w];
          }
          values.at[k] = UnitFloat(word) >= rate ? values.at[k] * gain : 0;
        }
        y.Store(i, count, values);
      });
}

void AddUnaryKernels(Binders& binders) {
  binders["exp"] = Unary([] __device__(float x) { return expf(x); });
  binders["log"] = Unary([] __device__(float x) { return logf(x); });
  binders["sqrt"] = Unary([] __device__(float x) { return sqrtf(x); });
  binders["rsqrt"] = Unary([] __device__(float x) { return 1 / sqrtf(x); });
  binders["tanh"] = Unary([] __device__(float x) { return tanhf(x); });
  binders["sigmoid"] = Unary([] __device__(float x) { return Sigmoid(x); });
  binders["is_finite"] =
      Unary([] __device__(float x) { return std::isfinite(x) ? 1.0F : 0.0F; });
}

void AddActivationKernels(Binders& binders) {
  binders["abs"] = Unary([] __device__(float x) { return fabsf(x); });
  binders["abs_grad"] = Binary([] __device__(float dy, float x) {
    return dy * ((x > 0 ? 1.0F : 0.0F) - (x < 0 ? 1.0F : 0.0F));
  });
  binders["relu"] = Unary([] __device__(float x) { return x < 0 ? 0 : x; });
  binders["relu_grad"] = Binary(
      [] __device__(float dy, float x) { return dy * (x > 0 ? 1.0F : 0.0F); });
  binders["silu"] = Unary([] __device__(float x) { return x * Sigmoid(x); });
  binders["silu_grad"] = Binary([] __device__(float dy, float x) {
    const float s = Sigmoid(x);
    return dy * s * (1 + (x * (1 - s)));
  });
  binders["gelu"] = Unary([] __device__(float x) { return x * NormalCdf(x); });
  binders["gelu_grad"] = Binary([] __device__(float dy, float x) {
    return dy * (NormalCdf(x) + (x * NormalPdf(x)));
  });
  binders["gelu_tanh"] =
      Unary([] __device__(float x) { return x * ApproximateCdf(x); });
  binders["gelu_tanh_grad"] = Binary([] __device__(float dy, float x) {
    const float s = ApproximateCdf(x);
    const float slope = 2 * kSqrtTwoOverPi * (1 + (3 * kGeluCubic * x * x));
    return dy * s * (1 + (x * (1 - s) * slope));
  });
}

void AddBinaryKernels(Binders& binders) {
  binders["add"] = Binary([] __device__(float a, float b) { return a + b; });
  binders["sub"] = Binary([] __device__(float a, float b) { return a - b; });
  binders["mul"] = Binary([] __device__(float a, float b) { return a * b; });
  binders["div"] = Binary([] __device__(float a, float b) { return a / b; });
  binders["maximum"] =
      Binary([] __device__(float a, float b) { return Max()(a, b); });
  binders["minimum"] =
      Binary([] __device__(float a, float b) { return -Max()(-a, -b); });
  binders["equal"] =
      Binary([] __device__(float a, float b) { return a == b ? 1.0F : 0.0F; });
  binders["greater"] =
      Binary([] __device__(float a, float b) { return a > b ? 1.0F : 0.0F; });
}

}  // namespace

void AddElementwiseKernels(Binders& binders) {
  AddUnaryKernels(binders);
  AddActivationKernels(binders);
  AddBinaryKernels(binders);
  binders["affine"] = BindAffine;
  binders["cast"] = BindCast;
  binders["cast_into"] = BindCast;
  binders["dropout"] = BindDropout;
}

}  // namespace shardwright::cuda
