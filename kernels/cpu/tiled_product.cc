#include "shardwright/kernels/cpu/tiled_product.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <mutex>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/kernels/cpu/avx2_gemm.h"
#include "shardwright/kernels/cpu/avx512/gemm.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/processor.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"

namespace shardwright::cpu {
namespace {

// Tiles begin on multiples of this, which suits oneDNN's register blocks.
constexpr int64_t kTileMultiple = 64;

// Where a size varies, the pieces of a block read the same operand or add to
// the same result one after another. Up to this side, that stays in the cache.
constexpr int64_t kVaryingLimit = 256;

// Copies [rows, columns] between matrices that are both transposed, or neither.
void Convert(const Matrix& from, const Matrix& to, int64_t rows,
             int64_t columns) {
  if (from.layout.transposed) std::swap(rows, columns);
  const auto convert = ElementLoops::Get().convert;
  for (int64_t i = 0; i < rows; ++i) {
    convert(from.data + (i * from.layout.stride),
            to.data + (i * to.layout.stride), columns);
  }
}

// The tile, with no side above `limit`, that the threads get through soonest.
Extent ChooseTile(const Product& product, int threads, int64_t limit) {
  // A task also reads its rows of a and its columns of b, each at the cost of
  // so many elements of the result. oneDNN repacks a transposed b, so tasks
  // should not share its columns; it streams a plain b best in long rows.
  const int64_t row_cost = product.b.layout.transposed ? 8 : 16;
  const int64_t column_cost = product.b.layout.transposed ? 16 : 8;
  const auto [m, n, k] = product.size;
  const auto side = [](int64_t size, int64_t parts) {
    return std::min(size, RoundUp(CeilDiv(size, parts), kTileMultiple));
  };
  Extent best;
  int64_t least = INT64_MAX;
  for (int64_t down = 0; down < threads; ++down) {
    for (int64_t across = 0; across < threads; ++across) {
      const Extent tile{std::min(limit, side(m, CeilDiv(m, limit) + down)),
                        std::min(limit, side(n, CeilDiv(n, limit) + across)),
                        k};
      const int64_t tasks =
          product.batch * CeilDiv(m, tile.m) * CeilDiv(n, tile.n);
      const int64_t time = CeilDiv(tasks, threads) * (tile.m + column_cost) *
                           (tile.n + row_cost);
      if (time < least) {
        least = time;
        best = tile;
      }
    }
  }
  return best;
}

Extent ChooseBlock(Product product, Varying varying, bool cuts_depth,
                   int threads, int64_t limit) {
  const int64_t rows = product.size.m;
  // There may be only one row, so the columns alone must occupy the threads.
  if (varying == Varying::kRows) product.size.m = 1;
  Extent block = ChooseTile(product, threads, limit);
  if (varying == Varying::kRows) block.m = std::min(rows, limit);
  if (cuts_depth) block.k = std::min(block.k, limit);
  return block;
}

// The sizes that oneDNN is called with along an axis that is cut into blocks.
std::vector<int64_t> CallSizes(int64_t whole, int64_t block, bool varies) {
  if (!varies) return {block, ((whole - 1) % block) + 1};
  std::vector<int64_t> sizes;
  for (int64_t size = 1; size <= block; size *= 2) sizes.push_back(size);
  return sizes;
}

// Calls task(index, thread) across the pool, and returns the first failure.
absl::Status RunTasks(ThreadPool& pool, int64_t count,
                      absl::FunctionRef<absl::Status(int64_t, int)> task) {
  std::mutex mutex;
  absl::Status failure;
  pool.Run(count, [&](int64_t index, int thread) {
    const absl::Status status = task(index, thread);
    if (status.ok()) return;
    const std::scoped_lock lock(mutex);
    failure.Update(status);
  });
  return failure;
}

// Whether our kernel takes the product, and is faster than oneDNN's.
bool SuitsAvx512(const Product& product, Varying varying) {
  const DType dtype = product.a.data.dtype();
  if (dtype == DType::kF32) {
    return varying != Varying::kNothing && HasAvx512() &&
           !product.c.data.narrow();
  }
  if (dtype != DType::kBF16 || !HasBf16Dots() || HasAmx()) return false;
  // At fixed sizes it gains only where oneDNN would transpose a, as for a
  // weight's gradient.
  return varying != Varying::kNothing ||
         (product.a.layout.transposed && product.bias.data() == nullptr &&
          std::min(product.size.m, product.size.n) >= kTileMultiple);
}

avx512::GemmCall Avx512Call(const Product& p, const Extent& size) {
  return {.m = size.m,
          .n = size.n,
          .k = size.k,
          .a = {p.a.data, p.a.layout.stride},
          .transpose_a = p.a.layout.transposed,
          .b = {p.b.data, p.b.layout.stride},
          .transpose_b = p.b.layout.transposed,
          .c = {p.c.data, p.c.layout.stride},
          .accumulate = p.accumulate};
}

// At fixed sizes, Gemm calls that kernel by itself.
bool SuitsAvx2(const Product& product, Varying varying) {
  return varying != Varying::kNothing && HasAvx2() && !HasAvx512() &&
         product.a.data.dtype() == DType::kF32 && !product.c.data.narrow();
}

Gemm::Problem ProblemOf(const Product& p, const Extent& size) {
  return {size.m,     size.n,     size.k,       p.a.layout,
          p.b.layout, p.c.layout, p.accumulate, p.bias.data() != nullptr};
}

void Clear(const Matrix& c, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    std::fill_n(c.From(row, 0).data.f32(), columns, 0.0F);
  }
}

}  // namespace

