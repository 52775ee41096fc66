#include "shardwright/kernels/cpu/simd/update_loops.h"

#include <algorithm>
#include <array>
#include <cstddef>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/update_loops.cc"
#include "hwy/cache_control.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardwright::cpu::HWY_NAMESPACE {
namespace {

using rounding::kDrawsPerBlock;
using Run = UpdateLoops::Run;
using State = UpdateLoops::State;

// The elements whose draws are made at once. A batch is short, so that the
// next one's loads can be in flight meanwhile.
constexpr int64_t kBatch = 256;
using BatchDraws = std::array<uint16_t, kBatch>;

// base/philox.h on a block in each 64-bit lane. A word lies in the low half of
// its lane, where the widening multiply reads it, and the high half is ignored.
// The compiler's own vectors spend most of their time on shuffles.
HWY_NOINLINE void DrawBatch(const rounding::Draws& draws, int64_t first_block,
                            BatchDraws& to) {
  constexpr hn::Repartition<uint64_t, Tag> kPairs;
  using Pairs = hn::Vec<decltype(kPairs)>;
  constexpr int64_t kBlocks = kLanes / 2;
  // A round waits for the one before, so several vectors take turns.
  constexpr int64_t kWays = kLanes == 16 ? 4 : 2;
  struct Blocks {
    Pairs x0, x1, x2, x3;
  };
  const auto multiply = [&](Pairs x, uint32_t factor) {
    return hn::MulEven(hn::BitCast(kWords, x), hn::Set(kWords, factor));
  };
  const auto join = [&](Pairs low, Pairs high) {
    return hn::BitCast(kPairs,
                       hn::OddEven(hn::BitCast(kWords, hn::ShiftLeft<32>(high)),
                                   hn::BitCast(kWords, low)));
  };
  const auto splat = [&](uint32_t word) {
    return hn::BitCast(kPairs, hn::Set(kWords, word));
  };
  auto* out = reinterpret_cast<uint64_t*>(to.data());
  for (int64_t block = 0; block < kBatch / kDrawsPerBlock;
       block += kWays * kBlocks) {
    std::array<Blocks, kWays> ways;
    for (int64_t way = 0; way < kWays; ++way) {
      const Pairs index =
          hn::Iota(kPairs, first_block + block + (way * kBlocks));
      ways[way] = {index, hn::ShiftRight<32>(index), splat(draws.stream),
                   splat(draws.update)};
    }
    Pairs key0 = splat(static_cast<uint32_t>(draws.seed));
    Pairs key1 = splat(static_cast<uint32_t>(draws.seed >> 32));
    for (int round = 0; round < 10; ++round) {
      for (Blocks& x : ways) {
        const Pairs a = multiply(x.x0, 0xD2511F53U);
        const Pairs b = multiply(x.x2, 0xCD9E8D57U);
        x = {hn::Xor3(hn::ShiftRight<32>(b), x.x1, key0), b,
             hn::Xor3(hn::ShiftRight<32>(a), x.x3, key1), a};
      }
      key0 = key0 + splat(0x9E3779B9U);
      key1 = key1 + splat(0xBB67AE85U);
    }
    for (const Blocks& x : ways) {
      hn::StoreInterleaved2(join(x.x0, x.x1), join(x.x2, x.x3), kPairs, out);
      out += 2 * kBlocks;
    }
  }
}

// Calls body(start, size) on batches of a run whose draws begin at `first`. The
// first batch may be short, so that the others begin where a block does.
template <typename Body>
HWY_INLINE void ForEachBatch(int64_t first, int64_t count, Body body) {
  for (int64_t start = 0; start < count;) {
    const int64_t size =
        std::min(kBatch - ((first + start) % kDrawsPerBlock), count - start);
    body(start, size);
    start += size;
  }
}

// Asks for the batch after the one at `at`. A prefetch past the end is
// harmless.
HWY_INLINE void PrefetchNext(Floats at) {
  constexpr int64_t kLine = 64;
  const int64_t bytes = kBatch * SizeOf(at.dtype());
  const auto* next = static_cast<const std::byte*>(at.data()) + bytes;
  for (int64_t line = 0; line < bytes; line += kLine)
    hwy::Prefetch(next + line);
}

// One batch of a tensor that is overwritten.
template <DType Type>
class Batch {
 public:
  HWY_INLINE void Open(const State& state, int64_t start) {
    data_ = (Floats(state.values.data(), Type) + start).data();
    PrefetchNext(values());
    if constexpr (Type == DType::kBF16) {
      const int64_t first = state.draws.first + start;
      DrawBatch(state.draws, first / kDrawsPerBlock, draws_);
      skew_ = first % kDrawsPerBlock;
    }
  }

  HWY_INLINE Vector Load(Lanes at) const { return at.Load(values()); }

  // In bf16 it is rounding::Dither.
  HWY_INLINE void Store(Lanes at, Vector value) const {
    if constexpr (Type == DType::kF32) {
      at.Store(value, values());
    } else {
      const bool whole = at.count == kLanes;
      const uint16_t* from = draws_.data() + skew_ + at.start;
      const auto draws =
          hn::PromoteTo(kWords, whole ? hn::LoadU(kHalves, from)
                                      : hn::LoadN(kHalves, from, at.count));
      const auto dithered = hn::IfThenElse(
          hn::RebindMask(kWords, hn::IsNaN(value)),
          hn::Set(kWords, 0x7fc00000U), hn::BitCast(kWords, value) + draws);
      const auto halves = hn::TruncateTo(kHalves, hn::ShiftRight<16>(dithered));
      uint16_t* to = values().halves() + at.start;
      if (whole) {
        hn::StoreU(halves, kHalves, to);
      } else {
        hn::StoreN(halves, kHalves, to, at.count);
      }
    }
  }

