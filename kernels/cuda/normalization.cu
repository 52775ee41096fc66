// Kernels that normalise rows, one block to a row. A row is read once for each
// statistic and once more for the result; only the first read misses the cache.

#include <cmath>
#include <cstdint>

#include "shardwright/kernels/cuda/block.h"

namespace shardwright::cuda {
namespace {

Bound BindSoftmax(const KernelCall& call) {
  const Floats x(call.inputs[0]);
  const Floats y(call.outputs[0]);
  const bool logarithm = call.op == "log_softmax";
  return BindRows(*call.stream, call.inputs[0].type, [=] __device__(Row row) {
    const Exponentials e = SumExponentials(x, row);
    const float factor = logarithm ? logf(e.sum) : 1 / e.sum;
    row.ForEachQuad([&](int64_t i, int64_t /*column*/, int count) {
      const Quad shifted = x.Load(i, count) - e.max;
      y.Store(i, count, logarithm ? shifted - factor : Exp(shifted) * factor);
    });
  });
}

Bound BindNorm(const KernelCall& call) {
  const Floats x(call.inputs[0]);
  const Floats weight(call.inputs[1]);
  const Floats y(call.outputs[0]);
  auto* statistics = call.outputs[1].As<float>();
  const auto epsilon = static_cast<float>(call.attributes.Float("epsilon"));
  const bool center = call.attributes.Bool("center");
  return BindRows(*call.stream, call.inputs[0].type, [=] __device__(Row row) {
    float mean = 0;
    if (center) {
      mean = row.Mean([&](int64_t i, int64_t /*column*/, int count) {
        return x.Load(i, count);
      });
    }
    const float variance =
        row.Mean([&](int64_t i, int64_t /*column*/, int count) {
          const Quad deviation = x.Load(i, count, mean) - mean;
          return deviation * deviation;
        });
    const float rstd = 1 / sqrtf(variance + epsilon);
    row.ForEachQuad([&](int64_t i, int64_t column, int count) {
      y.Store(i, count,
              (x.Load(i, count) - mean) * rstd * weight.Load(column, count));
    });
    if (ThreadIndex() != 0) return;
    statistics[2 * row.index] = mean;
    statistics[(2 * row.index) + 1] = rstd;
  });
}

// With g = dy * weight and n = (x - mean) * rstd,
// dx = rstd * (g - n * average(g * n) - average(g)), the last only if centred.
Bound BindNormGrad(const KernelCall& call) {
  const Floats dy(call.inputs[0]);
  const Floats x(call.inputs[1]);
  const float* statistics = call.inputs[2].As<float>();
  const Floats weight(call.inputs[3]);
  const Floats dx(call.outputs[0]);
  const bool center = call.attributes.Bool("center");
  return BindRows(*call.stream, call.inputs[0].type, [=] __device__(Row row) {
    const float mean = statistics[2 * row.index];
    const float rstd = statistics[(2 * row.index) + 1];
    const auto g = [&](int64_t i, int64_t column, int count) {
      return dy.Load(i, count) * weight.Load(column, count);
    };
    const auto n = [&](int64_t i, int count) {
      return (x.Load(i, count, mean) - mean) * rstd;
    };
    const float along = row.Mean([&](int64_t i, int64_t column, int count) {
      return g(i, column, count) * n(i, count);
    });
    const float offset = center ? row.Mean(g) : 0;
    row.ForEachQuad([&](int64_t i, int64_t column, int count) {
      dx.Store(i, count,
               (g(i, column, count) - (n(i, count) * along) - offset) * rstd);
    });
  });
}

}  // namespace

void AddNormalizationKernels(Binders& binders) {
  binders["softmax"] = BindSoftmax;
  binders["log_softmax"] = BindSoftmax;
  binders["norm"] = BindNorm;
  binders["norm_grad"] = BindNormGrad;
}

}  // namespace shardwright::cuda
