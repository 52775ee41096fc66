// The emulated tensor-core instructions, through the tiles that attention
// builds on them.

#include <cstring>

#include "catch2/generators/catch_generators.hpp"
#include "shardwright/tests/cuda/gpus.h"
#include "shardwright/tests/rig/cuda_language.h"
#include "shardwright/tests/rig/rig.h"
// After the language.
#include "shardwright/kernels/cuda/flash/tiles.h"

namespace shardwright::cuda::flash {
namespace {

constexpr int kSide = 64;
using Square = Tile<DType::kBF16, kSide>;
using Matrix = std::vector<float>;

enum class Mistake : uint8_t { kNone, kNoWait, kNoBarrier, kEarlyRefill };

// Small integers, so that every product is exact.
float Entry(int row, int column) {
  return static_cast<float>(
      (((7 * row) + (column * column) + (row * column)) % 3) - 1);
}

// x x^T x by its definition.
Matrix Expected() {
  Matrix result(size_t{kSide} * kSide);
  for (int i = 0; i < kSide; ++i) {
    for (int j = 0; j < kSide; ++j) {
      float dot = 0;
      for (int k = 0; k < kSide; ++k) dot += Entry(i, k) * Entry(j, k);
      for (int k = 0; k < kSide; ++k)
        result[(i * kSide) + k] += dot * Entry(j, k);
    }
  }
  return result;
}

template <typename Body>
absl::StatusOr<Matrix> RunOnSquare(bool reverse, Body body) {
  rig::Configure({.reverse = reverse});
  const std::vector<Backend> ranks = OpenRanks(1);
  std::vector<uint16_t> x(size_t{kSide} * kSide);
  for (int i = 0; i < std::ssize(x); ++i)
    x[i] = FloatToBFloat16(Entry(i / kSide, i % kSide));
  const Memory input = Upload(ranks[0], x);
  const Memory output = Upload(ranks[0], Matrix(x.size()));
  const HeadRows rows = {reinterpret_cast<uint16_t*>(input.get()), kSide, kSide,
                         kSide, true};
  auto* result = reinterpret_cast<float*>(output.get());
  const auto stream = NewStream(ranks[0]);
  SW_ASSIGN_OR_RETURN(const Kernel kernel,
                      BindGrid(*stream, {1, kThreads, kSide * Square::kPitch},
                               [=] { body(rows, result); }));
  SW_RETURN_IF_ERROR(kernel());
  SW_RETURN_IF_ERROR(stream->Synchronize());
  return Download<float>(*stream, result, std::ssize(x));
}

Matrix Multiply(Mistake mistake, bool reverse) {
  return Must(RunOnSquare(reverse, [=](const HeadRows& x, float* result) {
    const Square tile;
    tile.Load<kSide>(x);
    if (mistake != Mistake::kNoWait) WaitForCopies();
    if (mistake != Mistake::kNoBarrier) __syncthreads();
    const int first = Warp() * kStripRows;
    using Strip = WarpMatrix<1, kSide>;
    Strip sums;
    tile.Accumulate(tile.From(first).Dot<1, kSide>(tile), sums);
    // With no barrier before it, other warps may still be reading.
    if (mistake == Mistake::kEarlyRefill) tile.Load<kSide>(x);
    sums.ForEach([&](float value, int r, int c) {
      result[((first + Strip::Row(r)) * kSide) + Strip::Column(c)] = value;
    });
  }));
}

TEST_CASE("products on the emulated tensor cores are exact") {
  CHECK(Multiply(Mistake::kNone, GENERATE(false, true)) == Expected());
}

TEST_CASE("a missing wait or barrier around an asynchronous copy shows") {
  const Mistake mistake =
      GENERATE(Mistake::kNoWait, Mistake::kNoBarrier, Mistake::kEarlyRefill);
  CHECK(Multiply(mistake, GENERATE(false, true)) != Expected());
}

TEST_CASE("a wait for batches of copies leaves the latest ones in flight") {
  const Matrix arrived =
      Must(RunOnSquare(false, [](const HeadRows& x, float* result) {
        if (ThreadIndex() != 0) return;
        // The last copy is in no batch.
        for (int i = 0; i < 4; ++i) {
          CommitCopies();
          CopyAsync(shared_memory + i, x.data, true);
        }
        WaitForBatches<1>();
        for (int i = 0; i < 4; ++i) {
          const void* slot = shared_memory + i;
          result[i] = std::memcmp(slot, x.data, 16) == 0 ? 1 : 0;
        }
      }));
  CHECK(Matrix(arrived.begin(), arrived.begin() + 4) == Matrix{1, 1, 0, 0});
}

TEST_CASE("a tensor-core instruction that breaks a rule fails") {
  const auto loads = [](int pitch, int shift) {
    return RunOnSquare(
               false,
               [=](const HeadRows& /*x*/, float* /*result*/) {
                 const int offset = (Lane() * pitch) + shift;
                 LoadMatrices(reinterpret_cast<std::byte*>(shared_memory) +
                              offset);
               })
        .ok();
  };
  CHECK(loads(Square::kPitch, 0));
  CHECK_FALSE(loads(128, 0));             // All rows lie in the same banks.
  CHECK_FALSE(loads(Square::kPitch, 8));  // Misaligned.
  CHECK_FALSE(loads(Square::kPitch, kSide * Square::kPitch));
  CHECK_FALSE(RunOnSquare(false, [](const HeadRows& x, float* /*result*/) {
                CopyAsync(static_cast<void*>(shared_memory), x.data + 1, true);
              }).ok());
  CHECK_FALSE(RunOnSquare(false, [](const HeadRows& /*x*/, float* /*result*/) {
                (Lane() == 3 ? LoadMatrices
                             : LoadTransposed)(shared_memory + Lane());
              }).ok());
}

}  // namespace
}  // namespace shardwright::cuda::flash
