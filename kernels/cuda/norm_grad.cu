// The backward pass of a norm. With g = dy * weight and n = (x - mean) * rstd,
// dx = rstd * (g - n * average(g * n) - average(g)), the last only if centred.

#include <algorithm>
#include <cstdint>
#include <span>

#include "shardwright/kernels/cuda/packs.h"
#include "shardwright/kernels/cuda/reduction.h"
#include "shardwright/kernels/cuda/teams.h"

namespace shardwright::cuda {
namespace {

// The forms with an addend have it in front.
template <typename P>
struct NormGradOperands {
  explicit NormGradOperands(const KernelCall& call)
      : dy(call.inputs.end()[-4]),
        x(call.inputs.end()[-3]),
        weight(call.inputs.back()),
        dx(call.outputs[0]),
        statistics(call.inputs.end()[-2].As<float>()),
        center(call.attributes.Bool("center")) {
    if (call.inputs.size() > 4) addend = P(call.inputs[0]);
  }

  P addend, dy, x, weight, dx;
  const float* statistics;
  bool center;
};

// The packs that a thread has of a row. Each takes 40 registers in 16 bits if
// it has sums too, and 56 in fp32.
constexpr int NormGradPacks(bool is_wide, bool sums) {
  return is_wide && sums ? 1 : 2;
}

// Writes dx for a team's row. It calls note(p, dy, n) on each pack of the
// operands, and note_result(p, dx) on each pack as it is stored.
template <typename P, int N, typename Note, typename NoteResult>
__device__ void NormGradOfRow(const NormGradOperands<P>& o,
                              const Teams<N>& teams, const TeamRow<N>& row,
                              const typename P::Raw (&weight)[N],
                              const Note& note, const NoteResult& note_result) {
  typename P::Raw dy[N] = {};
  typename P::Raw x[N] = {};
  typename P::Raw addend[N] = {};
  row.ForEachPack([&](int p, int column) {
    dy[p] = o.dy.Fetch(row.begin + column);
    x[p] = o.x.Fetch(row.begin + column);
    if (o.addend.present()) addend[p] = o.addend.Fetch(row.begin + column);
  });
  const float mean = row.exists() ? o.statistics[2 * row.index] : 0;
  const float rstd = row.exists() ? o.statistics[(2 * row.index) + 1] : 0;
  const auto standardized = [&](int p) {
    return (P::WidenAnew(x[p]) - mean) * rstd;
  };

  Lanes<2> sums = {};
  row.ForEachPack([&](int p, int /*column*/) {
    const Pack slope = P::WidenAnew(dy[p]);
    const Pack g = slope * P::WidenAnew(weight[p]);
    const Pack n = standardized(p);
    sums.at[0] += Total(g * n);
    sums.at[1] += Total(g);
    note(p, slope, n);
  });
  const Lanes<2> means = teams.Means(sums);
  const float offset = o.center ? means.at[1] : 0;
  row.ForEachPack([&](int p, int column) {
    const Pack g = P::WidenAnew(dy[p]) * P::WidenAnew(weight[p]);
    const typename P::Raw dx =
        P::Narrow(((g - (standardized(p) * means.at[0]) - offset) * rstd) +
                  P::Widen(addend[p]));
    *o.dx.At(row.begin + column) = dx;
    note_result(p, P::Widen(dx));
  });
}

template <typename P>
Bound BindHeldNormGrad(const KernelCall& call) {
  constexpr int kN = NormGradPacks(P::kWords == kPack, /*sums=*/false);
  const NormGradOperands<P> o(call);
  const Teams<kN> teams(call.inputs[0].type);
  return BindGrid<kMaxTeamSize>(*call.stream, teams.grid(), [=] __device__() {
    const TeamRow<kN> row = teams.row();
    typename P::Raw weight[kN] = {};
    row.ForEachPack(
        [&](int p, int column) { weight[p] = o.weight.Fetch(column); });
    const auto ignore = [](int /*p*/, const auto&... /*packs*/) {};
    NormGradOfRow(o, teams, row, weight, ignore, ignore);
  });
}

// Adds up the sums that the teams of a block have for each column.
template <int N>
__device__ void StoreBlockSums(const Teams<N>& teams, const Pack (&sums)[N],
                               float* to) {
  const int width = teams.width();
  TeamRow<N> columns = teams.RowFrom(0);
  columns.width = width;
  float* shared = SharedFloats();
  __syncthreads();  // Its last readers have finished.
  columns.ForEachPack([&](int p, int column) {
    *reinterpret_cast<Pack*>(shared + columns.begin + column) = sums[p];
  });
  __syncthreads();
#pragma unroll 1
  for (int column = ThreadIndex(); column < width; column += BlockThreads()) {
    float sum = 0;
#pragma unroll 1
    for (int team = 0; team < teams.per_block(); ++team)
      sum += shared[(team * width) + column];
    to[column] = sum;
  }
}

// A block has a run of rows, and keeps its sums over them in registers. A
// second launch adds up the blocks' sums.
template <typename P>
Bound BindHeldNormGradSums(const KernelCall& call, int multiprocessors) {
  constexpr int kN = NormGradPacks(P::kWords == kPack, /*sums=*/true);
  // Then a sum is written and read for a twelfth of what its rows move.
  constexpr int64_t kRowsWorthASum = 16;
  const NormGradOperands<P> o(call);
  const Teams<kN> teams(call.inputs[0].type);
  const std::span results = std::span(call.outputs).subspan(1);
  const int64_t width = teams.width();

  Grid grid = teams.grid();
  const int64_t most = std::min(
      {teams.rows() / (kRowsWorthASum * std::ssize(results)),
       std::ssize(call.workspace) / (std::ssize(results) * width * 4),
       // The blocks run at once, since a second wave would leave most idle.
       int64_t{multiprocessors} * (kMaxTeamSize / grid.threads)});
  const int64_t share = RoundUp(
      CeilDiv(teams.rows(), std::max<int64_t>(most, 1)), teams.per_block());
  grid.blocks = CeilDiv(teams.rows(), share);
  grid.shared_bytes =
      std::max(kReduceBytes, teams.per_block() * teams.width() * 4);

  auto* parts = reinterpret_cast<float*>(call.workspace.data());
  const int64_t plane = grid.blocks * width;
  float* dy_parts = call.attributes.Bool("sum_dy") ? parts + plane : nullptr;
  float* dx_parts = call.attributes.Bool("sum_dx")
                        ? parts + ((std::ssize(results) - 1) * plane)
                        : nullptr;
  const auto body = [=] __device__() {
    const int64_t first = BlockIndex() * share;
    typename P::Raw weight[kN] = {};
    teams.RowFrom(first).ForEachPack(
        [&](int p, int column) { weight[p] = o.weight.Fetch(column); });
    Pack dweight[kN] = {};
    Pack dy_sums[kN] = {};
    Pack dx_sums[kN] = {};
#pragma unroll 1
    for (int64_t top = first; top < first + share && top < teams.rows();
         top += teams.per_block()) {
      NormGradOfRow(
          o, teams, teams.RowFrom(top), weight,
          [&](int p, const Pack& dy, const Pack& n) {
            dweight[p] = dweight[p] + (dy * n);
            dy_sums[p] = dy_sums[p] + dy;
          },
          [&](int p, const Pack& dx) { dx_sums[p] = dx_sums[p] + dx; });
    }
    const int64_t own = BlockIndex() * width;
    StoreBlockSums(teams, dweight, parts + own);
    if (dy_parts != nullptr) StoreBlockSums(teams, dy_sums, dy_parts + own);
    if (dx_parts != nullptr) StoreBlockSums(teams, dx_sums, dx_parts + own);
  };
  return InSequence({BindGrid<kMaxTeamSize>(*call.stream, grid, body),
                     BindAddParts(*call.stream, parts, grid.blocks, results)});
}

// For any row. It is read once for each average and once more for the result.
Bound BindStreamedNormGrad(const KernelCall& call) {
  const NormGradOperands<Floats> o(call);
  return BindRows(*call.stream, call.inputs[0].type, [=] __device__(Row row) {
    const float mean = o.statistics[2 * row.index];
    const float rstd = o.statistics[(2 * row.index) + 1];
    const auto g = [&](int64_t i, int64_t column, int count) {
      return o.dy.Load(i, count) * o.weight.Load(column, count);
    };
    const auto n = [&](int64_t i, int count) {
      return (o.x.Load(i, count, mean) - mean) * rstd;
    };
    const float along = row.Mean([&](int64_t i, int64_t column, int count) {
      return g(i, column, count) * n(i, count);
    });
    const float offset = o.center ? row.Mean(g) : 0;
    row.ForEachPack([&](int64_t i, int64_t column, int count) {
      Pack result =
          (g(i, column, count) - (n(i, count) * along) - offset) * rstd;
      if (o.addend.present()) result = result + o.addend.Load(i, count);
      o.dx.Store(i, count, result);
    });
  });
}

bool HoldsNormGrad(const KernelCall& call, bool sums) {
  const TensorType& x = call.inputs[0].type;
  return HasWholePacks(call, x.dim(-1)) &&
         Teams<1>::Hold(
             CeilDiv(x.dim(-1), NormGradPacks(x.dtype == DType::kF32, sums)));
}

Bound BindNormGrad(const KernelCall& call) {
  if (!HoldsNormGrad(call, /*sums=*/false)) return BindStreamedNormGrad(call);
  return WithPacks(call.inputs[0].type.dtype,
                   [&]<typename P>(P) { return BindHeldNormGrad<P>(call); });
}

Bound BindNormGradSums(const KernelCall& call, int multiprocessors) {
  if (!HoldsNormGrad(call, /*sums=*/true)) return LeaveToParts();
  return WithPacks(call.inputs[0].type.dtype, [&]<typename P>(P) {
    return BindHeldNormGradSums<P>(call, multiprocessors);
  });
}

}  // namespace

absl::Status AddNormGradKernels(int gpu, Binders& binders) {
  cudaDeviceProp properties;
  SW_RETURN_IF_ERROR(Check(cudaGetDeviceProperties(&properties, gpu),
                           "cudaGetDeviceProperties"));
  binders["norm_grad"] = BindNormGrad;
  binders["norm_grad_plus"] = BindNormGrad;
  binders["norm_grad_sums"] =
      [count = properties.multiProcessorCount](const KernelCall& call) {
        return BindNormGradSums(call, count);
      };
  return absl::OkStatus();
}

}  // namespace shardwright::cuda
