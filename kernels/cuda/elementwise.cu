// Kernels that make each element of the result from one element of each
// operand. Each loads before it stores, so it may work in place.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "shardwright/base/philox.h"
#include "shardwright/kernels/cuda/jit/math.h"
#include "shardwright/kernels/cuda/packs.h"
#include "shardwright/kernels/cuda/strides.h"
#include "shardwright/kernels/random_parts.h"

namespace shardwright::cuda {
namespace {

enum class Function : uint8_t {
  kAffine,
  kCast,
  kClamp,
  kClampGrad,
  kSoftCap,
  kSoftCapGrad,
#define SW_ENUMERATE(op, arity, function) k##function,
  SW_ELEMENTWISE_OPS(SW_ENUMERATE)
#undef SW_ENUMERATE
};

// A function that is chosen at run time, after the loads have started. So the
// ops of one arity and type share a kernel.
struct Chosen {
  template <typename... Ps>
  __device__ Pack operator()(const Pack& x, const Ps&... rest) const {
    switch (function) {
      case Function::kAffine:
        return Map([&](float a) { return math::Affine(a, first, last); }, x);
      case Function::kCast:
        break;
      case Function::kClamp:
        return ApplyUnary([&](float a) { return math::Clamp(a, first, last); },
                          x, rest...);
      case Function::kClampGrad:
        return ApplyBinary(
            [&](float dy, float a) {
              return math::ClampGrad(dy, a, first, last);
            },
            x, rest...);
      case Function::kSoftCap:
        return ApplyUnary([&](float a) { return math::SoftCap(a, first); }, x,
                          rest...);
      case Function::kSoftCapGrad:
        return ApplyBinary(
            [&](float dy, float a) { return math::SoftCapGrad(dy, a, first); },
            x, rest...);
#define SW_CASE(op, arity, name) \
  case Function::k##name:        \
    return Apply##arity([](auto... a) { return math::name(a...); }, x, rest...);
        SW_ELEMENTWISE_OPS(SW_CASE)
#undef SW_CASE
    }
    return x;
  }

  // A kernel has no code for the functions of the other arity.
  template <typename F, typename... Ps>
  static __device__ Pack ApplyUnary([[maybe_unused]] const F& f, const Pack& x,
                                    const Ps&... /*rest*/) {
    if constexpr (sizeof...(Ps) == 0) {
      return Map(f, x);
    } else {
      return x;
    }
  }
  template <typename F, typename... Ps>
  static __device__ Pack ApplyBinary([[maybe_unused]] const F& f, const Pack& x,
                                     const Ps&... rest) {
    if constexpr (sizeof...(Ps) == 1) {
      return Map(f, x, rest...);
    } else {
      return x;
    }
  }

