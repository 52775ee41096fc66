#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <span>
#include <string>

#include "shardwright/base/philox.h"
#include "shardwright/conformance/cases/families.h"

namespace shardwright::conformance {
namespace {

using ScalarFunction = std::function<double(double)>;

constexpr int64_t kLong = 33001;
// GPUs have other kernels for multiples of 8. This one ends within a block.
constexpr int64_t kWhole = 2200;

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Silu(double x) { return x * Sigmoid(x); }
double Gelu(double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }

double GeluTanh(double x) {
  const double u =
      std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * x * x * x));
  return x * (1 + std::tanh(u)) / 2;
}

// Arguments at which fast approximations tend to go wrong. Most are ordinary,
// so that the median stays near 1.
Input Extremes(bool with_infinities) {
  std::vector<double> values = {kNan, 0,   1e-20, -1e-20, 30,  -30, 80,
                                -200, 0.5, 1,     1.5,    -1,  2,   0.75,
                                -0.5, 3,   1.25,  2.5,    -1.5};
  if (with_infinities) values.insert(values.end(), {kInf, -kInf});
  return Given({std::ssize(values)}, values);
}

// `low` is the least ordinary argument.
Entry Unary(std::string name, const ScalarFunction& f, double low = -4,
            bool with_infinities = true) {
  return {std::move(name),
          [f](Call& c) {
            std::ranges::transform(c.in[0].values, c.out[0].values.begin(), f);
          },
          {{{Between(low, 4, {})}},
           {{Between(low, 4, {3, 37})}},
           Rough({{Extremes(with_infinities)}}),
           Large({{Between(low, 4, {kWhole})}}),
           Large({{Between(low, 4, {kLong})}})}};
}

// An activation and its gradient op, whose reference differentiates f.
void AddActivation(Table& table, const std::string& name,
                   const ScalarFunction& f, bool has_corner) {
  const bool is_bounded = std::isfinite(f(kInf));
  table.push_back(
      Unary(name, f, -4, /*with_infinities=*/has_corner || is_bounded));
  const auto reference = [=](Call& c) {
    constexpr double kStep = 1e-7;
    for (int64_t i = 0; i < c.out[0].size(); ++i) {
      const double x = c.in[1][i];
      const double slope = (f(x + kStep) - f(x - kStep)) / (2 * kStep);
      c.out[0][i] = c.in[0][i] * (has_corner && x == 0 ? 0 : slope);
    }
  };
  table.push_back({name + "_grad",
                   reference,
                   {{{Any({3, 37}), Between(-4, 4, {3, 37})}},
                    {{Given({9}, {kNan, kNan, kInf, 1, 1, 1, 1, 1, 1}),
                      Given({9}, {-1, 1, 1, 0, 95, -95, 2, 3, 1})}},
                    Large({{Any({kWhole}), Between(-4, 4, {kWhole})}}),
                    Large({{Any({kLong}), Between(-4, 4, {kLong})}})}});
}

// The same for an op with attributes, which f has built in.
void AddWithConstants(Table& table, const std::string& name,
                      const Attributes& attributes, const ScalarFunction& f) {
  AddActivation(table, name, f, /*has_corner=*/false);
  for (Entry& entry : std::span(table).last(2)) {
    for (Case& test : entry.cases) test.attributes = attributes;
  }
}

// The bounds lie between the numbers of 16 bits. On a bound, the slope is 1.
void AddClamps(Table& table) {
  AddWithConstants(table, "clamp", {{"low", -1.3}, {"high", 2.1}},
                   [](double x) { return std::clamp(x, -1.3, 2.1); });
  table.push_back({"clamp_grad",
                   [](Call& c) {
                     for (int64_t i = 0; i < c.out[0].size(); ++i)
                       c.out[0][i] = c.in[1][i] <= 7 ? c.in[0][i] : 0;
                   },
                   {{{Any({4}), Given({4}, {7, 7.5, -6e4, 0})},
                     {{"low", -kInf}, {"high", 7.0}}}}});
}

