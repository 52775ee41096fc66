// Kernels with an operand of indices, none of which can lead them outside their
// operands.

#include <cmath>
#include <cstdint>

#include "shardwright/kernels/cuda/block.h"

namespace shardwright::cuda {
namespace {

Bound BindEmbedding(const KernelCall& call) {
  const Floats table(call.inputs[0]);
  const int32_t* ids = call.inputs[1].As<int32_t>();
  const Floats y(call.outputs[0]);
  const int64_t rows = call.inputs[0].type.dim(0);
  const int64_t width = call.inputs[0].type.dim(1);
  return BindRowQuads(*call.stream, call.inputs[1].type.elements(), width,
                      [=] __device__(int64_t token, int64_t column, int count) {
                        const int64_t id = ids[token];
                        y.Store((token * width) + column, count,
                                id >= 0 && id < rows
                                    ? table.Load((id * width) + column, count)
                                    : Splat(NAN));
                      });
}

// Each warp owns a patch of the table, scans all the ids, and adds the rows of
// dy that fall in its patch. That needs no atomics, and so the sums are in
// token order on every run.
Bound BindEmbeddingGrad(const KernelCall& call) {
  constexpr int64_t kPatchWidth = int64_t{kWarpSize} * kQuad;
  constexpr int64_t kWarpsToFillGpu = 8192;
  const Floats dy(call.inputs[0]);
  const int32_t* ids = call.inputs[1].As<int32_t>();
  const Floats table(call.outputs[0]);
  const int64_t tokens = call.inputs[1].type.elements();
  const int64_t rows = call.outputs[0].type.dim(0);
  const int64_t width = call.outputs[0].type.dim(1);
  const int64_t across = CeilDiv(width, kPatchWidth);
  const int64_t height = CeilDiv(rows * across, kWarpsToFillGpu);
  const int64_t warps = CeilDiv(rows, height) * across;
  return BindEach(*call.stream, warps * kWarpSize, [=] __device__(int64_t n) {
    const int64_t warp = n / kWarpSize;
    const int64_t lane = n % kWarpSize;
    const int64_t top = warp / across * height;
    const int64_t bottom = top + height < rows ? top + height : rows;
    const int64_t column = (warp % across * kPatchWidth) + (lane * kQuad);
    const int count = Remaining(column, width, kQuad);
    for (int64_t row = top; row < bottom; ++row) {
      table.Store((row * width) + column, count, Splat(0));
    }
    for (int64_t first = 0; first < tokens; first += kWarpSize) {
      const int64_t id = first + lane < tokens ? ids[first + lane] : -1;
      for (unsigned hits = __ballot_sync(kAllLanes, id >= top && id < bottom);
           hits != 0; hits &= hits - 1) {
        const int64_t token = first + __ffs(static_cast<int>(hits)) - 1;
        const int64_t place = (ids[token] * width) + column;
        table.Store(place, count,
                    table.Load(place, count) +
                        dy.Load((token * width) + column, count));
      }
    }
  });
}

Bound BindCrossEntropy(const KernelCall& call) {
  const Floats logits(call.inputs[0]);
  const int32_t* targets = call.inputs[1].As<int32_t>();
  auto* losses = call.outputs[0].As<float>();
  auto* lses = call.outputs[1].As<float>();
  return BindRows(*call.stream, call.inputs[0].type, [=] __device__(Row row) {
    const int64_t target = targets[row.index];
    float loss = 0;
    float lse = 0;
    if (target >= 0) {
      const Exponentials e = SumExponentials(logits, row);
      const float logit =
          target < row.width ? logits[row.begin() + target] : NAN;
      lse = e.max + logf(e.sum);
      loss = (e.max - logit) + logf(e.sum);
    }
    if (ThreadIndex() != 0) return;
    losses[row.index] = loss;
    lses[row.index] = lse;
  });
}

Bound BindCrossEntropyGrad(const KernelCall& call) {
  const Floats logits(call.inputs[0]);
  const int32_t* targets = call.inputs[1].As<int32_t>();
  const float* lses = call.inputs[2].As<float>();
  const float* dlosses = call.inputs[3].As<float>();
  const Floats dlogits(call.outputs[0]);
  return BindRows(*call.stream, call.inputs[0].type, [=] __device__(Row row) {
    const int64_t target = targets[row.index];
    const float lse = lses[row.index];
    const float dloss = dlosses[row.index];
    row.ForEachQuad([&](int64_t i, int64_t column, int count) {
      Quad slope = Exp(logits.Load(i, count) - lse);
      for (int k = 0; k < kQuad; ++k) {
        if (column + k == target) slope.at[k] -= 1;
      }
      dlogits.Store(i, count, target < 0 ? Splat(0) : slope * dloss);
    });
  });
}

}  // namespace

void AddLookupKernels(Binders& binders) {
  binders["embedding"] = BindEmbedding;
  binders["embedding_grad"] = BindEmbeddingGrad;
  binders["cross_entropy"] = BindCrossEntropy;
  binders["cross_entropy_grad"] = BindCrossEntropyGrad;
}

}  // namespace shardwright::cuda
