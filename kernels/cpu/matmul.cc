// A product is cut into tiles of the result, one task each. A tile is one call
// of oneDNN on the operands where they lie, if oneDNN can do that. If not, as
// for bf16 on most processors, it is staged: widened block by block to fp32 in
// workspace.

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/kernels/cpu/families.h"
#include "shardwright/kernels/cpu/gemm.h"
#include "shardwright/kernels/cpu/simd/element_loops.h"

namespace shardwright::cpu {
namespace {

// Tiles begin on multiples of this, which suits oneDNN's register blocks.
constexpr int64_t kTileMultiple = 64;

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

struct Product {
  int64_t batch = 1;
  Extent size;
  Matrix a;
  Matrix b;
  Matrix c;
  bool accumulate = false;
};

Matrix MatrixOf(const Buffer& buffer, bool transposed) {
  const Floats data = FloatsOf(buffer);
  return {data, {data.narrow(), buffer.type.dim(-1), transposed}};
}

Product ProductOf(const KernelCall& call) {
  const Buffer& a = call.inputs.end()[-2];
  const Buffer& c = call.outputs[0];
  const bool transpose_a = call.attributes.Bool("transpose_a");
  return {
      .batch = c.type.rank() == 3 ? c.type.dim(0) : 1,
      .size = {c.type.dim(-2), c.type.dim(-1),
               a.type.dim(transpose_a ? -2 : -1)},
      .a = MatrixOf(a, transpose_a),
      .b = MatrixOf(call.inputs.back(), call.attributes.Bool("transpose_b")),
      .c = MatrixOf(c, false),
      .accumulate = call.op == "matmul_add"};
}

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

class TiledProduct {
 public:
  // `block.k` is the whole depth unless the product is staged.
  TiledProduct(const Product& product, const Extent& block, bool staged,
               std::span<std::byte> workspace, int threads)
      : product_(product),
        block_(block),
        staged_(staged),
        threads_(threads),
        workspace_(workspace.data()),
        share_(std::ssize(workspace) / threads / 64 * 64) {}

  // Makes a Gemm for each size of block. Fails if one cannot be made or does
  // not fit in a thread's share of the workspace.
  absl::Status Prepare() {
    const auto sizes = [](int64_t whole, int64_t part) {
      return std::array{part, ((whole - 1) % part) + 1};
    };
    const auto [m, n, k] = product_.size;
    for (const int64_t rows : sizes(m, block_.m)) {
      for (const int64_t columns : sizes(n, block_.n)) {
        for (const int64_t depth : sizes(k, block_.k)) {
          SW_RETURN_IF_ERROR(AddGemm({rows, columns, depth}));
        }
      }
    }
    return absl::OkStatus();
  }

  absl::Status operator()(ThreadPool& pool) const {
    const auto [m, n, k] = product_.size;
    const int64_t down = CeilDiv(m, block_.m);
    const int64_t across = CeilDiv(n, block_.n);
    std::mutex mutex;
    absl::Status failure;
    pool.Run(product_.batch * down * across, [&](int64_t task, int thread) {
      const int64_t item = task / (down * across);
      const int64_t row = task / across % down * block_.m;
      const int64_t column = task % across * block_.n;
      Product tile = product_;
      tile.size = {std::min(block_.m, m - row), std::min(block_.n, n - column),
                   k};
      tile.a.data = tile.a.From(row, 0).data + (item * m * k);
      tile.b.data = tile.b.From(0, column).data + (item * k * n);
      tile.c.data = tile.c.From(row, column).data + (item * m * n);
      const absl::Status status =
          staged_ ? Stage(tile, thread) : Multiply(tile, thread);
      const std::scoped_lock lock(mutex);
      failure.Update(status);
    });
    return failure;
  }

 private:
  // A thread's share of the workspace holds blocks of a, b and c if the product
  // is staged, and then oneDNN's scratch.
  int64_t StagedBytes() const {
    const auto [m, n, k] = block_;
    return staged_ ? RoundUp(4 * ((m * k) + (k * n) + (m * n)), 64) : 0;
  }

  Product Staged(const Extent& size, int thread) const {
    const auto [m, n, k] = block_;
    const bool ta = product_.a.layout.transposed;
    const bool tb = product_.b.layout.transposed;
    const Floats a(workspace_ + (thread * share_), /*narrow=*/false);
    return {.size = size,
            .a = {a, {.stride = ta ? m : k, .transposed = ta}},
            .b = {a + (m * k), {.stride = tb ? k : n, .transposed = tb}},
            .c = {a + ((m * k) + (k * n)), {.stride = n}},
            .accumulate = true};
  }

  absl::Status AddGemm(const Extent& size) {
    if (gemms_.contains(size)) return absl::OkStatus();
    const Product p = staged_ ? Staged(size, 0) : product_;
    SW_ASSIGN_OR_RETURN(
        Gemm gemm, Gemm::Create({size.m, size.n, size.k, p.a.layout, p.b.layout,
                                 p.c.layout, p.accumulate},
                                threads_));
    const int64_t bytes = StagedBytes() + gemm.scratch_bytes();
    if (bytes > share_) {
      return Internal("matmul needs ", bytes,
                      " bytes of workspace for each thread, and has ", share_);
    }
    gemms_.emplace(size, std::move(gemm));
    return absl::OkStatus();
  }

  absl::Status Multiply(const Product& p, int thread) const {
    return gemms_.at(p.size).Run(
        thread, p.a.data.data(), p.b.data.data(), p.c.data.data(),
        workspace_ + (thread * share_) + StagedBytes());
  }

  absl::Status Stage(const Product& tile, int thread) const {
    const auto [m, n, k] = tile.size;
    Product wide = Staged(tile.size, thread);
    if (tile.accumulate) {
      Convert(tile.c, wide.c, m, n);
    } else {
      std::fill_n(wide.c.data.f32(), m * block_.n, 0.0F);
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

  Product product_;
  Extent block_;
  bool staged_;
  int threads_;
  std::byte* workspace_;
  int64_t share_;
  std::map<Extent, Gemm> gemms_;
};

absl::StatusOr<Work> BindMatmul(const KernelCall& call) {
  struct Method {
    bool staged;
    int64_t limit;  // On the sides of a block.
  };
  // Fastest first. Smaller blocks need less scratch.
  constexpr auto kMethods = std::to_array<Method>(
      {{false, 1024}, {false, 256}, {true, 256}, {true, 64}, {true, 16}});

  const Product product = ProductOf(call);
  const int threads = ThreadsOf(call);
  absl::Status status;
  for (const auto [staged, limit] : kMethods) {
    Extent block = ChooseTile(product, threads, limit);
    if (staged) block.k = std::min(block.k, limit);
    TiledProduct tiled(product, block, staged, call.workspace, threads);
    status = tiled.Prepare();
    if (status.ok()) return tiled;
  }
  return status;
}

}  // namespace

void AddMatmulKernels(Binders& binders) {
  binders["matmul"] = BindMatmul;
  binders["matmul_add"] = BindMatmul;
}

}  // namespace shardwright::cpu
