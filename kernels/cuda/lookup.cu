// Kernels with an operand of indices, none of which can lead them outside their
// operands.

#include <array>
#include <cmath>
#include <cstdint>

#include "shardwright/ir/nf4.h"
#include "shardwright/kernels/cuda/packs.h"
#include "shardwright/kernels/cuda/teams.h"

namespace shardwright::cuda {
namespace {

constexpr int kEmbeddingPacks = 4;

template <typename P>
Bound BindWholeEmbedding(const KernelCall& call) {
  const P table(call.inputs[0]);
  const int32_t* ids = call.inputs[1].As<int32_t>();
  const P y(call.outputs[0]);
  const int64_t rows = call.inputs[0].type.dim(0);
  const float absent = call.attributes.Bool("masked") ? 0 : NAN;
  const Teams<kEmbeddingPacks> teams(call.outputs[0].type);
  return BindGrid<kMaxTeamSize>(*call.stream, teams.grid(), [=] __device__() {
    const TeamRow<kEmbeddingPacks> token = teams.row();
    if (!token.exists()) return;
    const int64_t id = ids[token.index];
    typename P::Raw row[kEmbeddingPacks];
#pragma unroll
    for (auto& pack : row) pack = P::Narrow(Splat(absent));
    if (id >= 0 && id < rows) {
      token.ForEachPack([&](int p, int column) {
        row[p] = table.Fetch((id * token.width) + column);
      });
    }
    token.ForEachPack(
        [&](int p, int column) { *y.At(token.begin + column) = row[p]; });
  });
}

Bound BindAnyEmbedding(const KernelCall& call) {
  const Floats table(call.inputs[0]);
  const int32_t* ids = call.inputs[1].As<int32_t>();
  const Floats y(call.outputs[0]);
  const int64_t rows = call.inputs[0].type.dim(0);
  const float absent = call.attributes.Bool("masked") ? 0 : NAN;
  const int64_t width = call.inputs[0].type.dim(1);
  return BindRowPacks(*call.stream, call.inputs[1].type.elements(), width,
                      [=] __device__(int64_t token, int64_t column, int count) {
                        const int64_t id = ids[token];
                        y.Store((token * width) + column, count,
                                id >= 0 && id < rows
                                    ? table.Load((id * width) + column, count)
                                    : Splat(absent));
                      });
}

Bound BindEmbedding(const KernelCall& call) {
  const TensorType& y = call.outputs[0].type;
  if (!HasWholePacks(call, y.dim(-1)) ||
      !Teams<kEmbeddingPacks>::Hold(y.dim(-1))) {
    return BindAnyEmbedding(call);
  }
  return WithPacks(y.dtype,
                   [&]<typename P>(P) { return BindWholeEmbedding<P>(call); });
}

// A word of codes makes one pack, so a warp reads and writes whole lines. The
// levels lie in shared memory, where lanes can look up different ones at once.
Bound BindWidenNf4(const KernelCall& call) {
  constexpr int kThreadWords = 4;
  constexpr int64_t kWords = int64_t{kThreadWords} * kMaxBlockThreads;
  constexpr int64_t kGroupWords = nf4::kGroupBlocks * nf4::kBlockWords;
  static_assert(kGroupWords % kWords == 0, "A CUDA block has one spread.");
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
        const float spread = spreads[BlockIndex() * kWords / kGroupWords];
        const float middle = *mean;
#pragma unroll
        for (int turn = 0; turn < kThreadWords; ++turn) {
          const int64_t word = (BlockIndex() * kWords) +
                               ((turn * kMaxBlockThreads) + ThreadIndex());
          if (word * kPack >= elements) break;
          const int64_t block = word / nf4::kBlockWords;
          const float scale = fmaf(scale_levels[scales[block]], spread, middle);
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
  binders["widen_nf4"] = BindWidenNf4;
}

}  // namespace shardwright::cuda
