// Kernels that work in place on accumulators and optimizer state.

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "shardwright/base/philox.h"
#include "shardwright/ir/rounding.h"
#include "shardwright/kernels/cuda/floats.h"
#include "shardwright/kernels/update_rules.h"

namespace shardwright::cuda {
namespace {

Bound BindAccumulate(const KernelCall& call) {
  const Floats total(call.outputs[0]);
  const Floats x(call.inputs[1]);
  return BindPacks(*call.stream, call.outputs[0].type.elements(),
                   [=] __device__(int64_t i, int count) {
                     total.Store(i, count,
                                 total.Load(i, count) + x.Load(i, count));
                   });
}

Bound BindAssignIf(const KernelCall& call) {
  const Floats state(call.outputs[0]);
  const Floats x(call.inputs[1]);
  const float* apply = call.inputs[2].As<float>();
  return BindPacks(*call.stream, call.outputs[0].type.elements(),
                   [=] __device__(int64_t i, int count) {
                     if (*apply != 0) state.Store(i, count, x.Load(i, count));
                   });
}

// Sixteen bytes: a pack of bf16, or of draws.
using HalfPairs = Lanes<kPack / 2, uint32_t>;
static_assert(kPack == rounding::kDrawsPerBlock);

// The draws of a pack. They lie in two of Philox's blocks only where a shard's
// length is no multiple of eight, and then for all threads alike.
__device__ HalfPairs DrawPack(const rounding::Draws& draws) {
  const auto block = [&](uint64_t ahead) {
    return Philox(draws.seed, draws.stream, draws.update,
                  (static_cast<uint64_t>(draws.first) / kPack) + ahead);
  };
  const PhiloxBlock low = block(0);
  const auto skew = static_cast<uint32_t>(draws.first) % kPack;
  if (skew == 0) return {{low.word[0], low.word[1], low.word[2], low.word[3]}};
  const PhiloxBlock high = block(1);
  Lanes<kPack, uint32_t> words = {{low.word[0], low.word[1], low.word[2],
                                   low.word[3], high.word[0], high.word[1],
                                   high.word[2], high.word[3]}};
  // A shift for each bit of the skew keeps the words in registers, where an
  // index that varies would put them in local memory.
#pragma unroll
  for (int by = 2; by > 0; --by) {
#pragma unroll
    for (int k = 0; k + by < kPack; ++k) {
      if ((skew & (2 * by)) != 0) words.at[k] = words.at[k + by];
    }
  }
  HalfPairs pairs;
#pragma unroll
  for (int k = 0; k < kPack / 2; ++k) {
    pairs.at[k] = skew % 2 == 0 ? words.at[k]
                                : (words.at[k] >> 16) | (words.at[k + 1] << 16);
  }
  return pairs;
}

// A tensor of the update, whose elements are floats or the bits of bf16. With
// `Whole`, a pack is full and aligned, and moves 16 bytes at a time.
template <typename T>
struct UpdateTensor {
  static constexpr bool kNarrow = !std::is_same_v<T, float>;

  template <bool Whole>
  __device__ Pack Load(int64_t i, int count) const {
    Pack values;
    if constexpr (!Whole) {
#pragma unroll
      for (int k = 0; k < kPack; ++k) {
        const T x = k < count ? data[i + k] : T{0};
        if constexpr (kNarrow) {
          values.at[k] = std::bit_cast<float>(uint32_t{x} << 16);
        } else {
          values.at[k] = x;
        }
      }
    } else if constexpr (kNarrow) {
      const HalfPairs pairs = *reinterpret_cast<const HalfPairs*>(data + i);
#pragma unroll
      for (int k = 0; k < kPack; k += 2) {
        values.at[k] = std::bit_cast<float>(pairs.at[k / 2] << 16);
        values.at[k + 1] = std::bit_cast<float>(pairs.at[k / 2] & 0xffff0000U);
      }
    } else {
      values = *reinterpret_cast<const Pack*>(data + i);
    }
    return values;
  }

