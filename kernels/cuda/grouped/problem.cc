#include "shardwright/kernels/cuda/grouped/problem.h"

#include <algorithm>
#include <span>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/ir/grouped_form.h"
#include "shardwright/kernels/products.h"

namespace shardwright::cuda::grouped {
namespace {

// The kernels count a few tiles past the end of an axis.
constexpr int64_t kLongestAxis = 1 << 30;

Matrix FirstMatrixOf(const Buffer& buffer) {
  return {buffer.data, static_cast<int>(buffer.type.dim(-2)),
          static_cast<int>(buffer.type.dim(-1))};
}

bool HasAlignedRows(const Buffer& buffer) {
  return !IsFloat(buffer.type.dtype) ||
         (reinterpret_cast<uintptr_t>(buffer.data) % 16 == 0 &&
          buffer.type.dim(-1) * SizeOf(buffer.type.dtype) % 16 == 0);
}

}  // namespace

absl::StatusOr<Problem> Problem::Of(const KernelCall& call) {
  for (const Buffer& input : call.inputs) {
    if (std::ranges::max(input.type.shape) > kLongestAxis) {
      return Invalid(ToString(input.type),
                     " has an axis of over 2^30 elements, which is too long "
                     "for a grouped matmul; use a smaller batch.micro");
    }
  }
  const GroupedForm form = GroupedForm::Of(call.attributes, call.inputs.size());
  const std::span<const Buffer> inputs = call.inputs;
  Problem p{.dtype = inputs[form.a()].type.dtype,
            .result_dtype = call.outputs[0].type.dtype,
            .a = FirstMatrixOf(inputs[form.a()]),
            .b = FirstMatrixOf(inputs[form.b()]),
            .c = FirstMatrixOf(call.outputs[0]),
            .offsets = inputs[form.offsets()].As<int32_t>()};
  if (form.of_weight) {
    p.product = Product::kWeightGradient;
    p.offsets += std::max<int64_t>(call.attributes.Int("group"), 0);
  } else if (!call.attributes.Bool("transpose_b")) {
    p.product = Product::kInputGradient;
  }
  p.rows = form.of_weight ? p.a.height : p.c.height;
  for (const Buffer& matrix : form.of_weight
                                  ? MatricesOf(call.outputs)
                                  : MatricesOf(inputs.subspan(form.b()))) {
    p.of_group[p.groups++] = matrix.data;
  }
  if (form.gathered) p.sources = inputs[form.sources()].As<int32_t>();
  if (form.addends > 0) p.addend = inputs[0].data;
  p.factors_aligned =
      std::ranges::all_of(inputs.subspan(form.addends), HasAlignedRows);
  p.result_aligned =
      std::ranges::all_of(call.outputs, HasAlignedRows) &&
      std::ranges::all_of(inputs.first(form.addends), HasAlignedRows);
  return p;
}

}  // namespace shardwright::cuda::grouped
