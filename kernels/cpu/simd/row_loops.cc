#include "shardwright/kernels/cpu/simd/row_loops.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/row_loops.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardwright::cpu::HWY_NAMESPACE {
namespace {

// The sum over a row of term(Lanes). Short runs are summed in fp32 and those
// sums in double, so the error does not grow with the width.
template <typename Term>
HWY_INLINE float Total(int64_t width, Term term) {
  constexpr int64_t kRun = 64 * kLanes;
  double total = 0;
  for (int64_t start = 0; start < width; start += kRun) {
    Vector sum = Splat(0);
    ForEachVector(std::min(kRun, width - start), [&](Lanes at) {
      sum += at.Keep(term(Lanes{start + at.start, at.count}));
    });
    total += hn::ReduceSum(kTag, sum);
  }
  return static_cast<float>(total);
}

float RowSum(Floats x, int64_t width) {
  return Total(width, [=](Lanes at) { return at.Load(x); });
}

float RowMax(Floats x, int64_t width) {
  Vector peak = Splat(-kInfinity);
  ForEachVector(width, [&](Lanes at) {
    peak = Maximum(peak, at.Keep(at.Load(x), -kInfinity));
  });
  return hn::AllFalse(kTag, hn::IsNaN(peak)) ? hn::ReduceMax(kTag, peak) : NAN;
}

HWY_INLINE Vector Plus(Vector a, Vector b) { return a + b; }

template <Vector (*Combine)(Vector, Vector), float (*Along)(Floats, int64_t)>
void Reduce(Rows x, int64_t count, Floats y, int64_t width) {
  if (x.stride == 1) {
    y.Set(0, Along(x.first, count));
    return;
  }
  ForEachVector(width, [=](Lanes at) {
    Vector result = at.Load(x[0]);
    for (int64_t i = 1; i < count; ++i) result = Combine(result, at.Load(x[i]));
    at.Store(result, y);
  });
}

float Dot(Floats a, Floats b, int64_t width) {
  return Total(width, [=](Lanes at) { return at.Load(a) * at.Load(b); });
}

RowLoops::Partition Partition(Floats x, int64_t width) {
  const float peak = RowMax(x, width);
  const float sum =
      Total(width, [=](Lanes at) { return Exp(at.Load(x) - Splat(peak)); });
  return {peak, std::log(sum)};
}

HWY_INLINE Vector LogProbability(Vector x, RowLoops::Partition partition) {
  return x - Splat(partition.peak) - Splat(partition.log_sum);
}

void Softmax(Floats x, RowLoops::Partition partition, float scale, Floats y,
             int64_t width) {
  ForEachVector(width, [=](Lanes at) {
    at.Store(Splat(scale) * Exp(LogProbability(at.Load(x), partition)), y);
  });
}

void LogSoftmax(Floats x, RowLoops::Partition partition, Floats y,
                int64_t width) {
  ForEachVector(width, [=](Lanes at) {
    at.Store(LogProbability(at.Load(x), partition), y);
  });
}

HWY_INLINE Vector Standardize(Vector x, RowLoops::Moments moments) {
  return (x - Splat(moments.mean)) * Splat(moments.rstd);
}

HWY_INLINE Vector PlusAny(Vector x, Floats optional, Lanes at) {
  return optional.data() == nullptr ? x : x + at.Load(optional);
}

RowLoops::Moments Norm(Floats x, Floats weight, Floats bias, bool center,
                       float epsilon, Floats y, int64_t width) {
  const auto count = static_cast<float>(width);
  const float mean = center ? RowSum(x, width) / count : 0;
  const float squares = Total(width, [=](Lanes at) {
    const Vector deviation = at.Load(x) - Splat(mean);
    return deviation * deviation;
  });
  const RowLoops::Moments moments{mean,
                                  1 / std::sqrt((squares / count) + epsilon)};
  ForEachVector(width, [=](Lanes at) {
    const Vector scaled = Standardize(at.Load(x), moments) * at.Load(weight);
    at.Store(PlusAny(scaled, bias, at), y);
  });
  return moments;
}

// With g = dy * weight and z the standardised x,
// dx = rstd * (g - average(g) - z * average(g * z)).
void NormGrad(Floats dy, Floats x, RowLoops::Moments moments, Floats weight,
              bool center, Floats addend, Floats dx, int64_t width) {
  const auto count = static_cast<float>(width);
  const auto g = [=](Lanes at) { return at.Load(dy) * at.Load(weight); };
  const auto z = [=](Lanes at) { return Standardize(at.Load(x), moments); };
  const float offset = center ? Total(width, g) / count : 0;
  const float slope =
      Total(width, [=](Lanes at) { return g(at) * z(at); }) / count;
  ForEachVector(width, [=](Lanes at) {
    const Vector rest =
        hn::NegMulAdd(z(at), Splat(slope), g(at) - Splat(offset));
    at.Store(PlusAny(rest * Splat(moments.rstd), addend, at), dx);
  });
}

void NormWeightGrad(Floats dy, Floats x, RowLoops::Moments moments,
                    float* total, int64_t width) {
  ForEachVector(width, [=](Lanes at) {
    const Vector z = Standardize(at.Load(x), moments);
    at.Store(hn::MulAdd(at.Load(dy), z, at.Load(total)), total);
  });
}

void Rope(Floats x, float* table, float sign, Floats y, int64_t width) {
  const int64_t half = width / 2;
  ForEachVector(half, [=](Lanes at) {
    const Vector a = at.Load(x);
    const Vector b = at.Load(x + half);
    const Vector cos = at.Load(table);
    const Vector sin = at.Load(table + half) * Splat(sign);
    at.Store(hn::NegMulAdd(b, sin, a * cos), y);
    at.Store(hn::MulAdd(a, sin, b * cos), y + half);
  });
}

RowLoops Loops() {
  return {.sum = Reduce<Plus, RowSum>,
          .max = Reduce<Maximum, RowMax>,
          .dot = Dot,
          .partition = Partition,
          .softmax = Softmax,
          .log_softmax = LogSoftmax,
          .norm = Norm,
          .norm_grad = NormGrad,
          .norm_weight_grad = NormWeightGrad,
          .rope = Rope};
}

}  // namespace
}  // namespace shardwright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwright::cpu {

HWY_EXPORT(Loops);

const RowLoops& RowLoops::Get() {
  static const RowLoops loops = HWY_DYNAMIC_DISPATCH(Loops)();
  return loops;
}

}  // namespace shardwright::cpu
#endif  // HWY_ONCE
