// What the vector loops share. Highway compiles it once for each instruction
// set, which is why the include guard toggles.

#if defined(SHARDWRIGHT_KERNELS_CPU_SIMD_VECTOR_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef SHARDWRIGHT_KERNELS_CPU_SIMD_VECTOR_INL_H_
#undef SHARDWRIGHT_KERNELS_CPU_SIMD_VECTOR_INL_H_
#else
#define SHARDWRIGHT_KERNELS_CPU_SIMD_VECTOR_INL_H_
#endif

#include <array>
#include <cstdint>
#include <limits>
#include <numbers>

#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"
#include "shardwright/kernels/cpu/simd/floats.h"

HWY_BEFORE_NAMESPACE();
namespace shardwright::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Tag>;

inline constexpr Tag kTag;
inline constexpr hn::Rebind<uint32_t, Tag> kWords;
inline constexpr hn::Rebind<uint16_t, Tag> kHalves;
inline constexpr int64_t kLanes = hn::MaxLanes(kTag);
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vector Splat(float value) { return hn::Set(kTag, value); }

using Halves = hn::Vec<decltype(kHalves)>;

#if HWY_TARGET == HWY_SSE2
// Highway's stand-ins for the missing instructions neither round to nearest nor
// overflow to infinity, on which loss scaling depends.
inline HWY_NOINLINE Vector FromFloat16(Halves halves) {
  std::array<uint16_t, kLanes> bits;
  std::array<float, kLanes> values;
  hn::StoreU(halves, kHalves, bits.data());
  for (int64_t i = 0; i < kLanes; ++i) values[i] = Float16ToFloat(bits[i]);
  return hn::LoadU(kTag, values.data());
}

inline HWY_NOINLINE Halves ToFloat16(Vector value) {
  std::array<uint16_t, kLanes> bits;
  std::array<float, kLanes> values;
  hn::StoreU(value, kTag, values.data());
  for (int64_t i = 0; i < kLanes; ++i) bits[i] = FloatToFloat16(values[i]);
  return hn::LoadU(kHalves, bits.data());
}
#else
inline constexpr hn::Rebind<hwy::float16_t, Tag> kFloat16s;

HWY_INLINE Vector FromFloat16(Halves halves) {
  return hn::PromoteTo(kTag, hn::BitCast(kFloat16s, halves));
}

HWY_INLINE Halves ToFloat16(Vector value) {
  return hn::BitCast(kHalves, hn::DemoteTo(kFloat16s, value));
}
#endif

// The places of one vector in a run of elements.
struct Lanes {
  int64_t start = 0;
  int64_t count = kLanes;

  // Lanes past `count` are 0, and their memory is not touched.
  HWY_INLINE Vector Load(Floats from) const {
    if (!from.narrow()) {
      const float* at = from.f32() + start;
      return count == kLanes ? hn::LoadU(kTag, at) : hn::LoadN(kTag, at, count);
    }
    const uint16_t* at = from.halves() + start;
    const auto halves = count == kLanes ? hn::LoadU(kHalves, at)
                                        : hn::LoadN(kHalves, at, count);
    if (from.dtype() == DType::kF16) return FromFloat16(halves);
    return hn::BitCast(kTag, hn::ShiftLeft<16>(hn::PromoteTo(kWords, halves)));
  }

  HWY_INLINE void Store(Vector value, Floats to) const {
    if (to.narrow()) {
      StoreLanes(
          to.dtype() == DType::kF16 ? ToFloat16(value) : ToBFloat16(value),
          kHalves, to.halves());
    } else {
      StoreLanes(value, kTag, to.f32());
    }
  }

  // `value`, with `filler` in the lanes past `count`.
  HWY_INLINE Vector Keep(Vector value, float filler = 0) const {
    if (count == kLanes) return value;
    return hn::IfThenElse(hn::FirstN(kTag, count), value, Splat(filler));
  }

 private:
  template <typename V, typename D, typename T>
  HWY_INLINE void StoreLanes(V value, D tag, T* to) const {
    if (count == kLanes) {
      hn::StoreU(value, tag, to + start);
    } else {
      hn::StoreN(value, tag, to + start, count);
    }
  }

  // FloatToBFloat16. The processors' own instruction flushes subnormals.
  static HWY_INLINE Halves ToBFloat16(Vector value) {
    const auto bits = hn::BitCast(kWords, value);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kWords, 1));
    const auto rounded =
        hn::ShiftRight<16>(bits + odd + hn::Set(kWords, 0x7fff));
    const auto is_nan = hn::RebindMask(kWords, hn::IsNaN(value));
    return hn::TruncateTo(
        kHalves, hn::IfThenElse(is_nan, hn::Set(kWords, 0x7fc0), rounded));
  }
};

// Calls body(Lanes) along a run. The last, short vector takes the same
// arithmetic as the others, so no result depends on where a run begins or ends.
template <typename Body>
HWY_INLINE HWY_FLATTEN void ForEachVector(int64_t count, Body body) {
  int64_t start = 0;
  for (; start + kLanes <= count; start += kLanes) body(Lanes{start, kLanes});
  if (start < count) body(Lanes{start, count - start});
}

// Highway's functions hold for ordinary arguments only. These add the IEEE
// results for the rest, so that a NaN or an overflow is never hidden.

#if HWY_TARGET <= HWY_AVX3
// AVX-512 scales by a power of two in one instruction, which Highway's Exp does
// not use. This takes half the instructions, and is as close.
HWY_INLINE Vector Exp(Vector x) {
  // The processor's minimum passes on a NaN in its second operand.
  const Vector bounded = hn::Min(Splat(100), x);
  // x = n * ln(2) + r. The first part of ln(2) is short, so n times it is
  // exact.
  const Vector n = hn::Round(bounded * Splat(std::numbers::log2e_v<float>));
  Vector r = hn::NegMulAdd(n, Splat(0.693359375F), bounded);
  r = hn::NegMulAdd(n, Splat(-2.12194440e-4F), r);
  // A fit of exp(r) for |r| <= ln(2) / 2.
  Vector series = Splat(0.00138145557F);
  for (const float factor :
       {0.00836873613F, 0.041668389F, 0.166665211F, 0.49999994F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, r, Splat(factor));
  }
  return hn::IfThenZeroElse(hn::Lt(x, Splat(-104)),
                            hn::MulByFloorPow2(series, n));
}
#else
HWY_INLINE Vector Exp(Vector x) {
  return hn::IfThenElse(hn::Le(x, Splat(100)), hn::Exp(kTag, x),
                        x + Splat(kInfinity));
}
#endif

HWY_INLINE Vector Log(Vector x) {
  const auto ordinary = hn::And(hn::Gt(x, Splat(0)), hn::IsFinite(x));
  const Vector other =
      hn::IfThenElse(hn::Eq(x, Splat(0)), Splat(-kInfinity),
                     hn::IfThenElse(hn::Lt(x, Splat(0)), hn::NaN(kTag), x));
  return hn::IfThenElse(ordinary, hn::Log(kTag, x), other);
}

HWY_INLINE Vector Tanh(Vector x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(kTag, x));
}

// NaN if either is.
HWY_INLINE Vector Maximum(Vector a, Vector b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
}

}  // namespace shardwright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SHARDWRIGHT_KERNELS_CPU_SIMD_VECTOR_INL_H_
