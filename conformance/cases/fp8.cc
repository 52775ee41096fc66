#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/conformance/cases/families.h"

namespace shardwright::conformance {
namespace {

// A format, from the OCP standard's table.
struct Fp8Limits {
  int mantissa_bits;
  int least_exponent;  // That of the least normal number.
  double largest;
};

Fp8Limits LimitsOf(std::string_view format) {
  return format == "e4m3" ? Fp8Limits{3, -6, 448} : Fp8Limits{2, -14, 57344};
}

double SpacingAt(const Fp8Limits& limits, double x) {
  return std::ldexp(1.0, std::max(std::ilogb(x), limits.least_exponent) -
                             limits.mantissa_bits);
}

double RoundToFp8(const Fp8Limits& limits, double x) {
  if (std::isnan(x)) return x;
  x = std::clamp(x, -limits.largest, limits.largest);
  return std::nearbyint(x / SpacingAt(limits, x)) * SpacingAt(limits, x);
}

// Every finite number from 0 up, with `between` more in each gap.
std::vector<double> Fp8Numbers(std::string_view format, int between = 0) {
  const Fp8Limits limits = LimitsOf(format);
  std::vector<double> numbers = {0};
  while (numbers.back() < limits.largest) {
    numbers.push_back(numbers.back() +
                      (SpacingAt(limits, numbers.back()) / (between + 1)));
  }
  return numbers;
}

Arrays ProducedBy(const Call& c) {
  const std::string& producer = c.attributes.String("producer");
  if (producer.empty()) return {c.in[0]};
  const auto round = [dtype = c.in[0].type.dtype](double x) {
    return Rounded({{dtype}, {x}})[0];
  };
  const bool is_gradient = producer == "swiglu_grad";
  Arrays values(is_gradient ? 2 : 1, c.in[0]);
  for (int64_t i = 0; i < c.in[0].size(); ++i) {
    const double gate = c.in[0][i];
    const double sigmoid = 1 / (1 + std::exp(-gate));
    values.back()[i] =
        round(round(gate * sigmoid) * c.in[is_gradient ? 2 : 1][i]);
    if (!is_gradient) continue;
    const double slope = sigmoid + (gate * sigmoid * (1 - sigmoid));
    values[0][i] = round(round(c.in[2][i] * c.in[1][i]) * slope);
  }
  return values;
}

void Fp8ScaleReference(Call& c) {
  const double largest = LimitsOf(c.attributes.String("format")).largest;
  const Arrays values = ProducedBy(c);
  for (size_t v = 0; v < values.size(); ++v) {
    double amax = 1e-12;
    bool finite = true;
    for (const double x : values[v].values) {
      amax = std::max(amax, std::abs(x));
      finite = finite && std::isfinite(x);
    }
    c.out[v][0] =
        finite ? std::exp2(std::ceil(std::log2(amax / largest))) : kNan;
  }
}

void TransposeInto(const Array& x, Array& y) {
  for (int64_t i = 0; i < x.size(); ++i)
    y[(i % x.dim(1) * y.dim(1)) + (i / x.dim(1))] = x[i];
}

void ToFp8Reference(Call& c) {
  const Fp8Limits limits = LimitsOf(c.attributes.String("format"));
  Arrays values = ProducedBy(c);
  auto out = c.out.begin();
  auto scale = c.in.end() - std::ssize(values);
  for (Array& value : values) {
    for (double& x : value.values) x = RoundToFp8(limits, x / (*scale)[0]);
    ++scale;
    if (c.attributes.Bool("straight")) out++->values = value.values;
    if (c.attributes.Bool("transposed")) TransposeInto(value, *out++);
  }
}

Input Scale(double value) { return F32(Given({}, {value})); }

Attributes Cast8(const char* format, const char* producer = "") {
  return {{"format", std::string(format)}, {"producer", std::string(producer)}};
}

// These suit the GPU's runs of 8 or do not, and cross its tiles.
const std::vector<Shape> kFp8Shapes = {{1, 1}, {5, 7}, {21, 24}, {130, 136}};

Entry OfFp8(Entry entry) {
  entry.dtypes = {DType::kBF16, DType::kF16};
  entry.needs_fp8 = true;
  return entry;
}

Entry Fp8Scale() {
  Entry entry{
      .name = "fp8_scale", .reference = Fp8ScaleReference, .exact = true};
  for (const char* format : {"e4m3", "e5m2"}) {
    // The largest magnitude is at a format's end, just beyond it, or no number.
    for (const double x : {0.0, -7.0, 7.03125, 1e-7, 6e4, -kInf, kNan})
      entry.cases.push_back({{Given({16}, {x / 8, x, 0})}, Cast8(format)});
  }
  // It is the very last element, of several blocks' or tasks'.
  for (const int64_t size : {3, 24, 2051, 41000}) {
    std::vector<double> values(size, 0.25);
    values.back() = -9;
    entry.cases.push_back(
        {{Given({size}, values)}, Cast8("e4m3"), {}, size > 10000});
  }
  for (const Shape& shape : kFp8Shapes) {
    const Input up = Between(-40, 40, shape);
    const bool large = Elements(shape) > 10000;
    entry.cases.push_back(
        {{Any(shape), up}, Cast8("e4m3", "swiglu"), {}, large});
    entry.cases.push_back({{Any(shape), up, Any(shape)},
                           Cast8("e5m2", "swiglu_grad"),
                           {},
                           large});
  }
  return OfFp8(entry);
}

Entry ToFp8() {
  Entry entry{.name = "to_fp8", .reference = ToFp8Reference, .exact = true};
  for (const char* format : {"e4m3", "e5m2"}) {
    // Each number, each tie and the values beside it, and then the specials.
    std::vector<double> values = Fp8Numbers(format, /*between=*/7);
    for (size_t i = 0, count = values.size(); i < count; ++i)
      values.push_back(-values[i]);
    values.insert(values.end(), {60000, -60000, kInf, -kInf, kNan, 1e-7});
    entry.cases.push_back(
        {{Given({std::ssize(values)}, values), Scale(1)}, Cast8(format)});
  }
  const auto add = [&](Case test, bool straight, bool transposed) {
    test.attributes.Set("straight", straight);
    test.attributes.Set("transposed", transposed);
    test.large = Elements(test.inputs[0].shape) > 10000;
    entry.cases.push_back(std::move(test));
  };
  for (const Shape& shape : kFp8Shapes) {
    const Input x = Any(shape);
    add({{x, Scale(0x1p-7)}, Cast8("e4m3")}, true, true);
    add({{x, Scale(0x1p-14)}, Cast8("e5m2")}, false, true);
    add({{x, Scale(8)}, Cast8("e4m3")}, true, false);
    if (Elements(shape) > 10000) continue;
    add({{x, x, Scale(0x1p-6)}, Cast8("e4m3", "swiglu")}, true, true);
    const Case gradient{{x, x, x, Scale(0x1p-12), Scale(0x1p-3)},
                        Cast8("e5m2", "swiglu_grad")};
    add(gradient, true, true);
    add(gradient, true, false);
  }
  add({{Any({3, 8}), Scale(kNan)}, Cast8("e5m2")}, true, true);
  add({{Any({70, 264}), Scale(1)}, Cast8("e4m3")}, true, true);
  return OfFp8(entry);
}

Entry TransposeFp8() {
  Entry entry{.name = "transpose_fp8",
              .reference = [](Call& c) { TransposeInto(c.in[0], c.out[0]); },
              .dtypes = {DType::kE4M3, DType::kE5M2},
              .exact = true,
              .needs_fp8 = true};
  for (const Shape& shape : kFp8Shapes)
    entry.cases.push_back({{Any(shape)}, {}, {}, Elements(shape) > 10000});
  return entry;
}

// Gives the product with its addend, and then with `bias` its bias.
void Fp8Product(Call& c, bool addend, bool bias) {
  const auto in = c.in.begin() + (addend ? 1 : 0);
  Call product{{in[0], in[1]},
               {Zeros(c.out[0].type)},
               {{"transpose_a", false}, {"transpose_b", true}}};
  MatmulReference(product);
  Array& y = c.out[0];
  for (int64_t i = 0; i < y.size(); ++i) {
    y[i] = (product.out[0][i] * in[2][0] * in[3][0]) +
           (addend ? c.in[0][i] : 0) + (bias ? c.in.back()[i % y.dim(1)] : 0);
  }
}

// Multiples of 1/2 from -2 to 2, in no order.
Input Halves(const Shape& shape) {
  std::minstd_rand random(Elements(shape) + shape[0]);
  std::vector<double> values(Elements(shape));
  for (double& x : values) x = (static_cast<double>(random() % 9) / 2) - 2;
  return Given(shape, std::move(values));
}

// Tensor cores keep only about 14 bits of an fp8 sum. So the factors of a case
// are halves, whose sums are exact in those, or one of them picks single terms.
std::vector<Case> Fp8Products() {
  const auto product = [](DType a, DType b, int64_t m, int64_t n, int64_t k) {
    return Case{
        {As(a, Halves({m, k})), As(b, Halves({n, k})), Scale(0.25), Scale(2)},
        {},
        Any({m, n})};
  };
  using enum DType;
  std::vector<Case> cases = {product(kE4M3, kE4M3, 1, 16, 16),
                             product(kE5M2, kE4M3, 5, 32, 48),
                             product(kE4M3, kE5M2, 16, 48, 32),
                             Large(product(kE4M3, kE4M3, 67, 144, 272))};
  for (const DType format : {kE4M3, kE5M2}) {
    Case every = product(format, kE4M3, 8, 16, 16);
    every.inputs[0].values = Fp8Numbers(Name(format));
    every.inputs[1].values.assign(17, 0);
    every.inputs[1].values[0] = -1;
    cases.push_back(std::move(every));
  }
  Case overflowed = cases[1];
  overflowed.inputs[2] = Scale(kNan);
  cases.push_back(std::move(overflowed));
  return cases;
}

// `addend` is null, or gives a case's addend.
Entry Fp8Matmul(const char* name, Input (*addend)(Input)) {
  const bool adds = addend != nullptr;
  Entry entry{
      .name = name,
      .reference =
          [adds](Call& c) { Fp8Product(c, adds, c.attributes.Bool("bias")); },
      .cases = Fp8Products(),
      .needs_alignment = true};
  // cuBLASLt may round a sum to 16 bits before it adds the bias.
  entry.rounded_on_gpu = [adds](Call& c) {
    if (c.attributes.Bool("bias")) Fp8Product(c, adds, /*bias=*/false);
  };
  if (addend != F32) {
    Case biased = entry.cases[1];
    biased.inputs.push_back(Any({32}));
    biased.attributes.Set("bias", true);
    Case wide = entry.cases[2];
    wide.result.dtype = DType::kF32;
    entry.cases.insert(entry.cases.end(), {biased, wide});
  }
  for (Case& test : entry.cases) {
    if (adds) test.inputs.insert(test.inputs.begin(), addend(test.result));
  }
  return OfFp8(entry);
}

}  // namespace

void AddFp8Cases(Table& table) {
  table.insert(
      table.end(),
      {Fp8Scale(), ToFp8(), TransposeFp8(), Fp8Matmul("matmul_fp8", nullptr),
       Fp8Matmul("matmul_fp8_plus", [](Input result) { return result; }),
       Fp8Matmul("matmul_fp8_add", F32)});
}

}  // namespace shardwright::conformance
