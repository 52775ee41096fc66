// Kernels that make or move elements without arithmetic.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "shardwright/kernels/cuda/floats.h"
#include "shardwright/kernels/cuda/strides.h"

namespace shardwright::cuda {
namespace {

Bound BindFill(const KernelCall& call) {
  const Buffer& output = call.outputs[0];
  const double value = call.attributes.Float("value");
  if (!IsFloat(output.type.dtype)) {
    auto* y = output.As<int32_t>();
    const auto integer = static_cast<int32_t>(value);
    return BindEach(*call.stream, output.type.elements(),
                    [=] __device__(int64_t i) { y[i] = integer; });
  }
  const Floats y(output);
  const auto real = static_cast<float>(value);
  return BindPacks(
      *call.stream, output.type.elements(),
      [=] __device__(int64_t i, int count) { y.Store(i, count, Splat(real)); });
}

Bound BindIota(const KernelCall& call) {
  const TensorType& type = call.outputs[0].type;
  const int64_t axis = call.attributes.Int("axis");
  const int64_t step = DenseStrides(type.shape)[axis];
  const int64_t size = type.dim(axis);
  auto* y = call.outputs[0].As<int32_t>();
  return BindEach(*call.stream, type.elements(), [=] __device__(int64_t i) {
    y[i] = static_cast<int32_t>(i / step % size);
  });
}

// Where the elements that a kernel moves are, or are to go.
struct Window {
  std::byte* data;
  Strides strides;
};

Window Dense(const Buffer& buffer) { return {buffer.As<std::byte>(), {}}; }

// The part of `buffer` that has `shape` and begins at `start` along `axis`.
Window Part(const Buffer& buffer, const Shape& shape, int64_t axis,
            int64_t start) {
  const Shape steps = DenseStrides(buffer.type.shape);
  return {buffer.As<std::byte>() +
              (start * steps[axis] * SizeOf(buffer.type.dtype)),
          Strides::Of(shape, steps)};
}

// Whether `window` consists of aligned 16-byte runs of `run` elements.
bool HasRuns(const Window& window, int64_t run) {
  const Strides& strides = window.strides;
  return reinterpret_cast<uintptr_t>(window.data) % sizeof(uint4) == 0 &&
         strides.step[0] == 1 &&
         (strides.last == 0 || strides.size[0] % run == 0) &&
         std::all_of(strides.step + 1, strides.step + 1 + strides.last,
                     [run](int64_t step) { return step % run == 0; });
}

template <typename Word>
Bound BindWords(Stream& stream, const TensorType& type, Window to,
                Window from) {
  const int64_t size = SizeOf(type.dtype);
  const int64_t run = sizeof(Word) / size;
  return BindEach(stream, type.elements() / run, [=] __device__(int64_t i) {
    *reinterpret_cast<Word*>(to.data + (to.strides(i * run) * size)) =
        *reinterpret_cast<const Word*>(from.data +
                                       (from.strides(i * run) * size));
  });
}

// Copies as many elements as `type` has, in the widest words that fit.
Bound BindMove(Stream& stream, const TensorType& type, const Window& to,
               const Window& from) {
  const int64_t run = sizeof(uint4) / SizeOf(type.dtype);
  if (type.elements() % run == 0 && HasRuns(to, run) && HasRuns(from, run)) {
    return BindWords<uint4>(stream, type, to, from);
  }
  return SizeOf(type.dtype) == 2 ? BindWords<uint16_t>(stream, type, to, from)
                                 : BindWords<uint32_t>(stream, type, to, from);
}

Bound BindBroadcast(const KernelCall& call) {
  const Buffer& x = call.inputs[0];
  const Buffer& y = call.outputs[0];
  return BindMove(
      *call.stream, y.type, Dense(y),
      {x.As<std::byte>(), Strides::Broadcasting(x.type.shape, y.type.shape)});
}

Bound BindSlice(const KernelCall& call) {
  const Buffer& y = call.outputs[0];
  return BindMove(
      *call.stream, y.type, Dense(y),
      Part(call.inputs[0], y.type.shape, call.attributes.Int("axis"),
           call.attributes.Int("start")));
}

Bound BindConcat(const KernelCall& call) {
  const int64_t axis = call.attributes.Int("axis");
  std::vector<Bound> moves;
  int64_t start = 0;
  for (const Buffer& x : call.inputs) {
    moves.push_back(BindMove(*call.stream, x.type,
                             Part(call.outputs[0], x.type.shape, axis, start),
                             Dense(x)));
    start += x.type.dim(axis);
  }
  return InSequence(std::move(moves));
}

// A transposition that changes which axis is innermost. `across` is the axis of
// the result that is innermost in the operand. A block turns one square tile in
// shared memory, so that its reads and its writes are both coalesced.
template <typename Word>
Bound BindTurn(const KernelCall& call, const Shape& from_steps, size_t across) {
  constexpr int kSide = kWarpSize;
  constexpr int kPitch = kSide + 1;  // Spreads a column over all banks.
  Shape rest = call.outputs[0].type.shape;
  const Shape to_steps = DenseStrides(rest);
  const int64_t height = std::exchange(rest[across], 1);
  const int64_t width = std::exchange(rest.back(), 1);
  const Strides from_plane = Strides::Of(rest, from_steps);
  const Strides to_plane = Strides::Of(rest, to_steps);
  const int64_t from_step = from_steps.back();
  const int64_t to_step = to_steps[across];
  const int64_t down = CeilDiv(height, kSide);
  const int64_t along = CeilDiv(width, kSide);
  const Word* x = call.inputs[0].As<Word>();
  Word* y = call.outputs[0].As<Word>();
  return BindGrid(*call.stream,
                  {.blocks = Elements(rest) * down * along,
                   .shared_bytes = kSide * kPitch * sizeof(uint32_t)},
                  [=] __device__() {
                    auto* tile = reinterpret_cast<uint32_t*>(SharedFloats());
                    const int64_t plane = BlockIndex() / (down * along);
                    const int64_t top = BlockIndex() / along % down * kSide;
                    const int64_t left = BlockIndex() % along * kSide;
                    const Word* from =
                        x + from_plane(plane) + (left * from_step) + top;
                    Word* to = y + to_plane(plane) + (top * to_step) + left;
                    const int lane = ThreadIndex() % kSide;
                    const int warp = ThreadIndex() / kSide;
                    const int warps = BlockThreads() / kSide;
                    const int rows = Remaining(top, height, kSide);
                    const int columns = Remaining(left, width, kSide);
                    for (int c = warp; c < columns && lane < rows; c += warps) {
                      tile[(lane * kPitch) + c] = from[(c * from_step) + lane];
                    }
                    __syncthreads();
                    for (int r = warp; r < rows && lane < columns; r += warps) {
                      to[(r * to_step) + lane] =
                          static_cast<Word>(tile[(r * kPitch) + lane]);
                    }
                  });
}

Bound BindTranspose(const KernelCall& call) {
  const Buffer& x = call.inputs[0];
  const Buffer& y = call.outputs[0];
  const Shape dense = DenseStrides(x.type.shape);
  Shape steps;
  for (const int64_t axis : call.attributes.Ints("permutation")) {
    steps.push_back(dense[axis]);
  }
  for (size_t axis = 0; axis + 1 < steps.size(); ++axis) {
    if (steps[axis] != 1 || y.type.shape[axis] == 1) continue;
    return SizeOf(y.type.dtype) == 2 ? BindTurn<uint16_t>(call, steps, axis)
                                     : BindTurn<uint32_t>(call, steps, axis);
  }
  return BindMove(*call.stream, y.type, Dense(y),
                  {x.As<std::byte>(), Strides::Of(y.type.shape, steps)});
}

}  // namespace

void AddLayoutKernels(Binders& binders) {
  binders["fill"] = BindFill;
  binders["iota"] = BindIota;
  binders["broadcast"] = BindBroadcast;
  binders["slice"] = BindSlice;
  binders["concat"] = BindConcat;
  binders["transpose"] = BindTranspose;
}

}  // namespace shardwright::cuda