  __device__ void Store(int64_t i, int count, bool whole, const Pack& values,
                        [[maybe_unused]] const rounding::Key& key) const {
    if constexpr (kNarrow) {
      HalfPairs pairs = DrawPack(site.From(key, i));
#pragma unroll
      for (int k = 0; k < kPack; k += 2) {
        uint32_t& pair = pairs.at[k / 2];
        pair = (rounding::Dither(values.at[k], pair & 0xffffU) >> 16) |
               (rounding::Dither(values.at[k + 1], pair >> 16) & 0xffff0000U);
      }
      if (whole) {
        *reinterpret_cast<HalfPairs*>(data + i) = pairs;
        return;
      }
#pragma unroll
      for (int k = 0; k < kPack; ++k) {
        if (k < count)
          data[i + k] = static_cast<T>(pairs.at[k / 2] >> (16 * (k % 2)));
      }
    } else if (whole) {
      *reinterpret_cast<Pack*>(data + i) = values;
    } else {
#pragma unroll
      for (int k = 0; k < kPack; ++k) {
        if (k < count) data[i + k] = values.at[k];
      }
    }
  }

  T* data = nullptr;
  rounding::Site site;
};

template <typename T>
UpdateTensor<T> Overwritten(const KernelCall& call, size_t index) {
  return {call.outputs[index].As<T>(),
          rounding::Site::Of(call.attributes, index)};
}

// Launches body(i, count, whole) for each pack. One test of alignment serves
// all the tensors, so that no branch parts their loads.
template <typename Body>
struct UpdatePacks {
  __device__ void operator()() const {
    const int64_t i = GridIndex() * kPack;
    if (i >= elements) return;
    const int count = Remaining(i, elements, kPack);
    body(i, count, aligned && count == kPack);
  }

  Body body;
  int64_t elements;
  bool aligned;
};

// The call's first `tensors` operands go element by element.
template <typename Body>
Bound BindUpdatePacks(const KernelCall& call, size_t tensors, Body body) {
  const int64_t elements = call.outputs[0].type.elements();
  bool aligned = true;
  for (size_t i = 0; i < tensors; ++i) {
    aligned = aligned && reinterpret_cast<uintptr_t>(call.inputs[i].data) %
                                 sizeof(HalfPairs) ==
                             0;
  }
  return BindGrid(*call.stream,
                  {.blocks = CeilDiv(elements, kPack * kMaxBlockThreads)},
                  UpdatePacks<Body>{body, elements, aligned});
}

struct RoundInto {
  __device__ void operator()(int64_t i, int count, bool whole) const {
    state.Store(i, count, whole,
                whole ? x.Load<true>(i, count) : x.Load<false>(i, count), *key);
  }

  UpdateTensor<uint16_t> state;
  UpdateTensor<float> x;
  const rounding::Key* key;
};

Bound BindRoundInto(const KernelCall& call) {
  return BindUpdatePacks(call, 2,
                         RoundInto{Overwritten<uint16_t>(call, 0),
                                   {call.inputs[1].As<float>()},
                                   call.inputs[2].As<rounding::Key>()});
}

// A pack of each of an optimizer's slots. A rule leaves alone those it lacks.
struct SlotPacks {
  Pack first;
  Pack second;
};

// Moves each weight against rule(gradient, slots), which updates the slots.
template <typename Rule, typename Weight, typename Slot>
struct Descent {
  struct Operands {
    Pack weight;
    Pack gradient;
    SlotPacks slots;
  };

  template <bool Whole>
  __device__ Operands Load(int64_t i, int count) const {
    Operands x = {weights.template Load<Whole>(i, count),
                  gradients.template Load<Whole>(i, count)};
    if constexpr (Rule::kSlots > 0)
      x.slots.first = first_slot.template Load<Whole>(i, count);
    if constexpr (Rule::kSlots > 1)
      x.slots.second = second_slot.template Load<Whole>(i, count);
    return x;
  }