Matrix MatrixOf(const Buffer& buffer, bool transposed) {
  const Floats data = FloatsOf(buffer);
  return {data, {data.narrow(), buffer.type.dim(-1), transposed}};
}

Product Product::RowsFrom(int64_t first, int64_t count) const {
  Product part = *this;
  part.size.m = count;
  part.a = a.From(first, 0);
  part.c = c.From(first, 0);
  return part;
}

Product Product::DepthFrom(int64_t first, int64_t count) const {
  Product part = *this;
  part.size.k = count;
  part.a = a.From(0, first);
  part.b = b.From(first, 0);
  return part;
}

absl::StatusOr<TiledProduct> TiledProduct::Create(const Product& largest,
                                                  Varying varying,
                                                  const KernelCall& call,
                                                  double share) {
  struct Choice {
    Method method;
    int64_t limit;  // On the sides of a block.
  };
  // Fastest first. Smaller blocks need less scratch.
  constexpr auto kChoices = std::to_array<Choice>({{Method::kAvx512, 512},
                                                   {Method::kAvx2, 512},
                                                   {Method::kDirect, 1024},
                                                   {Method::kDirect, 256},
                                                   {Method::kStaged, 256},
                                                   {Method::kStaged, 64},
                                                   {Method::kStaged, 16}});

  // Gemm takes no f16, and adding piece after piece to bf16 would round more
  // than once.
  const bool must_stage =
      largest.a.data.dtype() == DType::kF16 ||
      (varying == Varying::kDepth && largest.c.data.narrow());
  absl::Status status;
  for (const auto [method, limit] : kChoices) {
    if (method == Method::kAvx512 && !SuitsAvx512(largest, varying)) continue;
    if (method == Method::kAvx2 && !SuitsAvx2(largest, varying)) continue;
    if (method == Method::kDirect &&
        (must_stage ||
         (varying != Varying::kNothing && limit > kVaryingLimit))) {
      continue;
    }
    TiledProduct tiled(largest, varying, method, limit, call, share);
    status = tiled.Prepare();
    if (status.ok()) return tiled;
  }
  return status;
}

TiledProduct::TiledProduct(const Product& largest, Varying varying,
                           Method method, int64_t limit, const KernelCall& call,
                           double share)
    : largest_(largest),
      varying_(varying),
      method_(method),
      threads_(ThreadsOf(call)),
      block_(ChooseBlock(largest, varying, /*cuts_depth=*/staged() ||
                                               (method == Method::kDirect &&
                                                varying == Varying::kDepth),
                         static_cast<int>(std::ceil(threads_ * share)), limit)),
      workspace_(call.workspace.data()),
      share_(std::ssize(call.workspace) / threads_ / 64 * 64) {}