Entry Binary(std::string name, double (*f)(double, double), double low = -2) {
  const auto shapes = [=](const Shape& a, const Shape& b) {
    return Case{{Any(a), Between(low, 2.25, b)}};
  };
  return {
      std::move(name),
      [f](Call& c) {
        for (int64_t i = 0; i < c.out[0].size(); ++i) {
          c.out[0][i] = f(Broadcasted(c.in[0], c.out[0], i),
                          Broadcasted(c.in[1], c.out[0], i));
        }
      },
      {shapes({}, {}), shapes({3, 19}, {3, 19}), shapes({3, 19}, {19}),
       shapes({3, 1}, {3, 19}), shapes({}, {2, 5}), shapes({2, 5}, {1, 1, 1}),
       shapes({5, 1}, {1, 7}), shapes({2, 1, 3, 1, 2, 1}, {3, 1, 2, 2, 1}),
       Rough({{Given({8}, {kNan, 1, kInf, kInf, 2, 0, -kInf, 1}),
               Given({8}, {1, kNan, kInf, 1, 2, 0, 3, 0})}}),
       Large(shapes({2 * kWhole}, {2 * kWhole})),
       Large(shapes({kLong}, {kLong})), Large(shapes({7, 1, 211}, {13, 1}))}};
}

// At a tie, central differences give each operand half, as the rule does.
Entry WithTies(Entry entry) {
  entry.cases.push_back({{Given({3}, {1, 2, 3}), Given({3}, {1, 3, 3})}});
  entry.exact = true;
  return entry;
}

// A step has no slope to check, and has an infinite one at a tie.
Entry Comparison(Entry entry) {
  for (size_t i = 1; i < entry.cases.size(); ++i) entry.cases[i].smooth = false;
  entry.exact = true;
  return entry;
}

Entry Affine() {
  const Attributes both = {{"scale", -1.5}, {"shift", 0.3}};
  return {"affine",
          [](Call& c) {
            for (int64_t i = 0; i < c.out[0].size(); ++i) {
              c.out[0][i] = (c.in[0][i] * c.attributes.Float("scale")) +
                            c.attributes.Float("shift");
            }
          },
          {{{Any({3, 37})}, both},
           {{Any({2, 8})}, both},
           {{Any({5})}, {{"shift", 2.0}}},
           Rough({{Extremes(true)}, both}),
           Large({{Any({kLong})}, both})}};
}

Entry Cast() {
  // Ties both ways, a carry into the exponent, overflow, and a subnormal.
  const Input edges =
      F32(Given({9}, {1 + 0x1p-8, 1 + 0x3p-8, 2 - 0x1p-9, 3.4e38, 0x1p-130,
                      kNan, kInf, -kInf, -1 - 0x1p-8}));
  const Input half_edges =
      F32(Given({9}, {1 + 0x1p-11, 1 + 0x3p-11, 2 - 0x1p-12, 65519, 65520, -1e6,
                      0x1p-25, 0x3p-25, 0x1p-14 - 0x1p-26}));
  return {.name = "cast",
          .reference = Unchanged,
          .cases = {{{F32(Any({3, 37}))}},
                    {{As(DType::kBF16, Any({3, 37}))}},
                    Rough({{I32(Between(-70000, 70000, {41}))}}),
                    Rough({{edges}}),
                    Rough({{half_edges}}),
                    Rough({{As(DType::kF16,
                               Given({4}, {0x1p-24, -65504, kInf, kNan}))}}),
                    Rough({{F32(Given({72}, edges.values))}}),
                    Rough({{F32(Given({72}, half_edges.values))}}),
                    Large({{As(DType::kBF16, Any({kWhole}))}}),
                    Large({{As(DType::kF16, Any({kWhole}))}}),
                    Large({{F32(Any({kLong}))}}),
                    Large({{As(DType::kBF16, Any({kLong}))}})},
          .exact = true};
}

