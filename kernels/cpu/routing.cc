#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>

#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/cpu/simd/row_loops.h"
#include "shardwright/kernels/routing_rules.h"

namespace shardwright::cpu {
namespace {

// Sums are kept in fp32 on the stack, so many columns at a time.
constexpr int64_t kTaskColumns = 1024;
using Sums = std::array<float, kTaskColumns>;

Work BindTopK(const KernelCall& call) {
  const Rows x = RowsOf(call.inputs[0]);
  const Rows values = RowsOf(call.outputs[0]);
  auto* ids = call.outputs[1].As<int32_t>();
  const int64_t k = values.stride;
  return OverRows(RowCount(call.inputs[0]), k * x.stride, [=](int64_t row) {
    const auto value = [scores = x[row]](int64_t id) { return scores.Get(id); };
    Candidate chosen;
    for (int64_t j = 0; j < k; ++j) {
      chosen = NextInRank(chosen, x.stride, value);
      values[row].Set(j, chosen.value);
      ids[(row * k) + j] = chosen.id;
    }
  });
}

Work BindSpread(const KernelCall& call) {
  const Rows values = RowsOf(call.inputs[0]);
  const auto* ids = call.inputs[1].As<int32_t>();
  const Rows y = RowsOf(call.outputs[0]);
  const int64_t k = values.stride;
  return OverRows(RowCount(call.inputs[0]), k * y.stride, [=](int64_t row) {
    for (int64_t id = 0; id < y.stride; ++id) {
      float sum = 0;
      for (int64_t j = 0; j < k; ++j) {
        if (ids[(row * k) + j] == id) sum += values[row].Get(j);
      }
      y[row].Set(id, sum);
    }
  });
}

// A counting sort. It is too little work to share.
Work BindSortByGroup(const KernelCall& call) {
  const auto* ids = call.inputs[0].As<int32_t>();
  const int64_t count = call.inputs[0].type.elements();
  const int64_t groups = call.attributes.Int("groups");
  auto* slots = call.outputs[0].As<int32_t>();
  auto* offsets = call.outputs[1].As<int32_t>();
  return [=](ThreadPool& /*pool*/) {
    std::fill_n(offsets, groups + 1, 0);
    for (int64_t i = 0; i < count; ++i) {
      slots[i] = offsets[NearestGroup(ids[i], groups) + 1]++;
    }
    std::partial_sum(offsets, offsets + groups + 1, offsets);
    for (int64_t i = 0; i < count; ++i) {
      slots[i] += offsets[NearestGroup(ids[i], groups)];
    }
    return absl::OkStatus();
  };
}

Work BindSelectIds(const KernelCall& call) {
  const IdSelector selected(call);
  auto* y = call.outputs[0].As<int32_t>();
  return OverElements(call.outputs[0].type.elements(),
                      [=](int64_t start, int64_t size) {
                        for (int64_t i = start; i < start + size; ++i)
                          y[i] = selected[i];
                      });
}

Work BindDispatch(const KernelCall& call) {
  const Rows tokens = RowsOf(call.inputs[0]);
  const Slots slots(call.inputs[1]);
  const auto* weights = call.inputs[2].As<float>();
  const Rows rows = RowsOf(call.outputs[0]);
  return OverRows(slots.choices, rows.stride, [=](int64_t choice) {
    if (!slots.InRange(choice)) return;
    ElementLoops::Get().affine(tokens[choice / slots.per_token],
                               weights[choice], 0, rows[slots.row[choice]],
                               rows.stride);
  });
}

Work BindCombine(const KernelCall& call) {
  const Rows rows = RowsOf(call.inputs[0]);
  const Slots slots(call.inputs[1]);
  const auto* weights = call.inputs[2].As<float>();
  const Rows tokens = RowsOf(call.outputs[0]);
  const int64_t k = slots.per_token;
  const int64_t width = rows.stride;
  return OverRows(slots.choices / k, k * width, [=](int64_t token) {
    const ElementLoops& loops = ElementLoops::Get();
    alignas(64) Sums total;
    alignas(64) Sums term;
    for (int64_t column = 0; column < width; column += kTaskColumns) {
      const int64_t count = std::min(kTaskColumns, width - column);
      std::fill_n(total.data(), count, 0.0F);
      for (int64_t choice = token * k; choice < (token + 1) * k; ++choice) {
        if (slots.row[choice] == kNoSlot) continue;
        if (slots.InRange(choice)) {
          loops.affine(rows[slots.row[choice]] + column, weights[choice], 0,
                       term.data(), count);
        } else {
          std::fill_n(term.data(), count, NAN);
        }
        loops.accumulate(term.data(), total.data(), count);
      }
      loops.convert(total.data(), tokens[token] + column, count);
    }
  });
}

Work BindSlotDot(const KernelCall& call) {
  const Rows tokens = RowsOf(call.inputs[0]);
  const Slots slots(call.inputs[1]);
  const Rows rows = RowsOf(call.inputs[2]);
  auto* dots = call.outputs[0].As<float>();
  return OverRows(slots.choices, rows.stride, [=](int64_t choice) {
    dots[choice] =
        slots.InRange(choice)
            ? RowLoops::Get().dot(tokens[choice / slots.per_token],
                                  rows[slots.row[choice]], rows.stride)
            : slots.Absent(choice);
  });
}

// Sets each of `length` rows of y to the mean of as many rows of x.
void FillWithMean(Rows x, int64_t length, Rows y) {
  const float scale = 1 / static_cast<float>(length);
  alignas(64) Sums total;
  for (int64_t column = 0; column < x.stride; column += kTaskColumns) {
    const int64_t count = std::min(kTaskColumns, x.stride - column);
    RowLoops::Get().sum(x.From(0, column), length, total.data(), count);
    for (int64_t i = 0; i < length; ++i) {
      ElementLoops::Get().affine(total.data(), scale, 0, y[i] + column, count);
    }
  }
}

Work BindSequenceMean(const KernelCall& call) {
  const Rows x = RowsOf(call.inputs[0]);
  const auto* positions = call.inputs[1].As<int32_t>();
  const Rows y = RowsOf(call.outputs[0]);
  const int64_t batch = call.inputs[0].type.dim(0);
  const int64_t length = call.inputs[0].type.dim(1);
  return OverRows(batch, length * x.stride, [=](int64_t row) {
    const int64_t last = (row + 1) * length;
    for (int64_t begin = row * length, end = 0; begin < last; begin = end) {
      end = std::find(positions + begin + 1, positions + last, 0) - positions;
      FillWithMean(x.From(begin), end - begin, y.From(begin));
    }
  });
}

// A task has one group, and finds its rows as a grouped matmul would.
Work BindAddGrouped(const KernelCall& call) {
  const Rows x = RowsOf(call.inputs[0]);
  const auto* offsets = call.inputs[1].As<int32_t>();
  const Rows bias = RowsOf(call.inputs[2]);
  const Rows y = RowsOf(call.outputs[0]);
  const int64_t rows = RowCount(call.inputs[0]);
  const int64_t groups = RowCount(call.inputs[2]);
  const auto add = ElementLoops::Get().BinaryOf("add");
  return OverRows(groups, CeilDiv(rows, groups) * x.stride, [=](int64_t group) {
    const auto [first, count] = RowsOfGroup(offsets, group, rows);
    for (int64_t row = first; row < first + count; ++row)
      add(x[row], 1, bias[group], 1, y[row], x.stride);
  });
}

Work BindSumGrouped(const KernelCall& call) {
  const Rows x = RowsOf(call.inputs[0]);
  const auto* offsets = call.inputs[1].As<int32_t>();
  const Rows sums = RowsOf(call.outputs[0]);
  const int64_t rows = RowCount(call.inputs[0]);
  const int64_t groups = RowCount(call.outputs[0]);
  return OverRows(groups, CeilDiv(rows, groups) * x.stride, [=](int64_t group) {
    const auto [first, count] = RowsOfGroup(offsets, group, rows);
    std::fill_n(sums[group].f32(), x.stride, 0.0F);
    for (int64_t row = first; row < first + count; ++row)
      ElementLoops::Get().accumulate(x[row], sums[group], x.stride);
  });
}

}  // namespace

void AddRoutingKernels(Binders& binders) {
  binders["add_grouped"] = BindAddGrouped;
  binders["combine"] = BindCombine;
  binders["dispatch"] = BindDispatch;
  binders["select_ids"] = BindSelectIds;
  binders["sequence_mean"] = BindSequenceMean;
  binders["slot_dot"] = BindSlotDot;
  binders["sort_by_group"] = BindSortByGroup;
  binders["spread"] = BindSpread;
  binders["sum_grouped"] = BindSumGrouped;
  binders["top_k"] = BindTopK;
}

}  // namespace shardwright::cpu
