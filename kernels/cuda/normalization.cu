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
    row.ForEachPack([&](int64_t i, int64_t /*column*/, int count) {
      const Pack shifted = x.Load(i, count) - e.max;
      y.Store(i, count, logarithm ? shifted - factor : Exp(shifted) * factor);
    });
  });
}

// Also add_norm, which has one more operand and one more result in front. Each
// thread reads back only the sums that it has written itself.
Bound BindNorm(const KernelCall& call) {
  const bool adds = call.op == "add_norm";
  const int first = adds ? 1 : 0;
  const Floats a(call.inputs[0]);
  const Floats b(call.inputs[first]);
  const Floats x(adds ? call.outputs[0] : call.inputs[0]);
  const Floats weight(call.inputs[first + 1]);
  const Floats bias =
      call.attributes.Bool("bias") ? Floats(call.inputs.back()) : Floats();
  const Floats y(call.outputs[first]);
  auto* statistics = call.outputs.back().As<float>();
  const auto epsilon = static_cast<float>(call.attributes.Float("epsilon"));
  const bool center = call.attributes.Bool("center");
  return BindRows(*call.stream, call.inputs[0].type, [=] __device__(Row row) {
    if (adds) {
      row.ForEachPack([&](int64_t i, int64_t /*column*/, int count) {
        x.Store(i, count, a.Load(i, count) + b.Load(i, count));
      });
    }
    float mean = 0;
    if (center) {
      mean = row.Mean([&](int64_t i, int64_t /*column*/, int count) {
        return x.Load(i, count);
      });
    }
    const float variance =
        row.Mean([&](int64_t i, int64_t /*column*/, int count) {
          const Pack deviation = x.Load(i, count, mean) - mean;
          return deviation * deviation;
        });
    const float rstd = 1 / sqrtf(variance + epsilon);
    row.ForEachPack([&](int64_t i, int64_t column, int count) {
      Pack result =
          (x.Load(i, count) - mean) * rstd * weight.Load(column, count);
      if (bias.present()) result = result + bias.Load(column, count);
      y.Store(i, count, result);
    });
    if (ThreadIndex() != 0) return;
    statistics[2 * row.index] = mean;
    statistics[(2 * row.index) + 1] = rstd;
  });
}

// With g = dy * weight and n = (x - mean) * rstd,
// dx = rstd * (g - n * average(g * n) - average(g)), the last only if centred.
// norm_grad_plus has an addend in front.
Bound BindNormGrad(const KernelCall& call) {
  const Floats addend =
      call.op == "norm_grad_plus" ? Floats(call.inputs[0]) : Floats();
  const std::span operands = std::span(call.inputs).last(4);
  const Floats dy(operands[0]);
  const Floats x(operands[1]);
  const float* statistics = operands[2].As<float>();
  const Floats weight(operands[3]);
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
    row.ForEachPack([&](int64_t i, int64_t column, int count) {
      Pack result =
          (g(i, column, count) - (n(i, count) * along) - offset) * rstd;
      if (addend.present()) result = result + addend.Load(i, count);
      dx.Store(i, count, result);
    });
  });
}

}  // namespace

void AddNormalizationKernels(Binders& binders) {
  binders["softmax"] = BindSoftmax;
  binders["log_softmax"] = BindSoftmax;
  binders["norm"] = BindNorm;
  binders["add_norm"] = BindNorm;
  binders["norm_grad"] = BindNormGrad;
  binders["norm_grad_plus"] = BindNormGrad;
}

}  // namespace shardwright::cuda
