// Reductions and normalisations.

#include <algorithm>
#include <cmath>
#include <string>

#include "shardwright/conformance/cases/families.h"

namespace shardwright::conformance {
namespace {

// Folds the operand along `axis`, starting from `first`.
void Fold(Call& c, double first, double (*combine)(double, double)) {
  const Array& x = c.in[0];
  const int64_t axis = c.attributes.Int("axis");
  int64_t inner = 1;
  for (int64_t i = axis + 1; i < x.type.rank(); ++i) inner *= x.dim(i);
  const int64_t block = inner * x.dim(axis);
  std::ranges::fill(c.out[0].values, first);
  for (int64_t i = 0; i < x.size(); ++i) {
    double& result = c.out[0][(i / block * inner) + (i % inner)];
    result = combine(result, x[i]);
  }
}

std::vector<Case> Reductions() {
  const auto test = [](const Shape& shape, int axis) {
    return Case{{Between(-1, 2, shape)}, {Int("axis", axis)}};
  };
  const Input special = Given({3, 3}, {1, kNan, 2, kInf, 1, -3, -kInf, -1, -2});
  return {test({1}, 0),
          test({3, 4, 5}, 0),
          test({3, 4, 5}, 1),
          test({3, 4, 5}, 2),
          test({2, 19}, 1),
          test({2, 19}, 0),
          {{Given({2, 3}, {-1, -3, -1, -4, -2, -5})}, {Int("axis", 1)}},
          Rough({{special}, {Int("axis", 0)}}),
          Rough({{special}, {Int("axis", 1)}}),
          Rough(test({300}, 0)),
          test({2, 3, 16}, 1),
          test({2, 3, 16}, 2),
          Rough({{Given({3, 8}, special.values)}, {Int("axis", 0)}}),
          Rough({{Given({3, 8}, special.values)}, {Int("axis", 1)}}),
          Large(test({135, 264}, 0)),
          Large(test({2, 17001}, 1)),
          Large(test({2, 301, 67}, 1)),
          Large(test({2, 17001}, 0)),
          Large(test({17001, 2}, 1))};
}

Entry Softmax(std::string name, bool log) {
  const Input special = Given(
      {4, 3}, {kNan, 1, 2, -kInf, 1, 2, 1000, 1004, 996, -1000, -1004, -996});
  return {std::move(name),
          [=](Call& c) {
            const int64_t width = c.in[0].dim(-1);
            for (int64_t start = 0; start < c.in[0].size(); start += width) {
              const double total = LogSumExp(c.in[0], start, width);
              for (int64_t i = start; i < start + width; ++i) {
                c.out[0][i] =
                    log ? c.in[0][i] - total : std::exp(c.in[0][i] - total);
              }
            }
          },
          {{{Any({3, 1})}},
           {{Any({2, 3, 7})}},
           {{Any({2, 131})}},
           Rough({{special}}),
           {{Any({2, 16})}},
           Rough({{Given({2, 8}, {-kInf, 1, 2, 0, 1, 2, 3, 4, kNan})}}),
           Large({{Any({2, 6000})}}),
           Large({{Any({301, 67})}}),
           Large({{Any({3, 9001})}})}};
}

Entry Norm() {
  Entry entry{"norm", NormReference};
  for (const bool center : {false, true}) {
    const auto test = [=](const Input& x) {
      return Case{{x, Any({x.shape.back()})},
                  {{"epsilon", 0.01}, {"center", center}}};
    };
    entry.cases.insert(
        entry.cases.end(),
        {test(Any({2, 3, 7})), test(Between(-1, 3, {2, 131})),
         Rough(test(Any({3, 1}))),
         Rough(test(Given({3, 2}, {kNan, 1, 0, 0, 1, 2}))),
         // The mean of squares less the squared mean would cancel here.
         Rough(test(Given({4}, {4096, 4064, 4128, 4160}))),
         Rough(test(Given({8}, {4096, 4064, 4128, 4160}))),
         // On a GPU these take a thread, part of a warp, several warps, and
         // more than the backward pass keeps in registers.
         test(Any({3, 16})), Large(test(Any({100, 72}))),
         Large(test(Any({3, 2056}))), Large(test(Any({1, 8200}))),
         Large(test(Any({601, 67}))), Large(test(Any({3, 4099})))});
  }
  return entry;
}

// The cases of `norm`, with the operands dy, x, statistics and maybe weight.
Entry NormGradient(std::string name, Reference reference, bool with_weight) {
  Entry entry{std::move(name), std::move(reference), Norm().cases};
  for (Case& test : entry.cases) {
    const Input x = test.inputs[0];
    const int64_t rows = Elements(x.shape) / x.shape.back();
    test.inputs = {Any(x.shape), x, F32(Any({rows, 2}))};
    if (with_weight) test.inputs.push_back(Any({x.shape.back()}));
    test.attributes =
        with_weight ? Attributes{{"center", test.attributes.Bool("center")}}
                    : Attributes{};
  }
  // In a row of one or two, dx is all cancellation.
  std::erase_if(entry.cases, [&](const Case& test) {
    return with_weight && test.inputs[0].shape.back() < 3;
  });
  entry.prepare = [=](Call& c) {
    const Array& x = c.in[1];
    Call forward{{x, Zeros({x.type.dtype, {x.dim(-1)}})},
                 {Zeros(x.type), Zeros(c.in[2].type)},
                 {{"epsilon", 0.01},
                  {"center", !with_weight || c.attributes.Bool("center")}}};
    NormReference(forward);
    c.in[2] = forward.out[1];
  };
  return entry;
}

// Element i of x, less its row's mean and times its rstd.
double Standardized(const Call& c, int64_t i) {
  const int64_t row = i / c.in[1].dim(-1);
  return (c.in[1][i] - c.in[2][2 * row]) * c.in[2][(2 * row) + 1];
}

void NormGradReference(Call& c) {
  const int64_t width = c.in[0].dim(-1);
  const auto g = [&](int64_t i) { return c.in[0][i] * c.in[3][i % width]; };
  for (int64_t start = 0; start < c.in[0].size(); start += width) {
    double through_mean = 0;
    double through_rstd = 0;
    for (int64_t i = start; i < start + width; ++i) {
      through_mean += g(i) / static_cast<double>(width);
      through_rstd += g(i) * Standardized(c, i) / static_cast<double>(width);
    }
    if (!c.attributes.Bool("center")) through_mean = 0;
    for (int64_t i = start; i < start + width; ++i) {
      c.out[0][i] = c.in[2][(2 * start / width) + 1] *
                    (g(i) - through_mean - (Standardized(c, i) * through_rstd));
    }
  }
}

void NormWeightGradReference(Call& c) {
  for (int64_t i = 0; i < c.in[0].size(); ++i) {
    c.out[0][i % c.out[0].size()] += c.in[0][i] * Standardized(c, i);
  }
}

}  // namespace

double LogSumExp(const Array& x, int64_t start, int64_t count) {
  double peak = -kInf;
  for (int64_t i = start; i < start + count; ++i) peak = std::max(peak, x[i]);
  double sum = 0;
  for (int64_t i = start; i < start + count; ++i) sum += std::exp(x[i] - peak);
  return peak + std::log(sum);
}

void SumReference(Call& c) {
  Fold(c, 0, [](double a, double b) { return a + b; });
}

void MaxReference(Call& c) {
  Fold(c, -kInf, [](double a, double b) {
    return std::isunordered(a, b) ? kNan : std::max(a, b);
  });
}

void NormReference(Call& c) {
  const Array& x = c.in[0];
  const int64_t width = x.dim(-1);
  const auto count = static_cast<double>(width);
  for (int64_t start = 0; start < x.size(); start += width) {
    double mean = 0;
    double variance = 0;
    for (int64_t i = 0; i < width; ++i) mean += x[start + i] / count;
    if (!c.attributes.Bool("center")) mean = 0;
    for (int64_t i = 0; i < width; ++i) {
      variance += (x[start + i] - mean) * (x[start + i] - mean) / count;
    }
    const double rstd = 1 / std::sqrt(variance + c.attributes.Float("epsilon"));
    for (int64_t i = 0; i < width; ++i) {
      c.out[0][start + i] = (x[start + i] - mean) * rstd * c.in[1][i];
      if (c.in.size() > 2) c.out[0][start + i] += c.in[2][i];
    }
    if (c.out.size() > 1) {
      c.out[1][2 * start / width] = mean;
      c.out[1][(2 * start / width) + 1] = rstd;
    }
  }
}

void AddRowCases(Table& table) {
  table.insert(
      table.end(),
      {{"sum", SumReference, Reductions()},
       {.name = "max",
        .reference = MaxReference,
        .cases = Reductions(),
        .exact = true},
       Softmax("softmax", /*log=*/false),
       Softmax("log_softmax", /*log=*/true),
       Norm(),
       NormGradient("norm_grad", NormGradReference, /*with_weight=*/true),
       NormGradient("norm_weight_grad", NormWeightGradReference,
                    /*with_weight=*/false)});
}

}  // namespace shardwright::conformance
