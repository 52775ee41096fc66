#include <array>
#include <cstdint>

#include "shardwright/kernels/cuda/block.h"
#include "shardwright/kernels/cuda/ragged.h"

namespace shardwright::cuda {
namespace {

using catalog::kRaggedSlotsPerRow;
using catalog::RaggedLayout;

// A block lists the samples of one row.
struct SampleLister {
  struct Sample {
    int start;
    int length;
  };
  static constexpr int kSharedBytes =
      kReduceBytes + (kRaggedSlotsPerRow * sizeof(Sample));

  SampleLister(const KernelCall& call, const Qkv& operands)
      : layout(RaggedLayoutOf(call)),
        workspace(call.workspace.data()),
        positions(call.inputs.back().As<int32_t>()),
        length(static_cast<int>(operands.q.type.dim(1))),
        strides{operands.q.stride, operands.k.stride,
                operands.q.type.dim(2) * operands.q.type.dim(3),
                operands.q.type.dim(2)} {}

  __device__ void operator()() const {
    const int64_t origin = BlockIndex() * length;
    const int32_t* position = positions + origin;
    const auto shortest = static_cast<int>(layout.shortest);
    // At most one long sample starts in each stretch of `shortest` tokens.
    auto* found = reinterpret_cast<Sample*>(SharedFloats() + kMaxBlockThreads);
    if (ThreadIndex() < kRaggedSlotsPerRow) found[ThreadIndex()] = {};
    const bool regular = CountsUp(position);
    __syncthreads();

    auto* taken = reinterpret_cast<uint8_t*>(workspace + layout.taken) + origin;
    for (int i = ThreadIndex(); i < length; i += BlockThreads()) {
      const int start = regular ? i - position[i] : length;
      const bool is_long = start <= length - shortest &&
                           position[start + shortest - 1] == shortest - 1;
      taken[i] = is_long ? 1 : 0;
      if (is_long && (i + 1 == length || position[i + 1] == 0)) {
        found[start / shortest] = {start, i + 1 - start};
      }
    }
    __syncthreads();
    if (ThreadIndex() != 0) return;

    int64_t slot = BlockIndex() * kRaggedSlotsPerRow;
    const int64_t end = slot + kRaggedSlotsPerRow;
    for (int i = 0; i < kRaggedSlotsPerRow; ++i) {
      if (found[i].length == 0) continue;
      Write(slot++, origin + found[i].start, found[i].length);
    }
    // Empty slots stand at the row's end, so that offsets never fall.
    while (slot < end) Write(slot++, origin + length, 0);
    if (end == layout.slots) WriteOffsets(end, origin + length);
  }

  // Whether each position is 0 or one more than the one before.
  __device__ bool CountsUp(const int32_t* position) const {
    float breaks = 0;
    for (int i = ThreadIndex(); i < length; i += BlockThreads()) {
      const int64_t next = i == 0 ? 0 : int64_t{position[i - 1]} + 1;
      if (position[i] != 0 && position[i] != next) breaks = 1;
    }
    return BlockReduce<Add>(breaks) == 0;
  }

  __device__ void Write(int64_t slot, int64_t token, int tokens) const {
    reinterpret_cast<int32_t*>(workspace + layout.lengths)[slot] = tokens;
    WriteOffsets(slot, token);
  }

  __device__ void WriteOffsets(int64_t slot, int64_t token) const {
    for (int i = 0; i < RaggedLayout::kOffsetArrays; ++i) {
      reinterpret_cast<int64_t*>(workspace + (i * layout.offsets_pitch))[slot] =
          token * strides[i];
    }
  }

  RaggedLayout layout;
  std::byte* workspace;
  const int32_t* positions;
  int length;
  std::array<int64_t, RaggedLayout::kOffsetArrays>
      strides;  // From one token to the next.
};

}  // namespace

Bound BindListSamples(const KernelCall& call) {
  return BindGrid(*call.stream,
                  {.blocks = call.inputs[0].type.dim(0),
                   .shared_bytes = SampleLister::kSharedBytes},
                  SampleLister(call, Qkv::Operands(call)));
}

Bound BindCopyStats(const KernelCall& call) {
  const bool backward = call.op == "attention_grad";
  const Buffer& whole = backward ? call.inputs[4] : call.outputs[1];
  const int64_t heads = whole.type.dim(1);
  const int64_t length = whole.type.dim(2);
  const RaggedLayout layout = RaggedLayoutOf(call);
  auto* lse = whole.As<float>();
  auto* stats = reinterpret_cast<float*>(&call.workspace[layout.stats]);
  const auto* taken = reinterpret_cast<uint8_t*>(&call.workspace[layout.taken]);
  return BindEach(
      *call.stream, whole.type.elements(), [=] __device__(int64_t i) {
        const int64_t head = i / length;
        const int64_t token = (head / heads * length) + (i % length);
        float& stat = stats[(token * heads) + (head % heads)];
        if (backward) {
          stat = lse[i];
        } else if (taken[token] != 0) {
          lse[i] = stat;
        }
      });
}

}  // namespace shardwright::cuda
