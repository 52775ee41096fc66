#include "shardwright/kernels/joined/products.h"

#include <cstddef>
#include <optional>
#include <span>

namespace shardwright {
namespace {

// Neighbouring parts as one: their weights or gradients, their biases or
// addends if they have any, and their first column in the joined tensor.
struct Run {
  Buffer matrix;
  std::optional<Buffer> partner;
  int64_t first = 0;

  int64_t rows() const { return matrix.type.dim(0); }
};

bool Adjoins(const Buffer& before, const Buffer& after) {
  return before.As<std::byte>() + before.type.bytes() == after.data;
}

std::vector<Run> FindRuns(std::span<const Buffer> matrices,
                          std::span<const Buffer> partners, int64_t first) {
  std::vector<Run> runs;
  for (size_t i = 0; i < matrices.size(); ++i) {
    Run next{.matrix = matrices[i], .first = first};
    if (!partners.empty()) next.partner = partners[i];
    first += next.rows();
    Run* last = runs.empty() ? nullptr : &runs.back();
    if (last == nullptr || !Adjoins(last->matrix, next.matrix) ||
        (last->partner && !Adjoins(*last->partner, partners[i]))) {
      runs.push_back(next);
      continue;
    }
    last->matrix.type.shape[0] += next.rows();
    if (last->partner) last->partner->type.shape[0] += next.rows();
  }
  return runs;
}

Buffer RowsOf(const Buffer& matrix, int64_t first, int64_t count) {
  const int64_t width = matrix.type.dim(1);
  return {{matrix.type.dtype, {count, width}},
          matrix.As<std::byte>() + (first * width * SizeOf(matrix.type.dtype))};
}

// Its rows are as far apart as those of `matrix`.
Buffer ColumnsOf(const Buffer& matrix, int64_t first, int64_t count) {
  return {{matrix.type.dtype, {matrix.type.dim(0), count}},
          matrix.As<std::byte>() + (first * SizeOf(matrix.type.dtype))};
}

std::vector<StridedProduct> Forward(const KernelCall& call) {
  const std::span<const Buffer> inputs = call.inputs;
  const size_t parts =
      joined::WeightCount(inputs.size(), call.attributes.Bool("bias"));
  const Buffer& y = call.outputs[0];
  std::vector<StridedProduct> products;
  for (const Run& run :
       FindRuns(inputs.subspan(1, parts), inputs.subspan(1 + parts), 0)) {
    products
        .emplace_back(ProductCall{.a = inputs[0],
                                  .b = run.matrix,
                                  .c = ColumnsOf(y, run.first, run.rows()),
                                  .bias = run.partner,
                                  .transpose_b = true})
        .c_pitch = y.type.dim(1);
  }
  return products;
}

std::vector<StridedProduct> InputGradient(const KernelCall& call) {
  const Buffer& dy = call.inputs[0];
  std::vector<StridedProduct> products;
  for (const Run& run : FindRuns(std::span(call.inputs).subspan(1), {}, 0)) {
    ProductCall product{.a = ColumnsOf(dy, run.first, run.rows()),
                        .b = run.matrix,
                        .c = call.outputs[0]};
    if (!products.empty()) product.addend = product.c;
    products.emplace_back(product).a_pitch = dy.type.dim(1);
  }
  return products;
}

std::vector<StridedProduct> WeightGradients(const KernelCall& call) {
  const Buffer& dy = call.inputs.end()[-2];
  std::vector<StridedProduct> products;
  const auto add = [&](const Run& run, int64_t first, int64_t count) {
    if (count == 0) return;
    ProductCall product{.a = ColumnsOf(dy, run.first + first, count),
                        .b = call.inputs.back(),
                        .c = RowsOf(run.matrix, first, count),
                        .transpose_a = true};
    if (run.partner) product.addend = RowsOf(*run.partner, first, count);
    products.emplace_back(product).a_pitch = dy.type.dim(1);
  };
  const int64_t word = joined::kAlignment / SizeOf(dy.type.dtype);
  for (const Run& run : FindRuns(
           call.outputs, std::span(call.inputs).first(call.inputs.size() - 2),
           call.attributes.Int("first"))) {
    // The fast kernels read rows of whole 16-byte words. So the last few
    // classes of a padded head go by themselves.
    const int64_t rest = dy.type.dim(1) % word == 0 ? run.rows() % word : 0;
    add(run, 0, run.rows() - rest);
    add(run, run.rows() - rest, rest);
  }
  return products;
}

}  // namespace

std::vector<StridedProduct> JoinedProductsOf(const KernelCall& call) {
  if (joined::IsWeightGrad(call.op)) return WeightGradients(call);
  return call.op == joined::kMatmul ? Forward(call) : InputGradient(call);
}

}  // namespace shardwright
