// Rotary positions.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "shardwright/ir/limits.h"
#include "shardwright/kernels/cuda/floats.h"

namespace shardwright::cuda {
namespace {

Bound BindRotaryTable(const KernelCall& call) {
  const std::vector<double>& given = call.attributes.Floats("frequencies");
  std::array<float, kMaxHeadSize / 2> frequencies = {};
  if (given.size() > frequencies.size()) {
    return Internal("too many rotary frequencies: ", given.size());
  }
  const int64_t half = std::ssize(given);
  for (int64_t i = 0; i < half; ++i) {
    frequencies[i] = static_cast<float>(given[i]);
  }
  const int32_t* positions = call.inputs[0].As<int32_t>();
  auto* table = call.outputs[0].As<float>();
  return BindEach(*call.stream, call.inputs[0].type.elements() * half,
                  [=] __device__(int64_t i) {
                    const int64_t row = i / half;
                    const int64_t column = i % half;
                    const float angle = static_cast<float>(positions[row]) *
                                        frequencies[column];
                    table[(2 * row * half) + column] = cosf(angle);
                    table[(2 * row * half) + half + column] = sinf(angle);
                  });
}

// A thread has both elements of its pairs, so it may work in place.
Bound BindRope(const KernelCall& call) {
  const TensorType& type = call.inputs[0].type;
  const Floats x(call.inputs[0]);
  const Floats table(call.inputs[1]);
  const Floats y(call.outputs[0]);
  const int64_t heads = type.dim(-2);
  const int64_t size = type.dim(-1);
  const int64_t half = size / 2;
  const float sign = call.attributes.Bool("inverse") ? -1 : 1;
  return BindRowPacks(*call.stream, type.elements() / size, half,
                      [=] __device__(int64_t row, int64_t column, int count) {
                        const int64_t i = (row * size) + column;
                        const int64_t angle = (row / heads * size) + column;
                        const Pack cos = table.Load(angle, count);
                        const Pack sin = table.Load(angle + half, count) * sign;
                        const Pack a = x.Load(i, count);
                        const Pack b = x.Load(i + half, count);
                        y.Store(i, count, (a * cos) - (b * sin));
                        y.Store(i + half, count, (b * cos) + (a * sin));
                      });
}

}  // namespace

void AddRotaryKernels(Binders& binders) {
  binders["rotary_table"] = BindRotaryTable;
  binders["rope"] = BindRope;
}

}  // namespace shardwright::cuda
