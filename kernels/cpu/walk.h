#ifndef SHARDWRIGHT_KERNELS_CPU_WALK_H_
#define SHARDWRIGHT_KERNELS_CPU_WALK_H_

#include <array>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "shardwright/ir/type.h"
#include "shardwright/kernels/dense_strides.h"
#include "shardwright/runtime/cpu/thread_pool.h"

namespace shardwright::cpu {

// For each axis, the elements between neighbours along it.
using Strides = std::vector<int64_t>;

// Visits the elements of a shape in runs, keeping track of their places in two
// strided tensors. Axes that can be merged are, so runs are as long as can be.
class Walk {
 public:
  using Pair = std::array<int64_t, 2>;

  struct Run {
    int64_t start = 0;  // In row-major order.
    int64_t size = 0;
    Pair places{};  // Of the run's first element in each tensor.
  };

  Walk(const Shape& shape, const Strides& first, const Strides& second);

  // The stride of each tensor within a run.
  const Pair& steps() const { return axes_.front().strides; }

  absl::Status ForEachRun(ThreadPool& pool,
                          absl::FunctionRef<void(const Run&)> body) const;

 private:
  struct Axis {
    int64_t size = 1;
    Pair strides{};
  };

  std::vector<Axis> axes_;  // Innermost first.
  int64_t elements_;
};

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_WALK_H_
