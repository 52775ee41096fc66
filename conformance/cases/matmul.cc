#include <utility>

#include "shardwright/conformance/cases/families.h"

namespace shardwright::conformance {
namespace {

// A product of [batch..., m, k] and [batch..., k, n], stored as the flags say.
Case Product(const Shape& batch, int m, int n, int k, bool ta, bool tb) {
  const auto matrix = [&](int rows, int columns, bool transposed) {
    Shape shape = batch;
    shape.push_back(transposed ? columns : rows);
    shape.push_back(transposed ? rows : columns);
    return Any(shape);
  };
  return {{matrix(m, k, ta), matrix(k, n, tb)},
          {{"transpose_a", ta}, {"transpose_b", tb}},
          matrix(m, n, false)};
}

std::vector<Case> Products() {
  std::vector<Case> cases = {Product({}, 1, 1, 1, false, false),
                             Product({}, 8, 16, 24, false, true),
                             Large(Product({}, 1030, 9, 5, false, true)),
                             Large(Product({}, 3, 1100, 7, true, false)),
                             Large(Product({}, 5, 3, 2100, false, false)),
                             Large(Product({2}, 130, 17, 33, true, true))};
  for (const bool ta : {false, true}) {
    for (const bool tb : {false, true}) {
      cases.insert(
          cases.end(),
          {Product({}, 5, 7, 3, ta, tb), Product({3}, 2, 5, 7, ta, tb),
           Product({}, 1, 7, 3, ta, tb), Product({}, 5, 1, 3, ta, tb),
           Product({}, 5, 7, 1, ta, tb),
           // Some of these leave a last tile of one row or column.
           Large(Product({}, ta ? 129 : 65, tb ? 65 : 70, 257, ta, tb)),
           // Several blocks each way, with all kinds of remainder.
           Large(Product({}, 13, 411, 531, ta, tb))});
    }
  }
  Case special = Rough(Product({}, 3, 2, 2, false, false));
  special.inputs[0].values = {kNan, 1, kInf, 1, 1, 2};
  special.inputs[1].values = {0, 1, 2, 3};
  cases.push_back(special);
  return cases;
}

Entry Matmul() {
  Entry entry{"matmul", MatmulReference, Products()};
  for (Case wide : {Product({}, 5, 7, 19, true, false),
                    Large(Product({}, 67, 70, 259, false, true))}) {
    wide.result.dtype = DType::kF32;
    entry.cases.push_back(std::move(wide));
  }
  return entry;
}

Entry MatmulAdd() {
  Entry entry{"matmul",
              [](Call& c) {
                Unchanged(c);
                MatmulReference(c);
              },
              Products()};
  for (Case& test : entry.cases) {
    test.inputs.insert(test.inputs.begin(), F32(test.result));
    test.attributes.Set("addend", true);
    test.attributes.Set("in_place", true);
  }
  entry.differentiable = false;
  return entry;
}

}  // namespace

// Adds the product of the last two operands. One b may serve a whole batch.
void MatmulReference(Call& c) {
  const Array& a = c.in.end()[-2];
  const Array& b = c.in.back();
  Array& y = c.out[0];
  const bool ta = c.attributes.Bool("transpose_a");
  const bool tb = c.attributes.Bool("transpose_b");
  const int64_t m = y.dim(-2);
  const int64_t n = y.dim(-1);
  const int64_t k = a.dim(ta ? -2 : -1);
  for (int64_t place = 0; place < y.size(); ++place) {
    const int64_t item = place / (m * n);
    const int64_t i = place / n % m;
    const int64_t j = place % n;
    const double* left = &a.values[item * m * k];
    const double* right = &b.values[item * k * n % b.size()];
    double sum = 0;
    for (int64_t l = 0; l < k; ++l) {
      sum += left[ta ? (l * m) + i : (i * k) + l] *
             right[tb ? (j * k) + l : (l * n) + j];
    }
    y[place] += sum;
  }
}

void AddMatmulCases(Table& table) {
  table.insert(table.end(), {Matmul(), MatmulAdd()});
}

}  // namespace shardwright::conformance
