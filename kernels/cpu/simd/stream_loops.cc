#include "shardwright/kernels/cpu/simd/stream_loops.h"

#include <array>
#include <cstddef>
#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/stream_loops.cc"
#include "hwy/cache_control.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardwright::cpu::HWY_NAMESPACE {
namespace {

// The rows of b are cut into this many runs, which are read side by side. The
// processor fetches a few long runs almost twice as fast as neighbouring rows.
constexpr int kRuns = 4;
constexpr int64_t kPrefetchBytes = 512;

// Every `step`-th row. With a type that the compiler knows, a load has no
// branch.
template <DType Type>
HWY_INLINE Rows Spread(Rows rows, int64_t step) {
  return {{rows.first.data(), Type}, rows.stride * step};
}

// Also prefetches what lies `ahead` bytes on. That may be past the matrix, so
// it is never made a pointer into it.
HWY_INLINE Vector LoadAndPrefetch(Floats row, Lanes at, int64_t ahead) {
  const uintptr_t address =
      reinterpret_cast<uintptr_t>((row + at.start).data()) + ahead;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  hwy::Prefetch(reinterpret_cast<const std::byte*>(address));
  return at.Load(row);
}

// For M rows of a, and N rows of b that are `step` apart.
template <DType Type, int M, int N>
HWY_INLINE void AddDotTile(Rows a, Rows all_b, Rows c, int64_t k,
                           int64_t step) {
  const Rows b = Spread<Type>(all_b, step);
  std::array<std::array<Vector, N>, M> sums;
  for (auto& row : sums) row.fill(Splat(0));
  ForEachVector(k, [&](Lanes at) {
    std::array<Vector, M> left;
    for (int i = 0; i < M; ++i) left[i] = at.Load(a[i]);
    for (int j = 0; j < N; ++j) {
      const Vector right = LoadAndPrefetch(b[j], at, kPrefetchBytes);
      for (int i = 0; i < M; ++i)
        sums[i][j] = hn::MulAdd(left[i], right, sums[i][j]);
    }
  });
  for (int i = 0; i < M; ++i) {
    for (int j = 0; j < N; ++j)
      c[i].f32()[j * step] += hn::ReduceSum(kTag, sums[i][j]);
  }
}

template <DType Type, int N>
void AddDotColumns(Rows a, Rows b, Rows c, StreamLoops::Sizes sizes,
                   int64_t step) {
  int64_t i = 0;
  for (; i + 2 <= sizes.m; i += 2)
    AddDotTile<Type, 2, N>(a.From(i), b, c.From(i), sizes.k, step);
  if (i < sizes.m)
    AddDotTile<Type, 1, N>(a.From(i), b, c.From(i), sizes.k, step);
}

template <DType Type>
void AddDotsOf(Rows a, Rows b, Rows c, StreamLoops::Sizes sizes) {
  const int64_t run = sizes.n / kRuns;
  for (int64_t j = 0; j < run; ++j)
    AddDotColumns<Type, kRuns>(a, b.From(j), c.From(0, j), sizes, run);
  for (int64_t j = run * kRuns; j < sizes.n; ++j)
    AddDotColumns<Type, 1>(a, b.From(j), c.From(0, j), sizes, 1);
}

// For K terms that are `step` apart.
template <DType Type, int K>
void AddMultipleTerms(Rows a, Rows all_b, Rows c, StreamLoops::Sizes sizes,
                      int64_t step) {
  const Rows b = Spread<Type>(all_b, step);
  const int64_t two_rows = 2 * all_b.stride * SizeOf(Type);
  for (int64_t i = 0; i < sizes.m; ++i) {
    std::array<Vector, K> factors;
    for (int l = 0; l < K; ++l) factors[l] = Splat(a[i].Get(l * step));
    float* sums = c[i].f32();
    ForEachVector(sizes.n, [&](Lanes at) {
      Vector sum = at.Load(sums);
      for (int l = 0; l < K; ++l)
        sum = hn::MulAdd(factors[l], LoadAndPrefetch(b[l], at, two_rows), sum);
      at.Store(sum, sums);
    });
  }
}

template <DType Type>
void AddMultiplesOf(Rows a, Rows b, Rows c, StreamLoops::Sizes sizes) {
  const int64_t run = sizes.k / kRuns;
  for (int64_t l = 0; l < run; ++l)
    AddMultipleTerms<Type, kRuns>(a.From(0, l), b.From(l), c, sizes, run);
  for (int64_t l = run * kRuns; l < sizes.k; ++l)
    AddMultipleTerms<Type, 1>(a.From(0, l), b.From(l), c, sizes, 1);
}

template <auto ForF32, auto ForBF16, auto ForF16>
void ByTypeOfB(Rows a, Rows b, Rows c, StreamLoops::Sizes sizes) {
  if (!b.first.narrow()) {
    ForF32(a, b, c, sizes);
  } else {
    (b.first.dtype() == DType::kBF16 ? ForBF16 : ForF16)(a, b, c, sizes);
  }
}

StreamLoops Loops() {
  using enum DType;
  return {
      .add_dots = ByTypeOfB<AddDotsOf<kF32>, AddDotsOf<kBF16>, AddDotsOf<kF16>>,
      .add_multiples = ByTypeOfB<AddMultiplesOf<kF32>, AddMultiplesOf<kBF16>,
                                 AddMultiplesOf<kF16>>};
}

}  // namespace
}  // namespace shardwright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwright::cpu {

HWY_EXPORT(Loops);

const StreamLoops& StreamLoops::Get() {
  static const StreamLoops loops = HWY_DYNAMIC_DISPATCH(Loops)();
  return loops;
}

}  // namespace shardwright::cpu
#endif  // HWY_ONCE
