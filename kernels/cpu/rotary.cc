#include <cmath>
#include <vector>

#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/cpu/simd/row_loops.h"

namespace shardwright::cpu {
namespace {

// Angles reach thousands of turns, which takes the C library's exact reduction.
Work BindRotaryTable(const KernelCall& call) {
  const auto* positions = call.inputs[0].As<int32_t>();
  const Rows table = RowsOf(call.outputs[0]);
  const std::vector<double> frequencies = call.attributes.Floats("frequencies");
  return OverRows(RowCount(call.outputs[0]), table.stride, [=](int64_t row) {
    float* cosines = table[row].f32();
    float* sines = cosines + frequencies.size();
    for (size_t i = 0; i < frequencies.size(); ++i) {
      const float angle = static_cast<float>(positions[row]) *
                          static_cast<float>(frequencies[i]);
      cosines[i] = std::cos(angle);
      sines[i] = std::sin(angle);
    }
  });
}

Work BindRope(const KernelCall& call) {
  const Rows x = RowsOf(call.inputs[0]);
  const Rows table = RowsOf(call.inputs[1]);
  const Rows y = RowsOf(call.outputs[0]);
  const int64_t heads = call.inputs[0].type.dim(-2);
  const float sign = call.attributes.Bool("inverse") ? -1 : 1;
  const int64_t rotated = table.stride;
  const bool copies = rotated < x.stride && x.first.data() != y.first.data();
  return OverRows(RowCount(call.inputs[1]), heads * x.stride, [=](int64_t row) {
    const auto rope = RowLoops::Get().rope;
    for (int64_t i = row * heads; i < (row + 1) * heads; ++i) {
      rope(x[i], table[row].f32(), sign, y[i], rotated);
      if (copies) {
        ElementLoops::Get().convert(x[i] + rotated, y[i] + rotated,
                                    x.stride - rotated);
      }
    }
  });
}

}  // namespace

void AddRotaryKernels(Binders& binders) {
  binders["rope"] = BindRope;
  binders["rotary_table"] = BindRotaryTable;
}

}  // namespace shardwright::cpu
