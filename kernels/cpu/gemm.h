#ifndef SHARDWRIGHT_KERNELS_CPU_GEMM_H_
#define SHARDWRIGHT_KERNELS_CPU_GEMM_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

struct dnnl_memory;
struct dnnl_primitive;
struct dnnl_stream;

namespace shardwright::cpu {

// A matmul for one shape, run wholly on the calling thread: oneDNN's, or where
// that is slower, ours. oneDNN's own threads are OpenMP's, which spin and would
// starve other ranks.
class Gemm {
 public:
  // How a matrix lies in memory.
  struct Layout {
    bool narrow = false;  // bf16, not f32.
    int64_t stride = 0;   // Between rows, or between columns if transposed.
    bool transposed = false;

    int64_t Offset(int64_t row, int64_t column) const {
      return transposed ? (column * stride) + row : (row * stride) + column;
    }
  };

  // c [m, n] = a [m, k] x b [k, n], or += with `accumulate`.
  struct Problem {
    int64_t m = 0;
    int64_t n = 0;
    int64_t k = 0;
    Layout a;
    Layout b;
    Layout c;
    bool accumulate = false;
    bool bias = false;  // Whether a row of the type of c is added to each.
  };

  // Up to `threads` threads may run it at once. Fails for bf16 on a processor
  // that has no instructions for it.
  static absl::StatusOr<Gemm> Create(const Problem& problem, int threads);

  int64_t scratch_bytes() const { return scratch_bytes_; }

  absl::Status Run(int thread, void* a, void* b, void* c, void* bias,
                   std::byte* scratch) const;

 private:
  // oneDNN's handles hold the operands' addresses, so each thread has its own.
  struct Handles {
    std::shared_ptr<dnnl_stream> stream;
    std::vector<std::shared_ptr<dnnl_memory>> memories;
  };

  std::optional<Problem> for_avx2_;  // In place of the next two.
  std::shared_ptr<dnnl_primitive> primitive_;
  std::vector<Handles> handles_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_GEMM_H_