 private:
  // The type is a constant, so no access branches on it.
  HWY_INLINE Floats values() const { return {data_, Type}; }

  void* data_ = nullptr;
  int64_t skew_ = 0;
  alignas(64) BatchDraws draws_;
};

template <DType Weight, DType Slot, int Slots, typename Direction>
HWY_INLINE void DescendIn(const Run& run, Direction direction) {
  const UpdateLoops::Step step = run.step;
  Batch<Weight> w;
  std::array<Batch<Slot>, 2> slots;
  const auto batch = [&](int64_t start, int64_t size) {
    const Floats g = run.gradient + start;
    const Floats copy =
        run.copy.data() == nullptr ? Floats() : run.copy + start;
    PrefetchNext(g);
    w.Open(run.weight, start);
    for (int i = 0; i < Slots; ++i) slots[i].Open(run.slots[i], start);
    ForEachVector(size, [&](Lanes at) {
      const Vector weight = w.Load(at);
      const Vector gradient = hn::MulAdd(
          weight, Splat(step.penalty), at.Load(g) * Splat(step.gradient_scale));
      std::array<Vector, Slots> state;
      for (int i = 0; i < Slots; ++i) state[i] = slots[i].Load(at);
      const Vector next =
          hn::NegMulAdd(Splat(step.rate), direction(gradient, state),
                        weight * Splat(step.weight_kept));
      for (int i = 0; i < Slots; ++i) slots[i].Store(at, state[i]);
      w.Store(at, next);
      if (Weight == DType::kF32 && copy.data() != nullptr) at.Store(next, copy);
    });
  };
  ForEachBatch(run.weight.draws.first, run.count, batch);
}

// Moves each weight against direction(gradient, slots), which updates the
// slots.
template <int Slots, typename Direction>
HWY_INLINE void Descend(const Run& run, Direction direction) {
  using enum DType;
  const bool narrow_weight = run.weight.values.narrow();
  if constexpr (Slots > 0) {
    if (run.slots[0].values.narrow()) {
      return narrow_weight ? DescendIn<kBF16, kBF16, Slots>(run, direction)
                           : DescendIn<kF32, kBF16, Slots>(run, direction);
    }
  }
  return narrow_weight ? DescendIn<kBF16, kF32, Slots>(run, direction)
                       : DescendIn<kF32, kF32, Slots>(run, direction);
}

void Sgd(const Run& run) {
  Descend<0>(run, [](Vector gradient, auto& /*slots*/) { return gradient; });
}

void SgdMomentum(const Run& run, float momentum) {
  Descend<1>(run, [=](Vector gradient, auto& slots) {
    auto& [velocity] = slots;
    velocity = hn::MulAdd(velocity, Splat(momentum), gradient);
    return velocity;
  });
}

void Adagrad(const Run& run, float epsilon) {
  Descend<1>(run, [=](Vector gradient, auto& slots) {
    auto& [sum] = slots;
    sum = hn::MulAdd(gradient, gradient, sum);
    return gradient / (hn::Sqrt(sum) + Splat(epsilon));
  });
}

void Lion(const Run& run, float sign_gain, float m_gain) {
  Descend<1>(run, [=](Vector gradient, auto& slots) {
    auto& [mean] = slots;
    const Vector blend = hn::MulAdd(gradient - mean, Splat(sign_gain), mean);
    mean = hn::MulAdd(gradient - mean, Splat(m_gain), mean);
    return hn::IfThenElseZero(hn::Gt(blend, Splat(0)), Splat(1)) -
           hn::IfThenElseZero(hn::Lt(blend, Splat(0)), Splat(1));
  });
}

void Adam(const Run& run, UpdateLoops::AdamFactors factors) {
  Descend<2>(run, [=](Vector gradient, auto& slots) {
    auto& [mean, square] = slots;
    mean = hn::MulAdd(gradient - mean, Splat(factors.m_gain), mean);
    square = hn::MulAdd(Splat(factors.v_gain) * gradient, gradient,
                        square * Splat(factors.beta2));
    return mean / hn::MulAdd(hn::Sqrt(square), Splat(factors.v_correction),
                             Splat(factors.epsilon));
  });
}

void RoundInto(const State& state, float* x, int64_t count) {
  Batch<DType::kBF16> to;
  ForEachBatch(state.draws.first, count, [&](int64_t start, int64_t size) {
    PrefetchNext(x + start);
    to.Open(state, start);
    ForEachVector(size, [&](Lanes at) { to.Store(at, at.Load(x + start)); });
  });
}

UpdateLoops Loops() {
  return {.sgd = Sgd,
          .sgd_momentum = SgdMomentum,
          .adagrad = Adagrad,
          .lion = Lion,
          .adam = Adam,
          .round_into = RoundInto};
}

}  // namespace
}  // namespace shardwright::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwright::cpu {

HWY_EXPORT(Loops);

const UpdateLoops& UpdateLoops::Get() {
  static const UpdateLoops loops = HWY_DYNAMIC_DISPATCH(Loops)();
  return loops;
}

}  // namespace shardwright::cpu
#endif  // HWY_ONCE
