#include <cmath>
#include <string>

#include "shardwright/conformance/cases/families.h"

namespace shardwright::conformance {
namespace {

constexpr int64_t kLongUpdate = 33001;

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
                 {{Any({111}), As(DType::kBF16, Any({111}))}},
                 {{Any({111}), As(DType::kF16, Any({111}))}},
                 {{Any({3}), Given({3}, {kNan, kInf, 1})}},
                 Large({{Any({kLongUpdate}), Any({kLongUpdate})}})});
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
                 Large({{Scalar(1), Any({70008})}}),
                 Large({{Scalar(5000), Any({300007})}})});
}

Entry CastInto() {
  const auto test = [](const Input& x) {
    return Case{{As(DType::kBF16, Any(x.shape)), x}};
  };
  Entry entry =
      Update("cast_into", [](Call& c) { c.out[0].values = c.in[1].values; },
             {test(Any({3, 37})),
              test(Given({3}, {kNan, 1 + 0x1p-8, -kInf})),
              {{As(DType::kF16, Any({111})), Any({111})}},
              {{Any({111}), As(DType::kF16, Any({111}))}},
              {{Any({111}), Any({111})}},
              Large(test(Any({kLongUpdate})))});
  entry.exact = true;
  return entry;
}

Entry AssignIf() {
  Entry entry = Update(
      "assign_if",
      [](Call& c) { c.out[0].values = c.in[c.in[2][0] == 0 ? 0 : 1].values; },
      {{{Any({111}), Any({111}), Scalar(1)}},
       {{Any({3}), Given({3}, {kNan, kInf, 1}), Scalar(0)}},
       Large({{Any({kLongUpdate}), Any({kLongUpdate}), Scalar(1)}})});
  entry.exact = true;
  return entry;
}

Entry Sgd() {
  const auto test = [](const Input& g, double apply, double weight_decay) {
    return Case{{Any(g.shape), g, Scalar(0.25), Scalar(0.7), Scalar(apply)},
                {{"weight_decay", weight_decay}}};
  };
  return Update("sgd",
                [](Call& c) {
                  Unchanged(c);
                  if (c.in[4][0] == 0) return;
                  for (int64_t i = 0; i < c.out[0].size(); ++i) {
                    c.out[0][i] -=
                        c.in[2][0] *
                        ((c.in[1][i] * c.in[3][0]) +
                         (c.attributes.Float("weight_decay") * c.in[0][i]));
                  }
                },
                {test(Any({1}), 1, 0), test(Any({3, 37}), 1, 0.1),
                 test(Given({5}, {kNan}), 0, 0.1),
                 Large(test(Any({kLongUpdate}), 1, 0.1))});
}

// `rule` takes an element's weight, state and gradient.
Entry WithOneSlot(std::string name, const Attributes& attributes, double low,
                  void (*rule)(double& w, double& slot, double g,
                               double rate)) {
  const auto test = [&](const Input& g, double apply) {
    return Case{{Any(g.shape), Between(low, 1, g.shape), g, Scalar(0.25),
                 Scalar(0.7), Scalar(apply)},
                attributes};
  };
  Case from_zero = test(Given({3}, {0}), 1);
  from_zero.inputs[0] = from_zero.inputs[1] = from_zero.inputs[2];
  return Update(std::move(name),
                [rule](Call& c) {
                  c.out = {c.in[0], c.in[1]};
                  if (c.in[5][0] == 0) return;
                  for (int64_t i = 0; i < c.out[0].size(); ++i)
                    rule(c.out[0][i], c.out[1][i], c.in[2][i] * c.in[4][0],
                         c.in[3][0]);
                },
                {test(Any({3, 37}), 1), from_zero, test(Given({5}, {kNan}), 0),
                 Large(test(Any({kLongUpdate}), 1))});
}

Entry SgdMomentum() {
  return WithOneSlot("sgd_momentum", {{"momentum", 0.8}, {"weight_decay", 0.1}},
                     -1,
                     [](double& w, double& velocity, double g, double rate) {
                       velocity = (0.8 * velocity) + g + (0.1 * w);
                       w -= rate * velocity;
                     });
}

Entry Adagrad() {
  return WithOneSlot("adagrad", {{"epsilon", 0.01}, {"weight_decay", 0.1}}, 0,
                     [](double& w, double& squares, double g, double rate) {
                       g += 0.1 * w;
                       squares += g * g;
                       w -= rate * g / (std::sqrt(squares) + 0.01);
                     });
}

Entry Lion() {
  return WithOneSlot(
      "lion", {{"beta1", 0.7}, {"beta2", 0.9}, {"weight_decay", 0.1}}, -1,
      [](double& w, double& m, double g, double rate) {
        const double blend = (0.7 * m) + (0.3 * g);
        w -= rate * ((blend == 0 ? 0 : blend / std::abs(blend)) + (0.1 * w));
        m = (0.9 * m) + (0.1 * g);
      });
}

void AdamReference(Call& c, bool decoupled) {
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
    const double decay = c.attributes.Float("weight_decay") * w;
    const double g = (c.in[3][i] * c.in[5][0]) + (decoupled ? 0 : decay);
    m = (beta1 * m) + ((1 - beta1) * g);
    v = (beta2 * v) + ((1 - beta2) * g * g);
    if (decoupled) w -= rate * decay;
    w -= rate * (m / (1 - std::pow(beta1, count))) /
         (std::sqrt(v / (1 - std::pow(beta2, count))) +
          c.attributes.Float("epsilon"));
  }
}

Entry Adam(bool decoupled) {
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
      decoupled ? "adamw" : "adam",
      [decoupled](Call& c) { AdamReference(c, decoupled); },
      {test(Any({3, 37}), 1, 1, 1e-8), test(Any({19}), 1, 7, 0.5),
       test(Given({3}, {0}), 1, 1, 1e-8), test(Given({5}, {kNan}), 0, 2, 1e-8),
       Large(test(Any({kLongUpdate}), 1, 5000, 1e-8))});
}

}  // namespace

void AddUpdateCases(Table& table) {
  table.insert(table.end(),
               {Accumulate(), SumSquares(), CastInto(), AssignIf(), Sgd(),
                SgdMomentum(), Adagrad(), Lion(), Adam(true), Adam(false)});
}

}  // namespace shardwright::conformance