void DropoutReference(Call& c) {
  const auto word = [&](int i) {
    return static_cast<uint32_t>(static_cast<int32_t>(c.in[1][i]));
  };
  const uint64_t seed = word(0) + (uint64_t{word(1)} << 32);
  const double rate = c.attributes.Float("rate");
  const int64_t whole = c.attributes.Int("whole");
  const int64_t per_sample =
      (whole == 0 ? c.in[0].size() : whole) / c.attributes.Int("samples");
  for (int64_t i = 0; i < c.in[0].size(); ++i) {
    const int64_t place =
        (word(3) * per_sample) + c.attributes.Int("offset") + i;
    const PhiloxBlock block =
        Philox(seed, c.attributes.Int("stream"), word(2), place / 4);
    if (UnitFloat(block.word[place % 4]) >= static_cast<float>(rate)) {
      c.out[0][i] = c.in[0][i] / (1 - rate);
    }
  }
}

Entry Dropout() {
  const auto test = [](const Shape& shape, double rate, double first_sample) {
    return Case{{Any(shape), I32(Given({4}, {-7, -9, 5, first_sample}))},
                {{"rate", rate}, Int("stream", 2), Int("samples", 3)}};
  };
  Case part = test({2, 21}, 0.5, 4);
  part.attributes.Set("whole", int64_t{189});
  part.attributes.Set("offset", int64_t{105});
  // The third case's places need more than 32 bits.
  return {"dropout",
          DropoutReference,
          {test({3, 5}, 0.5, 0), test({3, 67}, 0.1, 7), test({6, 35}, 0.3, 2e9),
           part, test({3, 8}, 0.5, 1), Large(test({3, kWhole}, 0.25, 3)),
           Large(test({3, 11001}, 0.25, 3))}};
}

}  // namespace

void AddElementwiseCases(Table& table) {
  table.insert(
      table.end(),
      {Unary("exp", [](double x) { return std::exp(x); }),
       Unary(
           "log", [](double x) { return std::log(x); }, 0.05),
       Unary(
           "sqrt", [](double x) { return std::sqrt(x); }, 0.05),
       Unary(
           "rsqrt", [](double x) { return 1 / std::sqrt(x); }, 0.05),
       Unary("is_finite",
             [](double x) { return std::isfinite(x) ? 1.0 : 0.0; }),
       Affine(), Cast(), Dropout(),
       Binary("add", [](double a, double b) { return a + b; }),
       Binary("sub", [](double a, double b) { return a - b; }),
       Binary("mul", [](double a, double b) { return a * b; }),
       Binary(
           "div", [](double a, double b) { return a / b; }, 0.5),
       WithTies(Binary("maximum",
                       [](double a, double b) {
                         return std::isunordered(a, b) ? kNan : std::max(a, b);
                       })),
       WithTies(Binary("minimum",
                       [](double a, double b) {
                         return std::isunordered(a, b) ? kNan : std::min(a, b);
                       })),
       Comparison(Binary(
           "equal", [](double a, double b) { return a == b ? 1.0 : 0.0; })),
       Comparison(Binary(
           "greater", [](double a, double b) { return a > b ? 1.0 : 0.0; }))});
  AddActivation(table, "abs", [](double x) { return std::abs(x); }, true);
  AddActivation(table, "sigmoid", Sigmoid, false);
  AddActivation(table, "tanh", [](double x) { return std::tanh(x); }, false);
  AddActivation(table, "relu", [](double x) { return x < 0 ? 0 : x; }, true);
  AddActivation(table, "silu", Silu, false);
  AddActivation(table, "gelu", Gelu, false);
  AddActivation(table, "gelu_tanh", GeluTanh, false);
  AddActivation(
      table, "softplus", [](double x) { return std::log1p(std::exp(x)); },
      false);
  AddWithConstants(table, "soft_cap", {{"cap", 2.5}},
                   [](double x) { return 2.5 * std::tanh(x / 2.5); });
  AddClamps(table);
}

}  // namespace shardwright::conformance
