#ifndef SHARDWRIGHT_KERNELS_CUDA_GROUPED_PROBLEM_H_
#define SHARDWRIGHT_KERNELS_CUDA_GROUPED_PROBLEM_H_

#include <array>
#include <cstdint>

#include "absl/status/statusor.h"
#include "shardwright/ir/limits.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright::cuda::grouped {

// The three products of a linear layer, whose weight is [outputs, inputs].
enum class Product : uint8_t {
  kForward,         // c = a x transpose(b), with a b for each group.
  kInputGradient,   // c = a x b, with a b for each group.
  kWeightGradient,  // c = transpose(a) x b, with a c for each group.
};

// A matrix in device memory, whose rows follow each other without gaps.
struct Matrix {
  void* data = nullptr;
  int height = 0;
  int width = 0;
};

// A grouped matmul on 16-bit factors, as its kernels take it for an argument.
struct Problem {
  // Fails for sizes that the kernels cannot count in 32 bits.
  static absl::StatusOr<Problem> Of(const KernelCall& call);

  Product product = Product::kForward;
  DType dtype = DType::kBF16;
  DType result_dtype = DType::kBF16;
  // One of these is the first group's, and `of_group` has every group's data.
  Matrix a;
  Matrix b;
  Matrix c;
  std::array<void*, kMaxGroups> of_group = {};
  int groups = 0;
  int rows = 0;                      // Over all groups.
  const int32_t* offsets = nullptr;  // From the first of `groups` on.
  const int32_t* sources = nullptr;  // Null unless a factor is gathered.
  // Null, or what is added. For a weight's gradient that is c itself.
  const void* addend = nullptr;
  // Whether every row begins on a multiple of 16 bytes.
  bool factors_aligned = false;
  bool result_aligned = false;  // And so the addend.
};

}  // namespace shardwright::cuda::grouped

#endif  // SHARDWRIGHT_KERNELS_CUDA_GROUPED_PROBLEM_H_