  __device__ void operator()(int64_t i, int count, bool whole) const {
    if (*apply == 0) return;
    rounding::Key key;
    if constexpr (UpdateTensor<Weight>::kNarrow || UpdateTensor<Slot>::kNarrow)
      key = *rounding_key;
    Operands x = whole ? Load<true>(i, count) : Load<false>(i, count);
    const Pack g = (x.gradient * *scale) + (x.weight * penalty);
    const float step = *rate;
    const Pack next =
        (x.weight * (1 - (step * shrink))) - (rule(g, x.slots) * step);
    if constexpr (Rule::kSlots > 0)
      first_slot.Store(i, count, whole, x.slots.first, key);
    if constexpr (Rule::kSlots > 1)
      second_slot.Store(i, count, whole, x.slots.second, key);
    weights.Store(i, count, whole, next, key);
    if constexpr (!UpdateTensor<Weight>::kNarrow) {
      // The copy is only stored, so a branch on its type holds up no load.
      if (copy.present()) copy.Store(i, count, next);
    }
  }

  Rule rule;
  UpdateTensor<Weight> weights;
  UpdateTensor<Slot> first_slot;
  UpdateTensor<Slot> second_slot;
  UpdateTensor<float> gradients;
  Floats copy;
  const float* rate;
  const float* scale;
  const float* apply;
  const rounding::Key* rounding_key;
  float penalty;
  float shrink;
};

// The operands are the state, then a gradient, a rate, a scale and whether to
// apply it.
template <typename Weight, typename Slot, typename Rule>
Bound BindDescentIn(const KernelCall& call, const Rule& rule) {
  const size_t first = call.outputs.size();
  const auto decay = static_cast<float>(call.attributes.Float("weight_decay"));
  const bool decoupled = DecouplesDecay(call.op);
  const auto slot = [&](int index) {
    return index < Rule::kSlots ? Overwritten<Slot>(call, 1 + index)
                                : UpdateTensor<Slot>();
  };
  return BindUpdatePacks(
      call, first + 1,
      Descent<Rule, Weight, Slot>{
          .rule = rule,
          .weights = Overwritten<Weight>(call, 0),
          .first_slot = slot(0),
          .second_slot = slot(1),
          .gradients = {call.inputs[first].As<float>()},
          .copy = call.attributes.Bool("narrow_copy")
                      ? Floats(call.outputs.back())
                      : Floats(),
          .rate = call.inputs[first + 1].As<float>(),
          .scale = call.inputs[first + 2].As<float>(),
          .apply = call.inputs[first + 3].As<float>(),
          .rounding_key = rounding::Rounds(call.attributes)
                              ? call.inputs.back().As<rounding::Key>()
                              : nullptr,
          .penalty = decoupled ? 0 : decay,
          .shrink = decoupled ? decay : 0});
}

template <typename Rule>
Bound BindDescent(const KernelCall& call, const Rule& rule) {
  const bool narrow_weight = IsNarrow(call.outputs[0].type.dtype);
  if constexpr (Rule::kSlots > 0) {
    if (IsNarrow(call.outputs[1].type.dtype)) {
      return narrow_weight ? BindDescentIn<uint16_t, uint16_t>(call, rule)
                           : BindDescentIn<float, uint16_t>(call, rule);
    }
  }
  return narrow_weight ? BindDescentIn<uint16_t, float>(call, rule)
                       : BindDescentIn<float, float>(call, rule);
}

// An exponential moving average. Subtracting a beta near 1 from 1 in fp32 would
// lose most of its digits, so that is done in double or through expm1.
struct Average {
  explicit Average(double beta)
      : keep(static_cast<float>(beta)),
        take(static_cast<float>(1 - beta)),
        log_beta(static_cast<float>(std::log(beta))) {}

  __device__ Pack Next(const Pack& average, const Pack& x) const {
    return (average * keep) + (x * take);
  }
  // 1 - beta^updates.
  __device__ float Correction(float updates) const {
    return -expm1f(updates * log_beta);
  }

  float keep;
  float take;
  float log_beta;
};

struct Sgd {
  static constexpr int kSlots = 0;

