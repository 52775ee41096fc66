#include <algorithm>

#include "shardwright/base/status.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/reduction.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/cpu/simd/row_loops.h"

namespace shardwright::cpu {
namespace {

Work BindSoftmax(const KernelCall& call) {
  const Rows x = RowsOf(call.inputs[0]);
  const Rows y = RowsOf(call.outputs[0]);
  const int64_t width = x.stride;
  const bool log = call.op == "log_softmax";
  return OverRows(RowCount(call.inputs[0]), width, [=](int64_t i) {
    const RowLoops& loops = RowLoops::Get();
    const RowLoops::Partition partition = loops.partition(x[i], width);
    if (log) {
      loops.log_softmax(x[i], partition, y[i], width);
    } else {
      loops.softmax(x[i], partition, 1, y[i], width);
    }
  });
}

// Also add_norm, which has one more operand and one more result in front.
Work BindNorm(const KernelCall& call) {
  const bool adds = call.op == "add_norm";
  const int first = adds ? 1 : 0;
  const Rows a = RowsOf(call.inputs[0]);
  const Rows b = RowsOf(call.inputs[first]);
  const Rows x = adds ? RowsOf(call.outputs[0]) : a;
  const Floats weight = FloatsOf(call.inputs[first + 1]);
  const Floats bias =
      call.attributes.Bool("bias") ? FloatsOf(call.inputs.back()) : Floats();
  const Rows y = RowsOf(call.outputs[first]);
  auto* moments = call.outputs.back().As<RowLoops::Moments>();
  const bool center = call.attributes.Bool("center");
  const float epsilon = FloatAttribute(call, "epsilon");
  const auto add = ElementLoops::Get().BinaryOf("add");
  return OverRows(RowCount(call.inputs[0]), x.stride, [=](int64_t i) {
    if (adds) add(a[i], 1, b[i], 1, x[i], x.stride);
    moments[i] = RowLoops::Get().norm(x[i], weight, bias, center, epsilon, y[i],
                                      x.stride);
  });
}

// Also norm_grad_plus, whose addend comes first.
Work BindNormGrad(const KernelCall& call) {
  const bool adds = call.op == "norm_grad_plus";
  const Rows addend = RowsOf(call.inputs[0]);
  const std::span operands = std::span(call.inputs).last(4);
  const Rows dy = RowsOf(operands[0]);
  const Rows x = RowsOf(operands[1]);
  const auto* moments = operands[2].As<RowLoops::Moments>();
  const Floats weight = FloatsOf(operands[3]);
  const Rows dx = RowsOf(call.outputs[0]);
  const bool center = call.attributes.Bool("center");
  return OverRows(RowCount(call.inputs[0]), x.stride, [=](int64_t i) {
    RowLoops::Get().norm_grad(dy[i], x[i], moments[i], weight, center,
                              adds ? addend[i] : Floats(), dx[i], x.stride);
  });
}

absl::StatusOr<Work> BindNormWeightGrad(const KernelCall& call) {
  const Rows dy = RowsOf(call.inputs[0]);
  const Rows x = RowsOf(call.inputs[1]);
  const auto* moments = call.inputs[2].As<RowLoops::Moments>();
  const int64_t rows = RowCount(call.inputs[0]);
  const int64_t width = x.stride;
  const int64_t part = PartLength({.length = rows, .inner = width});
  const int64_t parts = CeilDiv(rows, part);
  SW_RETURN_IF_ERROR(CheckWorkspace(call, parts * width * 4));
  const Rows partials{{call.workspace.data(), DType::kF32}, width};
  const auto add_part = [=](int64_t index) {
    float* total = partials[index].f32();
    std::fill_n(total, width, 0.0F);
    const int64_t end = std::min(rows, (index + 1) * part);
    for (int64_t i = index * part; i < end; ++i) {
      RowLoops::Get().norm_weight_grad(dy[i], x[i], moments[i], total, width);
    }
  };
  return InTurn(
      OverRows(parts, part * width, add_part),
      Reduce(RowLoops::Get().sum, partials.first,
             {.length = parts, .inner = width}, FloatsOf(call.outputs[0])));
}

}  // namespace

void AddNormalizationKernels(Binders& binders) {
  binders["add_norm"] = BindNorm;
  binders["log_softmax"] = BindSoftmax;
  binders["norm"] = BindNorm;
  binders["norm_grad"] = BindNormGrad;
  binders["norm_grad_plus"] = BindNormGrad;
  binders["norm_weight_grad"] = BindNormWeightGrad;
  binders["softmax"] = BindSoftmax;
}

}  // namespace shardwright::cpu
