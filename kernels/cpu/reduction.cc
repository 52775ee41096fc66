#include "shardwright/kernels/cpu/reduction.h"

#include <algorithm>

#include "shardwright/base/status.h"
#include "shardwright/ir/limits.h"

namespace shardwright::cpu {
namespace {

// Reduces each run of `part` along the axis, to y [outer, parts, inner].
Work ReduceParts(RowLoops::Reduce loop, Floats x, const Reduced& shape,
                 int64_t part, Floats y) {
  const auto [outer, length, inner] = shape;
  const int64_t parts = CeilDiv(length, part);
  const int64_t band = std::min(inner, RoundUp(CeilDiv(kGrain, part), 64));
  const int64_t bands = CeilDiv(inner, band);
  return OverRows(outer * parts * bands, part * band, [=](int64_t task) {
    const int64_t column = task % bands * band;
    const int64_t result = task / bands;
    const int64_t start = result % parts * part;
    const Rows rows{x, inner};
    loop(rows.From((result / parts * length) + start, column),
         std::min(part, length - start), y + ((result * inner) + column),
         std::min(band, inner - column));
  });
}

absl::StatusOr<Work> BindReduction(const KernelCall& call,
                                   RowLoops::Reduce loop) {
  const TensorType& type = call.inputs[0].type;
  const int64_t axis = call.attributes.Int("axis");
  const Reduced shape{
      .outer = Elements({type.shape.begin(), type.shape.begin() + axis}),
      .length = type.dim(axis),
      .inner = Elements({type.shape.begin() + axis + 1, type.shape.end()})};
  const Floats x = FloatsOf(call.inputs[0]);
  const Floats y = FloatsOf(call.outputs[0]);
  const int64_t part = PartLength(shape);
  // The op asks for no workspace when its results alone make enough tasks.
  if (call.workspace.empty() || part >= shape.length) {
    return Reduce(loop, x, shape, y);
  }
  const Reduced parts{shape.outer, CeilDiv(shape.length, part), shape.inner};
  SW_RETURN_IF_ERROR(
      CheckWorkspace(call, 4 * parts.outer * parts.length * parts.inner));
  const Floats partials(call.workspace.data(), DType::kF32);
  return InTurn(ReduceParts(loop, x, shape, part, partials),
                Reduce(loop, partials, parts, y));
}

}  // namespace

int64_t PartLength(const Reduced& shape) {
  constexpr int64_t kLeast = 16;  // Keeps the second round small.
  return std::max({kLeast, CeilDiv(kGrain, shape.inner),
                   CeilDiv(shape.length, kMaxPartials)});
}

Work Reduce(RowLoops::Reduce loop, Floats x, const Reduced& shape, Floats y) {
  return ReduceParts(loop, x, shape, shape.length, y);
}

void AddReductionKernels(Binders& binders) {
  binders["max"] = [](const KernelCall& call) {
    return BindReduction(call, RowLoops::Get().max);
  };
  binders["sum"] = [](const KernelCall& call) {
    return BindReduction(call, RowLoops::Get().sum);
  };
}

}  // namespace shardwright::cpu
