#include <cmath>
#include <string>

#include "shardwright/tests/ops/cases/families.h"

namespace shardwright::op_tests {
namespace {

constexpr int64_t kLong = 33001;

Input Scalar(double value) { return Given({}, {value}); }

Entry Update(std::string name, Reference reference, std::vector<Case> cases) {
  return {
      std::move(name), std::move(reference), std::move(cases), {DType::kF32}};
}

Entry Accumulate() {
  return Update("accumulate",
                [](Call& c) {
                  for (int64_t i = 0; i < c.out[0].size(); ++i) {
                    c.out[0][i] = c.in[0][i] + c.in[1][i];
                  }
                },
                {{{Any({}), Any({})}},
                 {{Any({111}), Any({3, 37})}},
                 {{Any({3}), Given({3}, {kNan, kInf, 1})}},
                 Large({{Any({kLong}), Any({kLong})}})});
}

Entry SumSquares() {
  return Update("sum_squares",
                [](Call& c) {
                  Unchanged(c);
                  for (const double x : c.in[1].values) c.out[0][0] += x * x;
                },
                {{{Scalar(0), Any({})}},
                 {{Scalar(7), Any({3, 101})}},
                 {{Scalar(1), Given({3}, {1, 2, kNan})}},
                 {{Scalar(1), Given({3}, {1, -kInf, 2})}},
                 {{Scalar(kNan), Any({3})}},
                 Large({{Scalar(5000), Any({300007})}})});
}

Entry CastInto() {
  const auto test = [](const Input& x) {
    return Case{{As(DType::kBF16, Any(x.shape)), x}};
  };
  Entry entry =
      Update("cast_into", [](Call& c) { c.out[0].values = c.in[1].values; },
             {test(Any({3, 37})), test(Given({3}, {kNan, 1 + 0x1p-8, -kInf})),
              Large(test(Any({kLong})))});
  entry.exact = true;
  return entry;
}

Entry Sgd() {
  const auto test = [](const Input& g, double apply, double weight_decay) {
    return Case{{Any(g.shape), g, Scalar(0.25), Scalar(0.7), Scalar(apply)},
                {{"weight_decay", weight_decay}}};
  };
  return Update(
      "sgd",
      [](Call& c) {
        Unchanged(c);
        if (c.in[4][0] == 0) return;
        for (int64_t i = 0; i < c.out[0].size(); ++i) {
          c.out[0][i] -=
              c.in[2][0] * ((c.in[1][i] * c.in[3][0]) +
                            (c.attributes.Float("weight_decay") * c.in[0][i]));
        }
      },
      {test(Any({1}), 1, 0), test(Any({3, 37}), 1, 0.1),
       test(Given({5}, {kNan}), 0, 0.1), Large(test(Any({kLong}), 1, 0.1))});
}

void AdamWReference(Call& c) {
  c.out = {c.in[0], c.in[1], c.in[2]};
  if (c.in[6][0] == 0) return;
  const double rate = c.in[4][0];
  const double count = c.in[7][0];
  const double beta1 = c.attributes.Float("beta1");
  const double beta2 = c.attributes.Float("beta2");
  for (int64_t i = 0; i < c.out[0].size(); ++i) {
    double& w = c.out[0][i];
    double& m = c.out[1][i];
    double& v = c.out[2][i];
    const double g = c.in[3][i] * c.in[5][0];
    m = (beta1 * m) + ((1 - beta1) * g);
    v = (beta2 * v) + ((1 - beta2) * g * g);
    w -= rate * c.attributes.Float("weight_decay") * w;
    w -= rate * (m / (1 - std::pow(beta1, count))) /
         (std::sqrt(v / (1 - std::pow(beta2, count))) +
          c.attributes.Float("epsilon"));
  }
}

Entry AdamW() {
  const auto test = [](const Input& g, double apply, double count,
                       double epsilon) {
    const double known = count > 1 ? 1 : 0;  // The moments start at 0.
    return Case{{Between(-0.5, 0.5, g.shape), Between(-known, known, g.shape),
                 Between(known / 100, known, g.shape), g, Scalar(0.25),
                 Scalar(0.7), Scalar(apply), Scalar(count)},
                {{"beta1", 0.9},
                 {"beta2", 0.999},
                 {"epsilon", epsilon},
                 {"weight_decay", 0.1}}};
  };
  return Update(
      "adamw", AdamWReference,
      {test(Any({3, 37}), 1, 1, 1e-8), test(Any({19}), 1, 7, 0.5),
       test(Given({3}, {0}), 1, 1, 1e-8), test(Given({5}, {kNan}), 0, 2, 1e-8),
       Large(test(Any({kLong}), 1, 5000, 1e-8))});
}

}  // namespace

void AddUpdateCases(Table& table) {
  table.insert(table.end(),
               {Accumulate(), SumSquares(), CastInto(), Sgd(), AdamW()});
}

}  // namespace shardwright::op_tests
