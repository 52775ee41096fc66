// Kernels with an operand of indices, none of which can lead them outside their
// operands.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "shardwright/ir/nf4.h"
#include "shardwright/kernels/cuda/block.h"

namespace shardwright::cuda {
namespace {

Bound BindEmbedding(const KernelCall& call) {
  const Floats table(call.inputs[0]);
  const int32_t* ids = call.inputs[1].As<int32_t>();
  const Floats y(call.outputs[0]);
  const int64_t rows = call.inputs[0].type.dim(0);
  const int64_t width = call.inputs[0].type.dim(1);
  return BindRowPacks(*call.stream, call.inputs[1].type.elements(), width,
                      [=] __device__(int64_t token, int64_t column, int count) {
                        const int64_t id = ids[token];
                        y.Store((token * width) + column, count,
                                id >= 0 && id < rows
                                    ? table.Load((id * width) + column, count)
                                    : Splat(NAN));
                      });
}

// Each warp owns some columns of every so many rows of the table, which spreads
// the frequent ids over the warps. It scans all the ids, and adds the rows of
// dy that are its own. That needs no atomics, and so the sums are in token
// order on every run. The forms with an addend have it in front.
Bound BindEmbeddingGrad(const KernelCall& call) {
  constexpr int64_t kPatchWidth = int64_t{kWarpSize} * kPack;
  constexpr int64_t kWarpsToFillGpu = 8192;
  const Floats addend =
      call.op == "embedding_grad" ? Floats() : Floats(call.inputs[0]);
  const bool in_place = call.inputs[0].data == call.outputs[0].data;
  const Floats dy(call.inputs.end()[-2]);
  const int32_t* ids = call.inputs.back().As<int32_t>();
  const Floats table(call.outputs[0]);
  const int64_t tokens = call.inputs.back().type.elements();
  const int64_t rows = call.outputs[0].type.dim(0);
  const int64_t width = call.outputs[0].type.dim(1);
  const int64_t across = CeilDiv(width, kPatchWidth);
  const auto owners = static_cast<int64_t>(std::bit_floor(
      static_cast<uint64_t>(std::min(rows, CeilDiv(kWarpsToFillGpu, across)))));
  const int64_t threads = owners * across * kWarpSize;
  return BindEach(*call.stream, threads, [=] __device__(int64_t n) {
    const int64_t warp = n / kWarpSize;
    const int64_t lane = n % kWarpSize;
    const int64_t owner = warp / across;
    const int64_t column = (warp % across * kPatchWidth) + (lane * kPack);
    const int count = Remaining(column, width, kPack);
    for (int64_t row = owner; !in_place && row < rows; row += owners) {
      const int64_t place = (row * width) + column;
      table.Store(place, count,
                  addend.present() ? addend.Load(place, count) : Splat(0));
    }
    // A frequent id comes again and again, so the latest row stays in
    // registers.
    int64_t held = -1;
    Pack sum = Splat(0);
    for (int64_t first = 0; first < tokens; first += kWarpSize) {
      const int64_t id = first + lane < tokens ? ids[first + lane] : -1;
      const bool own = id >= 0 && id < rows && (id & (owners - 1)) == owner;
      for (unsigned hits = __ballot_sync(kAllLanes, own); hits != 0;
           hits &= hits - 1) {
        const int64_t token = first + __ffs(static_cast<int>(hits)) - 1;
        if (const int64_t place = (ids[token] * width) + column;
            place != held) {
          if (held >= 0) table.Store(held, count, sum);
          held = place;
          sum = table.Load(held, count);
        }
        sum = sum + dy.Load((token * width) + column, count);
      }
    }
    if (held >= 0) table.Store(held, count, sum);
  });
}

// The operands that all the cross-entropy ops begin with. All the threads of a
// row's block make each call.
class Logits {
 public:
  struct Loss {
    float loss;
    float lse;
  };

  explicit Logits(const KernelCall& call)
      : logits_(call.inputs[0]),
        targets_(call.inputs[1].As<int32_t>()),
        classes_(call.attributes.Int("classes")) {
    if (classes_ == 0) classes_ = call.inputs[0].type.dim(-1);
  }

  __device__ Loss LossOf(const Row& row) const {
    const int64_t target = targets_[row.index];
    if (target < 0) return {0, 0};
    // Read before the threads meet, after which one may overwrite it.
    const float chosen =
        target < classes_ ? logits_[row.begin() + target] : NAN;
    const Exponentials e =
        SumExponentials(logits_, {row.index, classes_, row.stride});
    return {(e.max - chosen) + logf(e.sum), e.max + logf(e.sum)};
  }

