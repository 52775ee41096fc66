// The CPU has no fp8 arithmetic. It widens both operands to bf16, multiplies
// them as any others, and scales the fp32 sums as a GPU does.

#include <array>
#include <cstdint>
#include <span>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/kernels/catalog/fp8.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/fp8_calls.h"

namespace shardwright::cpu {
namespace {

Work WidenFp8(const Buffer& from, const Buffer& to) {
  std::array<uint16_t, 256> table;
  for (size_t code = 0; code < table.size(); ++code) {
    table[code] = FloatToBFloat16(
        FromFloat8(from.type.dtype, static_cast<uint8_t>(code)));
  }
  return OverElements(from.type.elements(),
                      [table, x = from.As<uint8_t>(), y = to.As<uint16_t>()](
                          int64_t start, int64_t size) {
                        for (int64_t i = start; i < start + size; ++i)
                          y[i] = table[x[i]];
                      });
}

Work FinishFp8Product(const fp8::MatmulCall& p, const Buffer& product) {
  const Rows sums = RowsOf(product);
  const Rows result = RowsOf(p.result);
  const int64_t width = sums.stride;
  return OverRows(RowCount(product), width, [=](int64_t i) {
    const ElementLoops& loops = ElementLoops::Get();
    loops.affine(sums[i], *p.a_scale * *p.b_scale, 0, sums[i], width);
    if (p.addend) loops.accumulate(RowsOf(*p.addend)[i], sums[i], width);
    if (p.bias) loops.accumulate(FloatsOf(*p.bias), sums[i], width);
    loops.convert(sums[i], result[i], width);
  });
}

absl::StatusOr<Work> BindFp8Matmul(const Binder& matmul,
                                   const KernelCall& call) {
  const auto p = fp8::MatmulCall::Of(call);
  const Signature widened = catalog::WidenedFp8Matmul(p.a.type, p.b.type);
  int64_t used = 0;
  const auto reserve = [&](const TensorType& type) {
    const int64_t offset = used;
    used += RoundUp(type.bytes(), catalog::kWidenedAlignment);
    return Buffer{type, call.workspace.data() + offset};
  };
  const Buffer a = reserve(widened.inputs[0]);
  const Buffer b = reserve(widened.inputs[1]);
  const Buffer product = reserve(widened.outputs[0]);
  SW_RETURN_IF_ERROR(CheckWorkspace(call, used));
  SW_ASSIGN_OR_RETURN(Work multiply,
                      matmul({.op = "matmul",
                              .attributes = widened.attributes,
                              .inputs = {a, b},
                              .outputs = {product},
                              .workspace = call.workspace.subspan(used),
                              .stream = call.stream}));
  return InTurn(InTurn(WidenFp8(p.a, a), WidenFp8(p.b, b)),
                InTurn(std::move(multiply), FinishFp8Product(p, product)));
}

}  // namespace

void AddFp8MatmulKernels(Binders& binders) {
  for (const std::string_view op :
       {fp8::kMatmulOp, fp8::kMatmulPlusOp, fp8::kMatmulAddOp}) {
    binders[std::string(op)] =
        std::bind_front(BindFp8Matmul, binders.at("matmul"));
  }
}

}  // namespace shardwright::cpu
