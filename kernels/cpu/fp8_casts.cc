// The casts to fp8. They round as a GPU does, so that a run in fp8 can be tried
// and tested without one, and they are not meant to be fast.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <mutex>
#include <vector>

#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/fp8_calls.h"

namespace shardwright::cpu {
namespace {

constexpr int64_t kFp8Run = 256;
using Fp8Values = std::array<std::array<float, kFp8Run>, 2>;  // By value.
using Fp8Codes = std::array<std::array<uint8_t, kFp8Run>, 2>;

// Computes a producer's values with the loops of the single ops, and so gives
// the bits that a chain would.
class Fp8Producer {
 public:
  Fp8Producer(const KernelCall& call, fp8::Producer producer)
      : producer_(producer) {
    for (int i = 0; i < fp8::OperandCount(producer); ++i)
      operands_[i] = FloatsOf(call.inputs[i]);
  }

  void operator()(int64_t start, int64_t count, Fp8Values& values) const {
    const Floats gate = operands_[0] + start;
    if (producer_ == fp8::Producer::kNone) {
      convert_(gate, values[0].data(), count);
      return;
    }
    std::array<uint16_t, kFp8Run> halves;
    const Floats rounded(halves.data(), gate.dtype());
    const Floats up = operands_[1] + start;
    silu_(gate, rounded, count);
    if (producer_ == fp8::Producer::kSwiglu) {
      mul_(rounded, 1, up, 1, rounded, count);
    } else {
      const Floats dy = operands_[2] + start;
      mul_(dy, 1, rounded, 1, rounded, count);
      convert_(rounded, values[1].data(), count);
      mul_(dy, 1, up, 1, rounded, count);
      silu_grad_(rounded, 1, gate, 1, rounded, count);
    }
    convert_(rounded, values[0].data(), count);
  }

 private:
  using Unary = decltype(ElementLoops::Unary::run);
  using Binary = decltype(ElementLoops::Binary::run);

  fp8::Producer producer_;
  std::array<Floats, 3> operands_;
  Unary convert_ = ElementLoops::Get().convert;
  Unary silu_ = ElementLoops::Get().UnaryOf("silu");
  Binary mul_ = ElementLoops::Get().BinaryOf("mul");
  Binary silu_grad_ = ElementLoops::Get().BinaryOf("silu_grad");
};

// The bits of magnitudes are ordered as the magnitudes are, with NaN last.
uint32_t LargestMagnitudeBits(std::span<const float> values) {
  uint32_t largest = 0;
  for (const float value : values)
    largest = std::max(largest, std::bit_cast<uint32_t>(value) & 0x7fffffffU);
  return largest;
}

Work BindFp8Scale(const KernelCall& call) {
  const auto form = fp8::CastForm::Of(call.attributes);
  return [produce = Fp8Producer(call, form.producer), format = form.format,
          elements = call.inputs[0].type.elements(),
          scales = call.outputs](ThreadPool& pool) {
    std::mutex mutex;
    std::array<uint32_t, 2> amax = {};
    const auto scan = [&](int64_t start, int64_t size) {
      std::array<uint32_t, 2> own = {};
      Fp8Values values;
      for (int64_t done = 0; done < size; done += kFp8Run) {
        const int64_t count = std::min(kFp8Run, size - done);
        produce(start + done, count, values);
        for (size_t v = 0; v < scales.size(); ++v) {
          own[v] = std::max(
              own[v], LargestMagnitudeBits(std::span(values[v]).first(count)));
        }
      }
      const std::scoped_lock lock(mutex);
      amax = {std::max(amax[0], own[0]), std::max(amax[1], own[1])};
    };
    const absl::Status status = ForEachPiece(pool, elements, kGrain, scan);
    for (size_t v = 0; v < scales.size(); ++v) {
      *scales[v].As<float>() =
          fp8::ScaleFor(format, std::bit_cast<float>(amax[v]));
    }
    return status;
  };
}

// Writes the codes of up to kFp8Run elements from a row and a column on.
void WriteFp8Run(const fp8::CastTargets& to, int value, int64_t row,
                 int64_t column, int64_t count, const uint8_t* codes) {
  const int64_t start = (row * to.columns) + column;
  if (to.straight[value] != nullptr && start < to.elements) {
    std::copy_n(codes, std::min(count, to.elements - start),
                to.straight[value] + start);
  }
  if (to.transposed[value] == nullptr) return;
  uint8_t* const first = to.transposed[value] + (column * to.rows) + row;
  for (int64_t i = 0; i < count; ++i) first[i * to.rows] = codes[i];
}

// Work that writes what encode(start, count, codes) gives. A task is a tile
// whose transposed rows are whole cache lines.
template <typename Encode>
Work OverFp8Tiles(const fp8::CastTargets& to, int values,
                  const Encode& encode) {
  constexpr int64_t kRows = 64;
  const int64_t across = CeilDiv(to.columns, kFp8Run);
  const auto write_tile = [=](int64_t tile) {
    const int64_t column = tile % across * kFp8Run;
    const int64_t width = std::min(kFp8Run, to.columns - column);
    const int64_t first = tile / across * kRows;
    for (int64_t row = first; row < std::min(first + kRows, to.rows); ++row) {
      const int64_t start = (row * to.columns) + column;
      Fp8Codes codes = {};
      if (start < to.elements)
        encode(start, std::min(width, to.elements - start), codes);
      for (int value = 0; value < values; ++value)
        WriteFp8Run(to, value, row, column, width, codes[value].data());
    }
  };
  return OverRows(CeilDiv(to.rows, kRows) * across, kRows * kFp8Run,
                  write_tile);
}

Work BindToFp8(const KernelCall& call) {
  const auto form = fp8::CastForm::Of(call.attributes);
  const int count = fp8::ValueCount(form.producer);
  const std::vector<Buffer> scales(call.inputs.end() - count,
                                   call.inputs.end());
  const auto encode = [produce = Fp8Producer(call, form.producer), scales,
                       format = form.format](int64_t start, int64_t size,
                                             Fp8Codes& codes) {
    Fp8Values values;
    produce(start, size, values);
    for (size_t v = 0; v < scales.size(); ++v) {
      const float inverse = 1 / *scales[v].As<float>();
      for (int64_t i = 0; i < size; ++i)
        codes[v][i] = ToFloat8(format, values[v][i] * inverse);
    }
  };
  return OverFp8Tiles(fp8::CastTargets::Of(call, form, kFp8Run), count, encode);
}

Work BindTransposeFp8(const KernelCall& call) {
  return OverFp8Tiles(fp8::CastTargets::Of(call, fp8::kTransposeForm, kFp8Run),
                      1,
                      [x = call.inputs[0].As<uint8_t>()](
                          int64_t start, int64_t size, Fp8Codes& codes) {
                        std::copy_n(x + start, size, codes[0].data());
                      });
}

}  // namespace

void AddFp8CastKernels(Binders& binders) {
  binders[std::string(fp8::kScaleOp)] = BindFp8Scale;
  binders[std::string(fp8::kCastOp)] = BindToFp8;
  binders[std::string(fp8::kTransposeOp)] = BindTransposeFp8;
}

}  // namespace shardwright::cpu
