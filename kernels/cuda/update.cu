// Kernels that work in place on accumulators and optimizer state.

#include <array>
#include <cmath>
#include <cstdint>

#include "shardwright/kernels/cuda/floats.h"

namespace shardwright::cuda {
namespace {

Bound BindAccumulate(const KernelCall& call) {
  const Floats total(call.outputs[0]);
  const Floats x(call.inputs[1]);
  return BindQuads(*call.stream, call.outputs[0].type.elements(),
                   [=] __device__(int64_t i, int count) {
                     total.Store(i, count,
                                 total.Load(i, count) + x.Load(i, count));
                   });
}

// The operands that follow an optimizer's state.
struct Step {
  Step(const KernelCall& call, int first)
      : gradient(call.inputs[first]),
        rate(call.inputs[first + 1].As<float>()),
        scale(call.inputs[first + 2].As<float>()),
        apply(call.inputs[first + 3].As<float>()),
        decay(static_cast<float>(call.attributes.Float("weight_decay"))) {}

  Floats gradient;
  const float* rate;
  const float* scale;
  const float* apply;
  float decay;
};

Bound BindSgd(const KernelCall& call) {
  const Floats weights(call.outputs[0]);
  const Step step(call, 1);
  return BindQuads(*call.stream, call.outputs[0].type.elements(),
                   [=] __device__(int64_t i, int count) {
                     if (*step.apply == 0) return;
                     const Quad w = weights.Load(i, count);
                     const Quad g = step.gradient.Load(i, count) * *step.scale;
                     weights.Store(i, count,
                                   w - ((g + (w * step.decay)) * *step.rate));
                   });
}

// An exponential moving average. Subtracting a beta near 1 from 1 in fp32 would
// lose most of its digits, so that is done in double or through expm1.
struct Average {
  explicit Average(double beta)
      : keep(static_cast<float>(beta)),
        take(static_cast<float>(1 - beta)),
        log_beta(static_cast<float>(std::log(beta))) {}

  __device__ Quad Next(const Quad& average, const Quad& x) const {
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

Bound BindAdamW(const KernelCall& call) {
  const Floats weights(call.outputs[0]);
  const Floats means(call.outputs[1]);
  const Floats squares(call.outputs[2]);
  const Step step(call, 3);
  const float* updates = call.inputs[7].As<float>();
  const Average first(call.attributes.Float("beta1"));
  const Average second(call.attributes.Float("beta2"));
  const auto epsilon = static_cast<float>(call.attributes.Float("epsilon"));
  return BindQuads(*call.stream, call.outputs[0].type.elements(),
                   [=] __device__(int64_t i, int count) {
                     if (*step.apply == 0) return;
                     const Quad w = weights.Load(i, count);
                     const Quad g = step.gradient.Load(i, count) * *step.scale;
                     const Quad m = first.Next(means.Load(i, count), g);
                     const Quad v = second.Next(squares.Load(i, count), g * g);
                     const float shrink = 1 - (*step.rate * step.decay);
                     const float size = *step.rate / first.Correction(*updates);
                     const float unbias =
                         1 / sqrtf(second.Correction(*updates));
                     const Quad direction = Map(
                         [&](float mean, float square) {
                           return mean / ((sqrtf(square) * unbias) + epsilon);
                         },
                         m, v);
                     weights.Store(i, count, (w * shrink) - (direction * size));
                     means.Store(i, count, m);
                     squares.Store(i, count, v);
                   });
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
  return BindQuads(stream, count, [=] __device__(int64_t i, int n) {
    Quad sum = parts[0].Load(i, n);
    for (int term = 1; term < terms; ++term) sum = sum + parts[term].Load(i, n);
    result.Store(i, n, sum);
  });
}

void AddUpdateKernels(Binders& binders) {
  binders["accumulate"] = BindAccumulate;
  binders["sgd"] = BindSgd;
  binders["adamw"] = BindAdamW;
}

}  // namespace shardwright::cuda