absl::Status TiledProduct::RunGroups(
    ThreadPool& pool, int64_t count,
    absl::FunctionRef<Product(int64_t)> group) const {
  // Every group gets as many tasks as the longest needs. The rest do nothing.
  int64_t most = 0;
  for (int64_t i = 0; i < count; ++i)
    most = std::max(most, TaskCount(group(i)));
  return RunTasks(pool, count * most, [&](int64_t task, int thread) {
    const Product product = group(task / most);
    return task % most < TaskCount(product)
               ? RunTask(product, task % most, thread)
               : absl::OkStatus();
  });
}

absl::Status TiledProduct::RunAll(ThreadPool& pool,
                                  std::span<const TiledProduct> products) {
  int64_t count = 0;
  for (const TiledProduct& p : products) count += p.TaskCount(p.largest_);
  return RunTasks(pool, count, [&](int64_t task, int thread) {
    const TiledProduct* p = products.data();
    for (; task >= p->TaskCount(p->largest_); ++p) {
      task -= p->TaskCount(p->largest_);
    }
    return p->RunTask(p->largest_, task, thread);
  });
}

int64_t TiledProduct::TaskCount(const Product& product) const {
  return product.batch * CeilDiv(product.size.m, block_.m) *
         CeilDiv(product.size.n, block_.n);
}

absl::Status TiledProduct::RunTask(const Product& product, int64_t task,
                                   int thread) const {
  const auto [m, n, k] = product.size;
  const int64_t down = CeilDiv(m, block_.m);
  const int64_t across = CeilDiv(n, block_.n);
  const int64_t item = task / (down * across);
  const int64_t row = task / across % down * block_.m;
  const int64_t column = task % across * block_.n;
  const int64_t corner = (item * m * n) + product.c.layout.Offset(row, column);
  Product tile = product;
  tile.size = {std::min(block_.m, m - row), std::min(block_.n, n - column), k};
  tile.a.data = tile.a.From(row, 0).data + (item * m * k);
  tile.b.data = tile.b.From(0, column).data + (item * k * n);
  tile.c.data = tile.c.data + corner;
  if (tile.bias.data() != nullptr) tile.bias = tile.bias + column;
  if (tile.addend.data() != nullptr) {
    Convert({tile.addend + corner, tile.c.layout}, tile.c, tile.size.m,
            tile.size.n);
  }
  SW_RETURN_IF_ERROR(staged() ? Stage(tile, thread) : Multiply(tile, thread));
  for (int64_t i = 0; tile.activation != nullptr && i < tile.size.m; ++i) {
    tile.activation(tile.c.From(i, 0).data,
                    tile.activated + corner + tile.c.layout.Offset(i, 0),
                    tile.size.n);
  }
  return absl::OkStatus();
}