  Function function;
  // The op's first and last attribute, if it has any.
  float first = 0;
  float last = 0;
};

// The packs that a thread has of each operand.
template <typename P>
constexpr int kPacksAtOnce = P::kWhole ? 2 : 1;

// The result is map(i, x) for the pack x that begins with element i. Each
// thread gets that map from f.Start().
template <typename From, typename To, typename F>
Bound BindMap(const KernelCall& call, const Buffer& operand, F f) {
  const From x(operand);
  const To y(call.outputs[0]);
  const int64_t elements = operand.type.elements();
  const int64_t packs = CeilDiv(elements, kPack);
  constexpr int kN = kPacksAtOnce<From>;
  return BindGrid(*call.stream, InFlightGrid<kN>(packs), [=] __device__() {
    const F map = f.Start();
    ForEachInFlight<kN>(
        packs,
        [&](int64_t n) {
          return x.Fetch(n * kPack, Remaining(n * kPack, elements, kPack));
        },
        [&](int64_t n, const typename From::Raw& raw) {
          y.Store(n * kPack, Remaining(n * kPack, elements, kPack),
                  map(n * kPack, From::Widen(raw)));
        });
  });
}

// The same for a result of the operand's type.
template <typename F>
Bound BindMapOfFirst(const KernelCall& call, const F& f) {
  const Buffer& x = call.inputs[0];
  return WithPacks(x.type.dtype, HasWholePacks(call, x.type.elements()),
                   [&]<typename P>(P) { return BindMap<P, P>(call, x, f); });
}

struct UnaryMap {
  __device__ UnaryMap Start() const { return *this; }
  __device__ Pack operator()(int64_t /*i*/, const Pack& x) const {
    return f(x);
  }
  Chosen f;
};

Bound BindUnary(const KernelCall& call, Chosen f) {
  return BindMapOfFirst(call, UnaryMap{f});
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

Bound BindBroadcastBinary(const KernelCall& call, Chosen f) {
  const TensorType& type = call.outputs[0].type;
  const Broadcast a(call.inputs[0], type.shape);
  const Broadcast b(call.inputs[1], type.shape);
  const Floats y(call.outputs[0]);
  return BindPacks(*call.stream, type.elements(),
                   [=] __device__(int64_t i, int count) {
                     y.Store(i, count, f(a.Load(i, count), b.Load(i, count)));
                   });
}

template <typename P>
struct RawPair {
  typename P::Raw a, b;
};

template <typename P>
Bound BindWholeBinary(const KernelCall& call, Chosen f) {
  const P a(call.inputs[0]);
  const P b(call.inputs[1]);
  const P y(call.outputs[0]);
  return BindInFlight<kPacksAtOnce<P>>(
      *call.stream, call.outputs[0].type.elements() / kPack,
      [=] __device__(int64_t n) {
        return RawPair<P>{a.Fetch(n * kPack), b.Fetch(n * kPack)};
      },
      [=] __device__(int64_t n, const RawPair<P>& raw) {
        y.Store(n * kPack, kPack, f(P::Widen(raw.a), P::Widen(raw.b)));
      });
}

Bound BindBinary(const KernelCall& call, Chosen f) {
  const TensorType& y = call.outputs[0].type;
  if (call.inputs[0].type.elements() != y.elements() ||
      call.inputs[1].type.elements() != y.elements() ||
      !HasWholePacks(call, y.elements())) {
    return BindBroadcastBinary(call, f);
  }
  return WithPacks(y.dtype,
                   [&]<typename P>(P) { return BindWholeBinary<P>(call, f); });
}

Binder WithConstants(Function function, const char* first, const char* last) {
  return [=](const KernelCall& call) {
    const Chosen f{function, static_cast<float>(call.attributes.Float(first)),
                   static_cast<float>(call.attributes.Float(last))};
    return call.inputs.size() == 1 ? BindUnary(call, f) : BindBinary(call, f);
  };
}

struct CastMap {
  __device__ CastMap Start() const { return *this; }
  __device__ Pack operator()(int64_t /*i*/, const Pack& x) const { return x; }
};

// Steps cast only to and from fp32, so only those casts have their own kernels.
Bound BindFloatCast(const KernelCall& call) {
  using Wide = Packs<DType::kF32>;
  const Buffer& x = call.inputs.back();
  const DType from = x.type.dtype;
  const DType to = call.outputs[0].type.dtype;
  const bool whole = HasWholePacks(call, x.type.elements());
  if (whole && from == DType::kF32 && IsNarrow(to)) {
    return WithPacks(to, [&]<typename P>(P) {
      return BindMap<Wide, P>(call, x, CastMap());
    });
  }
  if (whole && IsNarrow(from) && to == DType::kF32) {
    return WithPacks(from, [&]<typename P>(P) {
      return BindMap<P, Wide>(call, x, CastMap());
    });
  }
  return BindMap<AnyPacks, AnyPacks>(call, x, CastMap());
}

// Also cast_into, whose source is its last operand too.
Bound BindCast(const KernelCall& call) {
  if (IsFloat(call.inputs.back().type.dtype)) return BindFloatCast(call);
  const int32_t* x = call.inputs[0].As<int32_t>();
  const Floats y(call.outputs[0]);
  return BindEach(
      *call.stream, call.outputs[0].type.elements(),
      [=] __device__(int64_t i) { y.Set(i, static_cast<float>(x[i])); });
}

struct DropoutMap {
  // Reads the key, which is a tensor.
  __device__ DropoutMap Start() const {
    DropoutMap map = *this;
    map.seed = key[0] | (uint64_t{key[1]} << 32);
    map.step = key[2];
    map.offset += (key[3] * per_sample) + parts.Start(key);
    return map;
  }

  __device__ Pack operator()(int64_t i, Pack values) const {
    const uint64_t first = offset + i;
    const auto skipped = static_cast<int>(first % 4);
    // A pack reaches into a third block only if it begins inside one.
    PhiloxBlock blocks[3] = {};
#pragma unroll
    for (int b = 0; b < 3; ++b) {
      if (b < 2 || skipped != 0)
        blocks[b] = Philox(seed, stream, step, (first / 4) + b);
    }
#pragma unroll
    for (int k = 0; k < kPack; ++k) {
      // Indexing by a variable would move the blocks out of registers.
      uint32_t word = 0;
#pragma unroll
      for (int s = 0; s < 4; ++s) {
        if (s == skipped) word = blocks[(k + s) / 4].word[(k + s) % 4];
      }
      values.at[k] = UnitFloat(word) >= rate ? values.at[k] * gain : 0;
    }
    return values;
  }

  const uint32_t* key;
  int64_t per_sample;
  int64_t offset;
  RandomParts parts;
  uint32_t stream;
  float rate;
  float gain;
  uint64_t seed = 0;
  uint32_t step = 0;
};

Bound BindDropout(const KernelCall& call) {
  const Attributes& given = call.attributes;
  const int64_t elements = call.outputs[0].type.elements();
  return BindMapOfFirst(
      call,
      DropoutMap{.key = call.inputs[1].As<uint32_t>(),
                 .per_sample = std::max(elements, given.Int("whole")) /
                               given.Int("samples"),
                 .offset = given.Int("offset"),
                 .parts = RandomParts(given),
                 .stream = static_cast<uint32_t>(given.Int("stream")),
                 .rate = static_cast<float>(given.Float("rate")),
                 .gain = static_cast<float>(1 / (1 - given.Float("rate")))});
}

}  // namespace

void AddElementwiseKernels(Binders& binders) {
#define SW_BIND(op, arity, function)                   \
  binders[op] = [](const KernelCall& call) {           \
    return Bind##arity(call, {Function::k##function}); \
  };
  SW_ELEMENTWISE_OPS(SW_BIND)
#undef SW_BIND
  binders["affine"] = WithConstants(Function::kAffine, "scale", "shift");
  binders["clamp"] = WithConstants(Function::kClamp, "low", "high");
  binders["clamp_grad"] = WithConstants(Function::kClampGrad, "low", "high");
  binders["soft_cap"] = WithConstants(Function::kSoftCap, "cap", "cap");
  binders["soft_cap_grad"] =
      WithConstants(Function::kSoftCapGrad, "cap", "cap");
  binders["cast"] = BindCast;
  binders["cast_into"] = BindCast;
  binders["dropout"] = BindDropout;
}

}  // namespace shardwright::cuda
