// Rotary positions.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "shardwright/ir/limits.h"
#include "shardwright/kernels/cuda/packs.h"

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

// It takes rope as a rope_pair whose k has no heads. A thread has both elements
// of its pairs, so it may work in place. A head's last threads copy what is not
// rotated.
template <typename P>
Bound BindRopeOf(const KernelCall& call) {
  const Buffer& last = call.inputs.end()[-2];
  const P q(call.inputs[0]);
  const P k(last);
  const WidePacks<P> table(call.inputs.back());
  const P q_rotated(call.outputs[0]);
  const P k_rotated(call.outputs.back());
  const int64_t q_heads = call.inputs[0].type.dim(-2);
  const int64_t k_heads = call.op == "rope" ? 0 : last.type.dim(-2);
  const int64_t size = last.type.dim(-1);
  const int64_t rotated = call.inputs.back().type.dim(-1);
  const int64_t half = rotated / 2;
  const int64_t pairs = RoundUp(half, kPack);
  const int64_t tokens = call.inputs.back().type.elements() / rotated;
  const float sign = call.attributes.Bool("inverse") ? -1 : 1;
  return BindRowPacks(
      *call.stream, tokens * (q_heads + k_heads), pairs + size - rotated,
      [=] __device__(int64_t row, int64_t column, int count) {
        const int64_t token = row / (q_heads + k_heads);
        const int64_t head = row - (token * (q_heads + k_heads));
        const bool of_q = head < q_heads;
        const int64_t own = of_q ? (token * q_heads) + head
                                 : (token * k_heads) + head - q_heads;
        const P x = of_q ? q : k;
        const P y = of_q ? q_rotated : k_rotated;
        const int64_t i = (own * size) + column;
        if (column >= pairs) {
          const int64_t kept = i - pairs + rotated;
          y.Store(kept, count, x.Load(kept, count));
          return;
        }
        count = Remaining(column, half, kPack);
        const int64_t angle = (token * rotated) + column;
        const Pack a = x.Load(i, count);
        const Pack b = x.Load(i + half, count);
        const Pack cos = table.Load(angle, count);
        const Pack sin = table.Load(angle + half, count) * sign;
        y.Store(i, count, (a * cos) - (b * sin));
        y.Store(i + half, count, (b * cos) + (a * sin));
      });
}

Bound BindRope(const KernelCall& call) {
  const TensorType& x = call.inputs[0].type;
  const bool whole = HasWholePacks(call, call.inputs.back().type.dim(-1) / 2) &&
                     x.dim(-1) % kPack == 0;
  return WithPacks(x.dtype, whole,
                   [&]<typename P>(P) { return BindRopeOf<P>(call); });
}

}  // namespace

void AddRotaryKernels(Binders& binders) {
  binders["rotary_table"] = BindRotaryTable;
  binders["rope"] = BindRope;
  binders["rope_pair"] = BindRope;
}

}  // namespace shardwright::cuda