  __device__ void WriteGradient(const Row& row, float lse, float dloss,
                                const Floats& dlogits) const {
    const int64_t target = targets_[row.index];
    row.ForEachPack([&](int64_t i, int64_t column, int count) {
      const int live = target < 0 ? 0 : Remaining(column, classes_, kPack);
      Pack slope = Exp(logits_.Load(i, live) - lse);
#pragma unroll
      for (int k = 0; k < kPack; ++k) {
        if (column + k == target) slope.at[k] -= 1;
        slope.at[k] = k < live ? slope.at[k] * dloss : 0;
      }
      dlogits.Store(i, count, slope);
    });
  }

 private:
  Floats logits_;
  const int32_t* targets_;
  int64_t classes_;
};

Bound BindCrossEntropy(const KernelCall& call) {
  const Logits logits(call);
  auto* losses = call.outputs[0].As<float>();
  auto* lses = call.outputs[1].As<float>();
  return BindRows(*call.stream, call.inputs[0].type, [=] __device__(Row row) {
    const Logits::Loss result = logits.LossOf(row);
    if (ThreadIndex() != 0) return;
    losses[row.index] = result.loss;
    lses[row.index] = result.lse;
  });
}

Bound BindCrossEntropyGrad(const KernelCall& call) {
  const Logits logits(call);
  const float* lses = call.inputs[2].As<float>();
  const float* dlosses = call.inputs[3].As<float>();
  const Floats dlogits(call.outputs[0]);
  return BindRows(*call.stream, call.inputs[0].type, [=] __device__(Row row) {
    logits.WriteGradient(row, lses[row.index], dlosses[row.index], dlogits);
  });
}

Bound BindCrossEntropyBoth(const KernelCall& call) {
  const Logits logits(call);
  const float* dlosses = call.inputs[2].As<float>();
  const Floats dlogits(call.outputs[0]);
  auto* losses = call.outputs[1].As<float>();
  return BindRows(*call.stream, call.inputs[0].type, [=] __device__(Row row) {
    const Logits::Loss result = logits.LossOf(row);
    if (ThreadIndex() == 0) losses[row.index] = result.loss;
    logits.WriteGradient(row, result.lse, dlosses[row.index], dlogits);
  });
}

// A word of codes makes one pack, so a warp reads and writes whole lines. The
// levels lie in shared memory, where lanes can look up different ones at once.
Bound BindWidenNf4(const KernelCall& call) {
  constexpr int kThreadWords = 4;
  constexpr int64_t kWords = int64_t{kThreadWords} * kMaxBlockThreads;
  constexpr int kLevelCount = nf4::kLevels.size();
  const nf4::Layout layout{call.outputs[0].type.elements()};
  const auto* words = call.inputs[0].As<uint32_t>();
  const auto* scales =
      reinterpret_cast<const uint8_t*>(words + layout.scales());
  const float* spreads = call.inputs[0].As<float>() + layout.spreads();
  const float* mean = call.inputs[0].As<float>() + layout.mean();
  const Floats y(call.outputs[0]);
  const int64_t elements = layout.elements;
  const std::array<float, kLevelCount> levels = nf4::kLevels;
  const std::array<float, 256> scale_levels = nf4::ScaleLevels();
  return BindGrid(
      *call.stream,
      {.blocks = CeilDiv(elements, kWords * kPack),
       .shared_bytes = sizeof(levels)},
      [=] __device__() {
        float* shared = SharedFloats();
        if (const int i = ThreadIndex(); i < kLevelCount) shared[i] = levels[i];
        __syncthreads();
#pragma unroll
        for (int turn = 0; turn < kThreadWords; ++turn) {
          const int64_t word = (BlockIndex() * kWords) +
                               ((turn * kMaxBlockThreads) + ThreadIndex());
          if (word * kPack >= elements) break;
          const int64_t block = word / nf4::kBlockWords;
          const float scale = fmaf(scale_levels[scales[block]],
                                   spreads[block / nf4::kGroupBlocks], *mean);
          const uint32_t codes = words[word];
          Pack values;
#pragma unroll
          for (int k = 0; k < kPack; ++k)
            values.at[k] = shared[(codes >> (4 * (k ^ 1))) & 15] * scale;
          y.Store(word * kPack, Remaining(word * kPack, elements, kPack),
                  values);
        }
      });
}

}  // namespace

void AddLookupKernels(Binders& binders) {
  binders["embedding"] = BindEmbedding;
  binders["embedding_grad"] = BindEmbeddingGrad;
  binders["embedding_grad_add"] = BindEmbeddingGrad;
  binders["embedding_grad_plus"] = BindEmbeddingGrad;
  binders["cross_entropy_both"] = BindCrossEntropyBoth;
  binders["cross_entropy"] = BindCrossEntropy;
  binders["cross_entropy_grad"] = BindCrossEntropyGrad;
  binders["widen_nf4"] = BindWidenNf4;
}

}  // namespace shardwright::cuda
