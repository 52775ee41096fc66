// Kernels that make each element of the result from one element of each
// operand. Each loads before it stores, so it may work in place.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "shardwright/base/philox.h"
#include "shardwright/kernels/cuda/floats.h"
#include "shardwright/kernels/cuda/jit/math.h"
#include "shardwright/kernels/cuda/strides.h"

namespace shardwright::cuda {
namespace {

template <typename F>
Bound BindUnary(const KernelCall& call, F f) {
  const Floats x(call.inputs.back());
  const Floats y(call.outputs[0]);
  return BindPacks(*call.stream, call.outputs[0].type.elements(),
                   [=] __device__(int64_t i, int count) {
                     y.Store(i, count, Map(f, x.Load(i, count)));
                   });
}

// An operand that is broadcast to the result's shape.
struct Broadcast {
  Broadcast(const Buffer& operand, const Shape& shape)
      : x(operand), strides(Strides::Broadcasting(operand.type.shape, shape)) {}

  __device__ Pack Load(int64_t i, int count) const {
    // Then no pack crosses the end of an innermost run.
    if (strides.last == 0 || strides.size[0] % kPack == 0) {
      const int64_t place = strides(i);
      return strides.step[0] == 0 ? Splat(x[place]) : x.Load(place, count);
    }
    // Shifting the elements in keeps them in registers with the loop rolled.
    Pack values = {};
#pragma unroll 1
    for (int k = count - 1; k >= 0; --k) {
#pragma unroll
      for (int j = kPack - 1; j > 0; --j) values.at[j] = values.at[j - 1];
      values.at[0] = x[strides(i + k)];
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
  return BindPacks(
      *call.stream, type.elements(), [=] __device__(int64_t i, int count) {
        y.Store(i, count, Map(f, a.Load(i, count), b.Load(i, count)));
      });
}

// A function as a type, so that a kernel calls it directly.
template <auto Function>
struct Calling {
  template <typename... Operands>
  __device__ float operator()(Operands... operands) const {
    return Function(operands...);
  }
};

template <auto Function>
Bound Unary(const KernelCall& call) {
  return BindUnary(call, Calling<Function>());
}

template <auto Function>
Bound Binary(const KernelCall& call) {
  return BindBinary(call, Calling<Function>());
}

Bound BindAffine(const KernelCall& call) {
  const auto scale = static_cast<float>(call.attributes.Float("scale"));
  const auto shift = static_cast<float>(call.attributes.Float("shift"));
  return BindUnary(
      call, [=] __device__(float x) { return math::Affine(x, scale, shift); });
}

// Also cast_into, whose source is its last operand too.
Bound BindCast(const KernelCall& call) {
  if (IsFloat(call.inputs.back().type.dtype)) {
    return Unary<math::Cast>(call);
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
  const int64_t per_sample = std::max(elements, call.attributes.Int("whole")) /
                             call.attributes.Int("samples");
  const int64_t offset = call.attributes.Int("offset");
  const auto stream = static_cast<uint32_t>(call.attributes.Int("stream"));
  const auto rate = static_cast<float>(call.attributes.Float("rate"));
  const auto gain = static_cast<float>(1 / (1 - call.attributes.Float("rate")));
  return BindPacks(
      *call.stream, elements, [=] __device__(int64_t i, int count) {
        const uint64_t seed = key[0] | (uint64_t{key[1]} << 32);
        const uint64_t first = (key[3] * per_sample) + offset + i;
        Pack values = x.Load(i, count);
        PhiloxBlock block = {};
#pragma unroll
        for (int k = 0; k < kPack; ++k) {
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

}  // namespace

void AddElementwiseKernels(Binders& binders) {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `arity` names a template.
#define SW_BIND(op, arity, function) binders[op] = arity<math::function>;
  SW_ELEMENTWISE_OPS(SW_BIND)
#undef SW_BIND
  binders["affine"] = BindAffine;
  binders["cast"] = BindCast;
  binders["cast_into"] = BindCast;
  binders["dropout"] = BindDropout;
}

}  // namespace shardwright::cuda
