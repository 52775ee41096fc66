#include "shardwright/kernels/cpu/simd/element_loops.h"

#include <algorithm>
#include <array>
#include <numbers>

#include "shardwright/base/philox.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/element_loops.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardwright::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector OneWhere(hn::Mask<Tag> mask) {
  return hn::IfThenElseZero(mask, Splat(1));
}

HWY_INLINE Vector Identity(Vector x) { return x; }
HWY_INLINE Vector Abs(Vector x) { return hn::Abs(x); }
HWY_INLINE Vector Sqrt(Vector x) { return hn::Sqrt(x); }
HWY_INLINE Vector Rsqrt(Vector x) { return Splat(1) / hn::Sqrt(x); }
HWY_INLINE Vector IsFinite(Vector x) { return OneWhere(hn::IsFinite(x)); }
HWY_INLINE Vector Relu(Vector x) { return Maximum(x, Splat(0)); }

HWY_INLINE Vector Sigmoid(Vector x) {
  return Splat(1) / (Splat(1) + Exp(hn::Neg(x)));
}

HWY_INLINE Vector Silu(Vector x) { return x * Sigmoid(x); }

HWY_INLINE Vector Softplus(Vector x) {
  return Relu(x) + hn::Log1p(kTag, Exp(hn::Neg(hn::Abs(x))));
}

HWY_INLINE Vector NormalDensity(Vector x) {
  constexpr float kPeak =
      std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  return Splat(kPeak) * Exp(Splat(-0.5F) * x * x);
}

// Phi(x), within 7.5e-8, by formula 26.2.17 of Abramowitz and Stegun.
HWY_INLINE Vector NormalProbability(Vector x) {
  const Vector t =
      Splat(1) / hn::MulAdd(Splat(0.2316419F), hn::Abs(x), Splat(1));
  Vector series = hn::MulAdd(Splat(1.330274429F), t, Splat(-1.821255978F));
  series = hn::MulAdd(series, t, Splat(1.781477937F));
  series = hn::MulAdd(series, t, Splat(-0.356563782F));
  series = hn::MulAdd(series, t, Splat(0.319381530F));
  const Vector tail = NormalDensity(x) * series * t;
  return hn::IfThenElse(hn::Lt(x, Splat(0)), tail, Splat(1) - tail);
}

HWY_INLINE Vector Gelu(Vector x) { return x * NormalProbability(x); }

// (1 + tanh(u)) / 2 is sigmoid(2u), and 2u is x * (kLinear + kCubic * x^2).
constexpr float kLinear =
    2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
constexpr float kCubic = kLinear * 0.044715F;

HWY_INLINE Vector TanhGate(Vector x) {
  return Sigmoid(x * hn::MulAdd(Splat(kCubic), x * x, Splat(kLinear)));
}

HWY_INLINE Vector GeluTanh(Vector x) { return x * TanhGate(x); }

HWY_INLINE Vector Add(Vector a, Vector b) { return a + b; }
HWY_INLINE Vector Sub(Vector a, Vector b) { return a - b; }
HWY_INLINE Vector Mul(Vector a, Vector b) { return a * b; }
HWY_INLINE Vector Div(Vector a, Vector b) { return a / b; }
HWY_INLINE Vector Equal(Vector a, Vector b) { return OneWhere(hn::Eq(a, b)); }
HWY_INLINE Vector Greater(Vector a, Vector b) { return OneWhere(hn::Gt(a, b)); }

HWY_INLINE Vector Minimum(Vector a, Vector b) {
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
}

// These multiply by the slope where they could select, so that a NaN in dy
// survives a slope of 0.

HWY_INLINE Vector AbsGrad(Vector dy, Vector x) {
  return dy * (Greater(x, Splat(0)) - Greater(Splat(0), x));
}

HWY_INLINE Vector ReluGrad(Vector dy, Vector x) {
  return dy * Greater(x, Splat(0));
}

// The slope is even, and this form cancels in neither tail.
HWY_INLINE Vector SigmoidGrad(Vector dy, Vector x) {
  const Vector tail = Exp(hn::Neg(hn::Abs(x)));
  const Vector sum = Splat(1) + tail;
  return dy * (tail / (sum * sum));
}

HWY_INLINE Vector TanhGrad(Vector dy, Vector x) {
  return dy * SigmoidGrad(Splat(4), x + x);
}

HWY_INLINE Vector SiluGrad(Vector dy, Vector x) {
  const Vector gate = Sigmoid(x);
  return dy * gate * hn::MulAdd(x, Splat(1) - gate, Splat(1));
}

HWY_INLINE Vector SoftplusGrad(Vector dy, Vector x) { return dy * Sigmoid(x); }

HWY_INLINE Vector GeluGrad(Vector dy, Vector x) {
  return dy * hn::MulAdd(x, NormalDensity(x), NormalProbability(x));
}

HWY_INLINE Vector GeluTanhGrad(Vector dy, Vector x) {
  const Vector gate = TanhGate(x);
  const Vector slope = hn::MulAdd(Splat(3 * kCubic), x * x, Splat(kLinear));
  return dy * hn::MulAdd(gate * (Splat(1) - gate) * x, slope, gate);
}

using Constants = ElementLoops::Constants;

HWY_INLINE Vector SoftCap(Vector x, Vector /*same*/, Constants cap) {
  return Splat(cap[0]) * Tanh(x / Splat(cap[0]));
}

