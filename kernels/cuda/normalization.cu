// The forward pass of a norm.

#include <cmath>
#include <cstdint>

#include "shardwright/kernels/cuda/packs.h"
#include "shardwright/kernels/cuda/teams.h"

namespace shardwright::cuda {
namespace {

// add_norm has one more operand and one more result in front. Without them, `b`
// and `sum` are absent.
template <typename P>
struct NormOperands {
  explicit NormOperands(const KernelCall& call)
      : a(call.inputs[0]),
        weight(call.inputs[call.outputs.size() - 1]),
        y(call.outputs.end()[-2]),
        statistics(call.outputs.back().As<float>()),
        epsilon(static_cast<float>(call.attributes.Float("epsilon"))),
        center(call.attributes.Bool("center")) {
    if (call.attributes.Bool("bias")) bias = P(call.inputs.back());
    if (call.op == "add_norm") {
      b = P(call.inputs[1]);
      sum = P(call.outputs[0]);
    }
  }

  __device__ void Write(int64_t i, int64_t column, int count,
                        const Pack& standardized) const {
    Pack result = standardized * weight.Load(column, count);
    if (bias.present()) result = result + bias.Load(column, count);
    y.Store(i, count, result);
  }

  __device__ void Save(int64_t row, float mean, float rstd) const {
    statistics[2 * row] = mean;
    statistics[(2 * row) + 1] = rstd;
  }

  P a, b, sum, weight, bias, y;
  float* statistics;
  float epsilon;
  bool center;
};

constexpr int kNormPacks = 4;

template <typename P>
Bound BindHeldNorm(const KernelCall& call) {
  const NormOperands<P> n(call);
  const Teams<kNormPacks> teams(call.inputs[0].type);
  return BindGrid<kMaxTeamSize>(*call.stream, teams.grid(), [=] __device__() {
    const TeamRow<kNormPacks> row = teams.row();
    typename P::Raw x[kNormPacks] = {};
    row.ForEachPack(
        [&](int p, int column) { x[p] = n.a.Fetch(row.begin + column); });
    if (n.b.present()) {
      typename P::Raw b[kNormPacks] = {};
      row.ForEachPack(
          [&](int p, int column) { b[p] = n.b.Fetch(row.begin + column); });
      row.ForEachPack([&](int p, int column) {
        x[p] = P::Narrow(P::Widen(x[p]) + P::Widen(b[p]));
        *n.sum.At(row.begin + column) = x[p];
      });
    }
    const auto mean_of = [&](const auto& term) {
      float sum = 0;
      row.ForEachPack([&](int p, int /*column*/) {
        sum += Total(term(P::WidenAnew(x[p])));
      });
      return teams.Means(Splat<1>(sum)).at[0];
    };
    const float mean =
        n.center ? mean_of([](const Pack& values) { return values; }) : 0;
    const float variance = mean_of(
        [&](const Pack& values) { return (values - mean) * (values - mean); });
    const float rstd = 1 / sqrtf(variance + n.epsilon);
    row.ForEachPack([&](int p, int column) {
      n.Write(row.begin + column, column, kPack,
              (P::WidenAnew(x[p]) - mean) * rstd);
    });
    if (row.leads()) n.Save(row.index, mean, rstd);
  });
}

// For any row. It is read once for each statistic and once more for the result,
// and each thread reads back only the sums that it has written itself.
Bound BindStreamedNorm(const KernelCall& call) {
  const NormOperands<Floats> n(call);
  const Floats x = n.sum.present() ? n.sum : n.a;
  return BindRows(*call.stream, call.inputs[0].type, [=] __device__(Row row) {
    if (n.b.present()) {
      row.ForEachPack([&](int64_t i, int64_t /*column*/, int count) {
        x.Store(i, count, n.a.Load(i, count) + n.b.Load(i, count));
      });
    }
    float mean = 0;
    if (n.center) {
      mean = row.Mean([&](int64_t i, int64_t /*column*/, int count) {
        return x.Load(i, count);
      });
    }
    const float variance =
        row.Mean([&](int64_t i, int64_t /*column*/, int count) {
          const Pack deviation = x.Load(i, count, mean) - mean;
          return deviation * deviation;
        });
    const float rstd = 1 / sqrtf(variance + n.epsilon);
    row.ForEachPack([&](int64_t i, int64_t column, int count) {
      n.Write(i, column, count, (x.Load(i, count) - mean) * rstd);
    });
    if (ThreadIndex() == 0) n.Save(row.index, mean, rstd);
  });
}

Bound BindNorm(const KernelCall& call) {
  const TensorType& x = call.inputs[0].type;
  if (!HasWholePacks(call, x.dim(-1)) || !Teams<kNormPacks>::Hold(x.dim(-1)))
    return BindStreamedNorm(call);
  return WithPacks(x.dtype,
                   [&]<typename P>(P) { return BindHeldNorm<P>(call); });
}

}  // namespace

void AddNormalizationKernels(Binders& binders) {
  binders["norm"] = BindNorm;
  binders["add_norm"] = BindNorm;
}

}  // namespace shardwright::cuda
