// The instructions of kernels/cuda/tensor_cores.h, as the PTX manual
// defines them.

#include "shardwright/kernels/cuda/tensor_cores.h"

#include <array>
#include <cmath>
#include <cstring>

#include "shardwright/tests/rig/fibers.h"

namespace shardwright::cuda {
namespace {

using rig::kLanes;
using rig::LaneOperands;

struct LoadOperands {
  const void* row;
  Fragment result;
};

template <bool Transposed>
const char* ExecuteLoad(const LaneOperands& lanes) {
  for (int matrix = 0; matrix < 4; ++matrix) {
    uint16_t elements[8][8];
    unsigned banks = 0;  // A bit for every four.
    for (int row = 0; row < 8; ++row) {
      const void* address =
          static_cast<LoadOperands*>(lanes[(8 * matrix) + row])->row;
      if (!rig::IsSharedChunk(address)) {
        return "ldmatrix was given a row that is misaligned or not in shared "
               "memory";
      }
      banks |= 1U << (reinterpret_cast<uintptr_t>(address) / 16 % 8);
      std::memcpy(elements[row], address, sizeof(elements[row]));
    }
    if (banks != 0xff) return "the rows of an ldmatrix have a bank conflict";
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto element = [&](int column) -> uint32_t {
        return Transposed ? elements[column][lane / 4]
                          : elements[lane / 4][column];
      };
      static_cast<LoadOperands*>(lanes[lane])->result.pair[matrix] =
          element(2 * (lane % 4)) | (element((2 * (lane % 4)) + 1) << 16);
    }
  }
  return nullptr;
}

struct ProductOperands {
  Sums* sums;
  Fragment a;
  std::array<uint32_t, 2> b;
};

template <DType Type>
const char* ExecuteProduct(const LaneOperands& lanes) {
  float a[16][16];
  float b[16][8];
  for (int lane = 0; lane < kLanes; ++lane) {
    const auto& own = *static_cast<ProductOperands*>(lanes[lane]);
    for (int half = 0; half < 2; ++half) {
      const int k = (2 * (lane % 4)) + half;
      const auto element = [&](uint32_t pair) {
        return Widen(Type, static_cast<uint16_t>(pair >> (16 * half)));
      };
      for (int i = 0; i < 4; ++i) {
        a[(lane / 4) + (8 * (i % 2))][k + (8 * (i / 2))] =
            element(own.a.pair[i]);
      }
      b[k][lane / 4] = element(own.b[0]);
      b[k + 8][lane / 4] = element(own.b[1]);
    }
  }
  for (int row = 0; row < 16; ++row) {
    float sums[8] = {};
    for (int k = 0; k < 16; ++k) {
      for (int column = 0; column < 8; ++column)
        sums[column] += a[row][k] * b[k][column];
    }
    for (int column = 0; column < 8; ++column) {
      const int lane = (4 * (row % 8)) + (column / 2);
      static_cast<ProductOperands*>(lanes[lane])
          ->sums->at[(2 * (row / 8)) + (column % 2)] += sums[column];
    }
  }
  return nullptr;
}

}  // namespace

void CopyAsync(void* shared, const void* global, bool present) {
  rig::StartCopy(shared, present ? global : nullptr);
}

void WaitForCopies() {
  rig::CommitCopies();
  rig::FinishCopies(0);
}

void CommitCopies() { rig::CommitCopies(); }

template <int Pending>
void WaitForBatches() {
  rig::FinishCopies(Pending);
}
template void WaitForBatches<0>();
template void WaitForBatches<1>();
template void WaitForBatches<2>();

Fragment LoadMatrices(const void* row) {
  LoadOperands operands{row};
  rig::ExecuteInWarp(ExecuteLoad<false>, &operands);
  return operands.result;
}

Fragment LoadTransposed(const void* row) {
  LoadOperands operands{row};
  rig::ExecuteInWarp(ExecuteLoad<true>, &operands);
  return operands.result;
}

void MultiplyAdd(DType dtype, Sums& sums, const Fragment& a, uint32_t b_upper,
                 uint32_t b_lower) {
  ProductOperands operands{&sums, a, {b_upper, b_lower}};
  rig::ExecuteInWarp(dtype == DType::kF16 ? ExecuteProduct<DType::kF16>
                                          : ExecuteProduct<DType::kBF16>,
                     &operands);
}

uint32_t RoundPair(DType dtype, float low, float high) {
  return Narrow(dtype, low) | (uint32_t{Narrow(dtype, high)} << 16);
}

float2 WidenPair(DType dtype, uint32_t pair) {
  return {Widen(dtype, static_cast<uint16_t>(pair)),
          Widen(dtype, static_cast<uint16_t>(pair >> 16))};
}

float Exp2(float x) { return std::exp2(x); }
float Reciprocal(float x) { return 1 / x; }

}  // namespace shardwright::cuda