HWY_INLINE Vector SoftCapGrad(Vector dy, Vector x, Constants cap) {
  return TanhGrad(dy, x / Splat(cap[0]));
}

HWY_INLINE Vector Clamp(Vector x, Vector /*same*/, Constants bounds) {
  return Minimum(Maximum(x, Splat(bounds[0])), Splat(bounds[1]));
}

HWY_INLINE Vector ClampGrad(Vector dy, Vector x, Constants bounds) {
  return dy * Equal(Clamp(x, x, bounds), x);
}

template <Vector (*Function)(Vector)>
void Map(Floats x, Floats y, int64_t count) {
  ForEachVector(count, [=](Lanes at) { at.Store(Function(at.Load(x)), y); });
}

template <Vector (*Function)(Vector, Vector)>
void Zip(Floats a, int64_t a_step, Floats b, int64_t b_step, Floats y,
         int64_t count) {
  const float a_first = a.Get(0);
  const float b_first = b.Get(0);
  ForEachVector(count, [=](Lanes at) {
    at.Store(Function(a_step == 0 ? Splat(a_first) : at.Load(a),
                      b_step == 0 ? Splat(b_first) : at.Load(b)),
             y);
  });
}

template <Vector (*Function)(Vector, Vector, Constants)>
void ZipWith(Floats a, Floats b, Constants constants, Floats y, int64_t count) {
  ForEachVector(count, [=](Lanes at) {
    at.Store(Function(at.Load(a), at.Load(b), constants), y);
  });
}

void Accumulate(Floats x, Floats y, int64_t count) {
  Zip<Add>(y, 1, x, 1, y, count);
}

void Affine(Floats x, float scale, float shift, Floats y, int64_t count) {
  ForEachVector(count, [=](Lanes at) {
    at.Store(hn::MulAdd(at.Load(x), Splat(scale), Splat(shift)), y);
  });
}

void Dropout(Floats x, const ElementLoops::Draws& draws, double rate, Floats y,
             int64_t count) {
  // A batch of fixed size, which the compiler vectorises.
  constexpr int64_t kBlocks = 32;
  std::array<float, 4 * kBlocks> units;
  const auto threshold = static_cast<float>(rate);
  const auto gain = static_cast<float>(1 / (1 - rate));
  for (int64_t done = 0; done < count;) {
    const int64_t place = draws.place + done;
    for (int64_t block = 0; block < kBlocks; ++block) {
      const PhiloxBlock words =
          Philox(draws.seed, draws.stream, draws.step, (place / 4) + block);
      for (int64_t i = 0; i < 4; ++i) {
        units[(4 * block) + i] = UnitFloat(words.word[i]);
      }
    }
    const int64_t size = std::min((4 * kBlocks) - (place % 4), count - done);
    const Floats unit = units.data() + (place % 4);
    ForEachVector(size, [=](Lanes at) {
      const auto kept = hn::Ge(at.Load(unit), Splat(threshold));
      at.Store(hn::IfThenElseZero(kept, at.Load(x + done) * Splat(gain)),
               y + done);
    });
    done += size;
  }
}

constexpr auto kUnary = std::to_array<ElementLoops::Unary>({
    {"abs", Map<Abs>},
    {"exp", Map<Exp>},
    {"gelu", Map<Gelu>},
    {"gelu_tanh", Map<GeluTanh>},
    {"is_finite", Map<IsFinite>},
    {"log", Map<Log>},
    {"relu", Map<Relu>},
    {"rsqrt", Map<Rsqrt>},
    {"sigmoid", Map<Sigmoid>},
    {"silu", Map<Silu>},
    {"softplus", Map<Softplus>},
    {"sqrt", Map<Sqrt>},
    {"tanh", Map<Tanh>},
});

constexpr auto kBinary = std::to_array<ElementLoops::Binary>({
    {"abs_grad", Zip<AbsGrad>},
    {"add", Zip<Add>},
    {"div", Zip<Div>},
    {"equal", Zip<Equal>},
    {"gelu_grad", Zip<GeluGrad>},
    {"gelu_tanh_grad", Zip<GeluTanhGrad>},
    {"greater", Zip<Greater>},
    {"maximum", Zip<Maximum>},
    {"minimum", Zip<Minimum>},
    {"mul", Zip<Mul>},
    {"relu_grad", Zip<ReluGrad>},
    {"sigmoid_grad", Zip<SigmoidGrad>},
    {"silu_grad", Zip<SiluGrad>},
    {"softplus_grad", Zip<SoftplusGrad>},
    {"sub", Zip<Sub>},
    {"tanh_grad", Zip<TanhGrad>},
});

constexpr auto kWithConstants = std::to_array<ElementLoops::WithConstants>({
    {"clamp", ZipWith<Clamp>},
    {"clamp_grad", ZipWith<ClampGrad>},
    {"soft_cap", ZipWith<SoftCap>},
    {"soft_cap_grad", ZipWith<SoftCapGrad>},
});

ElementLoops Loops() {
  return {.unary = kUnary,
          .binary = kBinary,
          .with_constants = kWithConstants,
          .convert = Map<Identity>,
          .accumulate = Accumulate,
          .affine = Affine,
          .dropout = Dropout};
}

}  // namespace
}  // namespace shardwright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwright::cpu {

HWY_EXPORT(Loops);

const ElementLoops& ElementLoops::Get() {
  static const ElementLoops loops = HWY_DYNAMIC_DISPATCH(Loops)();
  return loops;
}

}  // namespace shardwright::cpu
#endif  // HWY_ONCE
