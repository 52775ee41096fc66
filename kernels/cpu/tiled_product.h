#ifndef SHARDWRIGHT_KERNELS_CPU_TILED_PRODUCT_H_
#define SHARDWRIGHT_KERNELS_CPU_TILED_PRODUCT_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/kernels/cpu/gemm.h"
#include "shardwright/kernels/cpu/simd/floats.h"
#include "shardwright/runtime/cpu/thread_pool.h"
#include "shardwright/runtime/kernel.h"

namespace shardwright::cpu {

// The sizes of a product or of a block of one.
struct Extent {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;

  auto operator<=>(const Extent&) const = default;
};

struct Matrix {
  Floats data;
  Gemm::Layout layout;

  Matrix From(int64_t row, int64_t column) const {
    return {data + layout.Offset(row, column), layout};
  }
};

Matrix MatrixOf(const Buffer& buffer, bool transposed);

// c [m, n] = a [m, k] x b [k, n], or += with `accumulate`.
struct Product {
  // Parts of a product whose batch is 1: some rows of the result, and some
  // terms of every sum.
  Product RowsFrom(int64_t first, int64_t count) const;
  Product DepthFrom(int64_t first, int64_t count) const;

  int64_t batch = 1;
  Extent size;
  Matrix a;
  Matrix b;
  Matrix c;
  bool accumulate = false;

  // The rest is optional, and only for sizes that do not vary.
  Floats addend;  // Laid out as c, and added to in its place.
  Floats bias;    // Added to each row.
  // activated, laid out as c, = activation(c).
  void (*activation)(Floats x, Floats y, int64_t count) = nullptr;
  Floats activated;
};

// Which size of a product is known only at run time.
enum class Varying : uint8_t { kNothing, kRows, kDepth };

// Cuts a product into tiles of the result, one task each. A tile is one call of
// oneDNN on the operands where they lie, if oneDNN can do that. If not, as for
// f16, and for bf16 on most processors, it is staged: widened block by block to
// fp32 in workspace.
//
// oneDNN's code is made in advance, for fixed sizes. So where a size varies, a
// tile goes to our kernel for AVX-512 or AVX2, which takes any. Where neither
// suits, the size is cut further, into powers of two, and nothing is padded.
class TiledProduct {
 public:
  // It will use the threads and the workspace of `call`. Its tiles suit `share`
  // of those threads, if it runs together with other products.
  static absl::StatusOr<TiledProduct> Create(const Product& largest,
                                             Varying varying,
                                             const KernelCall& call,
                                             double share = 1);

  // Runs group(0) to group(count - 1), with no wait between them. Each differs
  // from the largest only in its addresses and in the size that varies, which
  // may be 0.
  absl::Status RunGroups(ThreadPool& pool, int64_t count,
                         absl::FunctionRef<Product(int64_t)> group) const;

  // Runs the largest of each, with no wait between them.
  static absl::Status RunAll(ThreadPool& pool,
                             std::span<const TiledProduct> products);

 private:
  enum class Method : uint8_t { kAvx512, kAvx2, kDirect, kStaged };

  TiledProduct(const Product& largest, Varying varying, Method method,
               int64_t limit, const KernelCall& call, double share);

  int64_t TaskCount(const Product& product) const;
  absl::Status RunTask(const Product& product, int64_t task, int thread) const;

  // Makes any Gemm that a call will need. Fails if one cannot be made or does
  // not fit in a thread's share of the workspace.
  absl::Status Prepare();
  absl::Status AddGemm(const Extent& size);
  absl::Status CheckFits(int64_t bytes) const;

  bool staged() const { return method_ == Method::kStaged; }

  // A thread's share of the workspace holds blocks of a, b and c if the product
  // is staged, and then oneDNN's scratch.
  int64_t StagedBytes() const;
  Product Staged(const Extent& size, int thread) const;

  absl::Status Stage(const Product& tile, int thread) const;
  absl::Status Multiply(const Product& p, int thread) const;
  absl::Status CallGemm(const Product& p, int thread) const;

  Product largest_;
  Varying varying_;
  Method method_;
  int threads_;
  Extent block_;  // With the whole depth, unless Gemm takes that in pieces.
  std::byte* workspace_;
  int64_t share_;
  std::map<Extent, Gemm> gemms_;
};

}  // namespace shardwright::cpu

#endif  // SHARDWRIGHT_KERNELS_CPU_TILED_PRODUCT_H_
