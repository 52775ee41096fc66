// Kernels that work in place on accumulators and optimizer state.

#include <array>
#include <cmath>
#include <cstdint>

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

// Moves each weight against direction(i, count, gradient), which updates the
// optimizer's other state. The operands are that state, then a gradient, a
// rate, a scale and whether to apply it.
template <typename Direction>
Bound BindDescent(const KernelCall& call, Direction direction) {
  const size_t first = call.outputs.size();
  const Floats weights(call.outputs[0]);
  const Floats copy = call.attributes.Bool("narrow_copy")
                          ? Floats(call.outputs.back())
                          : Floats();
  const Floats gradients(call.inputs[first]);
  const float* rate = call.inputs[first + 1].As<float>();
  const float* scale = call.inputs[first + 2].As<float>();
  const float* apply = call.inputs[first + 3].As<float>();
  const auto decay = static_cast<float>(call.attributes.Float("weight_decay"));
  const bool decoupled = DecouplesDecay(call.op);
  const float penalty = decoupled ? 0 : decay;
  const float shrink = decoupled ? decay : 0;
  return BindPacks(*call.stream, call.outputs[0].type.elements(),
                   [=] __device__(int64_t i, int count) {
                     if (*apply == 0) return;
                     const Pack w = weights.Load(i, count);
                     const Pack g =
                         (gradients.Load(i, count) * *scale) + (w * penalty);
                     const Pack next = (w * (1 - (*rate * shrink))) -
                                       (direction(i, count, g) * *rate);
                     weights.Store(i, count, next);
                     if (copy.present()) copy.Store(i, count, next);
                   });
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
  __device__ Pack operator()(int64_t /*i*/, int /*count*/,
                             const Pack& g) const {
    return g;
  }
};

struct SgdMomentum {
  __device__ Pack operator()(int64_t i, int count, const Pack& g) const {
    const Pack velocity = (velocities.Load(i, count) * momentum) + g;
    velocities.Store(i, count, velocity);
    return velocity;
  }

  Floats velocities;
  float momentum;
};

struct Adagrad {
  __device__ Pack operator()(int64_t i, int count, const Pack& g) const {
    const Pack sum = squares.Load(i, count) + (g * g);
    squares.Store(i, count, sum);
    return Map(
        [&](float x, float square) { return x / (sqrtf(square) + epsilon); }, g,
        sum);
  }

  Floats squares;
  float epsilon;
};

struct Lion {
  __device__ Pack operator()(int64_t i, int count, const Pack& g) const {
    const Pack m = means.Load(i, count);
    means.Store(i, count, second.Next(m, g));
    return Map([](float x) { return x == 0 ? 0 : copysignf(1, x); },
               first.Next(m, g));
  }

  Floats means;
  Average first;
  Average second;
};

struct Adam {
  __device__ Pack operator()(int64_t i, int count, const Pack& g) const {
    const Pack m = first.Next(means.Load(i, count), g);
    const Pack v = second.Next(squares.Load(i, count), g * g);
    means.Store(i, count, m);
    squares.Store(i, count, v);
    const float unbias = 1 / sqrtf(second.Correction(*updates));
    return Map(
               [&](float mean, float square) {
                 return mean / ((sqrtf(square) * unbias) + epsilon);
               },
               m, v) *
           (1 / first.Correction(*updates));
  }

  Floats means;
  Floats squares;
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
  return BindDescent(
      call, SgdMomentum{Floats(call.outputs[1]), Number(call, "momentum")});
}

Bound BindAdagrad(const KernelCall& call) {
  return BindDescent(call,
                     Adagrad{Floats(call.outputs[1]), Number(call, "epsilon")});
}

Bound BindLion(const KernelCall& call) {
  return BindDescent(call, Lion{Floats(call.outputs[1]),
                                Average(call.attributes.Float("beta1")),
                                Average(call.attributes.Float("beta2"))});
}

Bound BindAdam(const KernelCall& call) {
  return BindDescent(
      call, Adam{Floats(call.outputs[1]), Floats(call.outputs[2]),
                 Average(call.attributes.Float("beta1")),
                 Average(call.attributes.Float("beta2")),
                 Number(call, "epsilon"), call.inputs.back().As<float>()});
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
  binders["sgd"] = BindSgd;
  binders["sgd_momentum"] = BindSgdMomentum;
}

}  // namespace shardwright::cuda