  __device__ Pack operator()(const Pack& g, SlotPacks& /*slots*/) const {
    return g;
  }
};

struct SgdMomentum {
  static constexpr int kSlots = 1;

  __device__ Pack operator()(const Pack& g, SlotPacks& slots) const {
    Pack& velocity = slots.first;
    velocity = (velocity * momentum) + g;
    return velocity;
  }

  float momentum;
};

struct Adagrad {
  static constexpr int kSlots = 1;

  __device__ Pack operator()(const Pack& g, SlotPacks& slots) const {
    Pack& sum = slots.first;
    sum = sum + (g * g);
    return Map(
        [&](float x, float square) { return x / (sqrtf(square) + epsilon); }, g,
        sum);
  }

  float epsilon;
};

struct Lion {
  static constexpr int kSlots = 1;

  __device__ Pack operator()(const Pack& g, SlotPacks& slots) const {
    Pack& m = slots.first;
    const Pack blend = first.Next(m, g);
    m = second.Next(m, g);
    return Map([](float x) { return x == 0 ? 0 : copysignf(1, x); }, blend);
  }

  Average first;
  Average second;
};

struct Adam {
  static constexpr int kSlots = 2;

  __device__ Pack operator()(const Pack& g, SlotPacks& slots) const {
    Pack& m = slots.first;
    Pack& v = slots.second;
    m = first.Next(m, g);
    v = second.Next(v, g * g);
    const float count = *updates;
    const float unbias = 1 / sqrtf(second.Correction(count));
    return Map(
               [&](float mean, float square) {
                 return mean / ((sqrtf(square) * unbias) + epsilon);
               },
               m, v) *
           (1 / first.Correction(count));
  }

  Average first;
  Average second;
  float epsilon;
  const float* updates;
};

float Number(const KernelCall& call, const char* name) {
  return static_cast<float>(call.attributes.Float(name));
}

Bound BindSgd(const KernelCall& call) { return BindDescent(call, Sgd()); }

Bound BindSgdMomentum(const KernelCall& call) {
  return BindDescent(call, SgdMomentum{Number(call, "momentum")});
}

Bound BindAdagrad(const KernelCall& call) {
  return BindDescent(call, Adagrad{Number(call, "epsilon")});
}

Bound BindLion(const KernelCall& call) {
  return BindDescent(call, Lion{Average(call.attributes.Float("beta1")),
                                Average(call.attributes.Float("beta2"))});
}

Bound BindAdam(const KernelCall& call) {
  return BindDescent(
      call,
      Adam{Average(call.attributes.Float("beta1")),
           Average(call.attributes.Float("beta2")), Number(call, "epsilon"),
           call.inputs[call.outputs.size() + 4].As<float>()});
}

}  // namespace

Bound BindSum(Stream& stream, DType dtype, void* to,
              std::span<const void* const> from, int64_t count) {
  const int terms = static_cast<int>(from.size());
  if (!IsFloat(dtype) || terms < 1 || terms > kMaxSummands) {
    return Internal("cannot sum ", terms, " tensors of ", Name(dtype));
  }
  std::array<Floats, kMaxSummands> parts;
  for (int term = 0; term < terms; ++term) {
    parts[term] = Floats(const_cast<void*>(from[term]), dtype);
  }
  const Floats result(to, dtype);
  return BindPacks(stream, count, [=] __device__(int64_t i, int n) {
    Pack sum = parts[0].Load(i, n);
    for (int term = 1; term < terms; ++term) sum = sum + parts[term].Load(i, n);
    result.Store(i, n, sum);
  });
}

void AddUpdateKernels(Binders& binders) {
  binders["accumulate"] = BindAccumulate;
  binders["adagrad"] = BindAdagrad;
  binders["adam"] = BindAdam;
  binders["adamw"] = BindAdam;
  binders["assign_if"] = BindAssignIf;
  binders["lion"] = BindLion;
  binders["round_into"] = BindRoundInto;
  binders["sgd"] = BindSgd;
  binders["sgd_momentum"] = BindSgdMomentum;
}

}  // namespace shardwright::cuda