absl::Status TiledProduct::Prepare() {
  if (method_ == Method::kAvx512) {
    return CheckFits(avx512::GemmScratchBytes(Avx512Call(largest_, block_)));
  }
  if (method_ == Method::kAvx2)
    return CheckFits(Avx2GemmScratchBytes(ProblemOf(largest_, block_)));
  const auto [m, n, k] = largest_.size;
  for (const int64_t rows :
       CallSizes(m, block_.m, varying_ == Varying::kRows)) {
    for (const int64_t columns : CallSizes(n, block_.n, /*varies=*/false)) {
      for (const int64_t depth :
           CallSizes(k, block_.k, varying_ == Varying::kDepth)) {
        SW_RETURN_IF_ERROR(AddGemm({rows, columns, depth}));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status TiledProduct::AddGemm(const Extent& size) {
  if (gemms_.contains(size)) return absl::OkStatus();
  Gemm::Problem problem =
      ProblemOf(staged() ? Staged(size, 0) : largest_, size);
  if (varying_ == Varying::kDepth) problem.accumulate = true;
  SW_ASSIGN_OR_RETURN(Gemm gemm, Gemm::Create(problem, threads_));
  SW_RETURN_IF_ERROR(CheckFits(StagedBytes() + gemm.scratch_bytes()));
  gemms_.emplace(size, std::move(gemm));
  return absl::OkStatus();
}

absl::Status TiledProduct::CheckFits(int64_t bytes) const {
  if (bytes <= share_) return absl::OkStatus();
  return Internal("matmul needs ", bytes,
                  " bytes of workspace for each thread, and has ", share_);
}

int64_t TiledProduct::StagedBytes() const {
  const auto [m, n, k] = block_;
  return staged() ? RoundUp(4 * ((m * k) + (k * n) + (m * n)), 64) : 0;
}

Product TiledProduct::Staged(const Extent& size, int thread) const {
  const auto [m, n, k] = block_;
  const bool ta = largest_.a.layout.transposed;
  const bool tb = largest_.b.layout.transposed;
  const Floats a(workspace_ + (thread * share_), DType::kF32);
  return {.size = size,
          .a = {a, {.stride = ta ? m : k, .transposed = ta}},
          .b = {a + (m * k), {.stride = tb ? k : n, .transposed = tb}},
          .c = {a + ((m * k) + (k * n)), {.stride = n}},
          .accumulate = true};
}

absl::Status TiledProduct::Stage(const Product& tile, int thread) const {
  const auto [m, n, k] = tile.size;
  Product wide = Staged(tile.size, thread);
  if (tile.accumulate) {
    Convert(tile.c, wide.c, m, n);
  } else {
    Clear(wide.c, m, n);
  }
  for (int64_t row = 0; tile.bias.data() != nullptr && row < m; ++row) {
    ElementLoops::Get().accumulate(tile.bias, wide.c.From(row, 0).data, n);
  }
  for (int64_t done = 0; done < k; done += block_.k) {
    wide.size.k = std::min(block_.k, k - done);
    Convert(tile.a.From(0, done), wide.a, m, wide.size.k);
    Convert(tile.b.From(done, 0), wide.b, wide.size.k, n);
    SW_RETURN_IF_ERROR(Multiply(wide, thread));
  }
  Convert(wide.c, tile.c, m, n);
  return absl::OkStatus();
}

absl::Status TiledProduct::Multiply(const Product& p, int thread) const {
  if (method_ == Method::kAvx512) {
    avx512::Gemm(Avx512Call(p, p.size), workspace_ + (thread * share_));
    return absl::OkStatus();
  }
  if (method_ == Method::kAvx2 && p.size.k > 0) {
    Avx2Gemm(ProblemOf(p, p.size), p.a.data.f32(), p.b.data.f32(),
             p.c.data.f32(), p.bias.f32(), workspace_ + (thread * share_));
    return absl::OkStatus();
  }
  if (varying_ == Varying::kNothing) return CallGemm(p, thread);
  const bool by_rows = varying_ == Varying::kRows;
  if (!by_rows && !p.accumulate) Clear(p.c, p.size.m, p.size.n);
  const int64_t whole = by_rows ? p.size.m : p.size.k;
  const int64_t most = by_rows ? block_.m : block_.k;
  for (int64_t done = 0, piece = 0; done < whole; done += piece) {
    piece = static_cast<int64_t>(
        std::bit_floor(static_cast<uint64_t>(std::min(most, whole - done))));
    SW_RETURN_IF_ERROR(CallGemm(
        by_rows ? p.RowsFrom(done, piece) : p.DepthFrom(done, piece), thread));
  }
  return absl::OkStatus();
}

absl::Status TiledProduct::CallGemm(const Product& p, int thread) const {
  return gemms_.at(p.size).Run(thread, p.a.data.data(), p.b.data.data(),
                               p.c.data.data(), p.bias.data(),
                               workspace_ + (thread * share_) + StagedBytes());
}

}  // namespace shardwright::cpu
