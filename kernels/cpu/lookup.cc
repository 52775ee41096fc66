#include <algorithm>
#include <cmath>
#include <cstring>

#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/cpu/simd/row_loops.h"

namespace shardwright::cpu {
namespace {

void FillRow(Floats row, float value, int64_t width) {
  for (int64_t i = 0; i < width; ++i) row.Set(i, value);
}

Work BindEmbedding(const KernelCall& call) {
  const Rows table = RowsOf(call.inputs[0]);
  const int64_t limit = RowCount(call.inputs[0]);
  const int64_t width = table.stride;
  const int64_t bytes = width * SizeOf(call.inputs[0].type.dtype);
  const auto* ids = call.inputs[1].As<int32_t>();
  const Rows y = RowsOf(call.outputs[0]);
  return OverRows(RowCount(call.outputs[0]), width, [=](int64_t i) {
    if (ids[i] >= 0 && ids[i] < limit) {
      std::memcpy(y[i].data(), table[ids[i]].data(), bytes);
    } else {
      FillRow(y[i], NAN, width);
    }
  });
}

// Each task owns some rows of the table and picks their ids out of all, so a
// row's terms are added in the order of the ids.
Work BindEmbeddingGrad(const KernelCall& call) {
  const Rows dy = RowsOf(call.inputs[0]);
  const int64_t count = RowCount(call.inputs[0]);
  const int64_t width = dy.stride;
  const auto* ids = call.inputs[1].As<int32_t>();
  const Rows table = RowsOf(call.outputs[0]);
  const int64_t rows = RowCount(call.outputs[0]);
  const int64_t piece = std::max(CeilDiv(kGrain, width),
                                 CeilDiv(rows, int64_t{4} * ThreadsOf(call)));
  return [=](ThreadPool& pool) {
    return ForEachPiece(pool, rows, piece, [&](int64_t start, int64_t size) {
      std::fill_n(table[start].f32(), size * width, 0.0F);
      for (int64_t i = 0; i < count; ++i) {
        if (ids[i] >= start && ids[i] < start + size) {
          ElementLoops::Get().accumulate(dy[i], table[ids[i]], width);
        }
      }
    });
  };
}

Work BindCrossEntropy(const KernelCall& call) {
  const Rows logits = RowsOf(call.inputs[0]);
  const int64_t classes = logits.stride;
  const auto* targets = call.inputs[1].As<int32_t>();
  auto* loss = call.outputs[0].As<float>();
  auto* lse = call.outputs[1].As<float>();
  return OverRows(RowCount(call.inputs[0]), classes, [=](int64_t i) {
    if (targets[i] < 0) {
      loss[i] = lse[i] = 0;
      return;
    }
    const auto [peak, log_sum] = RowLoops::Get().partition(logits[i], classes);
    const float chosen = targets[i] < classes ? logits[i].Get(targets[i]) : NAN;
    lse[i] = peak + log_sum;
    loss[i] = (peak - chosen) + log_sum;
  });
}

Work BindCrossEntropyGrad(const KernelCall& call) {
  const Rows logits = RowsOf(call.inputs[0]);
  const int64_t classes = logits.stride;
  const auto* targets = call.inputs[1].As<int32_t>();
  const auto* lse = call.inputs[2].As<float>();
  const auto* dloss = call.inputs[3].As<float>();
  const Rows dx = RowsOf(call.outputs[0]);
  return OverRows(RowCount(call.inputs[0]), classes, [=](int64_t i) {
    const int64_t target = targets[i];
    if (target < 0) {
      FillRow(dx[i], 0, classes);
      return;
    }
    // Read first, since dx may overwrite the logits.
    const float chosen = target < classes ? logits[i].Get(target) : 0;
    RowLoops::Get().softmax(logits[i], {.peak = lse[i]}, dloss[i], dx[i],
                            classes);
    if (target < classes) {
      dx[i].Set(target, dloss[i] * std::expm1(chosen - lse[i]));
    }
  });
}

}  // namespace

void AddLookupKernels(Binders& binders) {
  binders["cross_entropy"] = BindCrossEntropy;
  binders["cross_entropy_grad"] = BindCrossEntropyGrad;
  binders["embedding"] = BindEmbedding;
  binders["embedding_grad"] = BindEmbeddingGrad;
}

}  // namespace shardwright::cpu
