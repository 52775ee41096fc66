// Products with few rows. Each task streams through its own part of b.

#include <algorithm>
#include <array>
#include <vector>

#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"
#include "shardwright/kernels/cpu/simd/stream_loops.h"
#include "shardwright/kernels/products.h"

namespace shardwright::cpu {
namespace {

// Some columns of one product's result.
class MatvecStrip {
 public:
  // A task keeps so many rows and columns of sums on its stack.
  static constexpr int64_t kRows = 16;
  static constexpr int64_t kColumns = 512;

  MatvecStrip(const ProductCall& p, int64_t first, int64_t columns)
      : a_(RowsOf(p.a)),
        b_(p.transpose_b ? RowsOf(p.b).From(first)
                         : RowsOf(p.b).From(0, first)),
        c_(RowsOf(p.c).From(0, first)),
        addend_(p.addend ? RowsOf(*p.addend).From(0, first) : Rows()),
        bias_(p.bias ? FloatsOf(*p.bias) + first : Floats()),
        rows_(p.c.type.dim(0)),
        columns_(columns),
        multiply_(p.transpose_b ? StreamLoops::Get().add_dots
                                : StreamLoops::Get().add_multiples) {}

  void Run() const {
    const ElementLoops& loops = ElementLoops::Get();
    alignas(64) std::array<float, kRows * kColumns> memory;
    const Rows sums{memory.data(), columns_};
    for (int64_t first = 0; first < rows_; first += kRows) {
      const int64_t rows = std::min(kRows, rows_ - first);
      std::fill_n(memory.begin(), rows * columns_, 0.0F);
      multiply_(a_.From(first), b_, sums, {rows, columns_, a_.stride});
      for (int64_t i = 0; i < rows; ++i) {
        if (bias_.data() != nullptr) loops.accumulate(bias_, sums[i], columns_);
        if (addend_.first.data() != nullptr)
          loops.accumulate(addend_[first + i], sums[i], columns_);
        loops.convert(sums[i], c_[first + i], columns_);
      }
    }
  }

 private:
  Rows a_, b_, c_, addend_;
  Floats bias_;
  int64_t rows_;
  int64_t columns_;
  decltype(StreamLoops::add_dots) multiply_;
};

// A strip of a transposed b is one run of memory, and two for each thread keep
// them level. A strip of a plain b is a piece of every row, so it is as wide
// as the threads allow.
int64_t StripWidth(const ProductCall& product, int threads) {
  constexpr int64_t kMultiple = 16;
  const int64_t columns = product.c.type.dim(1);
  const int64_t strips =
      RoundUp(std::max<int64_t>(CeilDiv(columns, MatvecStrip::kColumns),
                                product.transpose_b ? 2 * threads : 1),
              threads);
  return RoundUp(CeilDiv(columns, strips), kMultiple);
}

Work BindMatvec(const KernelCall& call) {
  std::vector<MatvecStrip> strips;
  for (const ProductCall& product : ProductsOf(call)) {
    const int64_t columns = product.c.type.dim(1);
    const int64_t width = StripWidth(product, ThreadsOf(call));
    for (int64_t first = 0; first < columns; first += width)
      strips.emplace_back(product, first, std::min(width, columns - first));
  }
  return [strips = std::move(strips)](ThreadPool& pool) {
    pool.Run(std::ssize(strips),
             [&](int64_t task, int /*thread*/) { strips[task].Run(); });
    return absl::OkStatus();
  };
}

}  // namespace

void AddMatvecKernels(Binders& binders) { binders["matvec"] = BindMatvec; }

}  // namespace shardwright::cpu
