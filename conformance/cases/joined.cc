// Joined projections. The harness keeps operands apart, so here each weight is
// a product of its own. Whole steps in tests/cuda/ have them side by side.

#include "shardwright/ir/joined.h"

#include <algorithm>
#include <string>
#include <vector>

#include "shardwright/conformance/cases/families.h"

namespace shardwright::conformance {
namespace {

// The rows of each weight. The first set suits tensor cores.
const std::vector<Shape>& PartSizes() {
  static const auto* const sizes =
      new std::vector<Shape>{{16, 8, 8}, {5, 3}, {7}};
  return *sizes;
}

int64_t TotalOf(const Shape& sizes) {
  int64_t total = 0;
  for (const int64_t size : sizes) total += size;
  return total;
}

// The elements of the inputs from `begin` up to `end`, one after another.
std::vector<double> InARow(const Arrays& arrays, size_t begin, size_t end) {
  std::vector<double> all;
  for (size_t i = begin; i < end; ++i)
    all.insert(all.end(), arrays[i].values.begin(), arrays[i].values.end());
  return all;
}

void JoinedMatmulReference(Call& c) {
  const bool has_biases = c.attributes.Bool("bias");
  const size_t end = 1 + joined::WeightCount(c.in.size(), has_biases);
  const std::vector<double> w = InARow(c.in, 1, end);
  const std::vector<double> bias = InARow(c.in, end, c.in.size());
  const int64_t width = c.in[0].dim(1);
  Array& y = c.out[0];
  for (int64_t i = 0; i < y.size(); ++i) {
    const int64_t row = i / y.dim(1);
    const int64_t column = i % y.dim(1);
    if (has_biases) y[i] = bias[column];
    for (int64_t k = 0; k < width; ++k)
      y[i] += c.in[0][(row * width) + k] * w[(column * width) + k];
  }
}

Case Projections(const Shape& sizes, int64_t rows, int64_t width, bool bias) {
  Case test{{Any({rows, width})}, {{"bias", bias}}};
  for (const int64_t size : sizes) test.inputs.push_back(Any({size, width}));
  for (size_t i = 0; bias && i < sizes.size(); ++i)
    test.inputs.push_back(Any({sizes[i]}));
  return test;
}

Entry JoinedMatmul(bool bias) {
  Entry entry{.name = joined::kMatmul,
              .reference = JoinedMatmulReference,
              // cuBLASLt may round a sum before it adds the bias.
              .rounds_within = bias};
  for (const Shape& sizes : PartSizes())
    entry.cases.push_back(Projections(sizes, 5, sizes[0] == 16 ? 8 : 3, bias));
  entry.cases.push_back(Large(Projections({72, 24, 24}, 67, 136, bias)));
  return entry;
}

Entry JoinedInputGrad() {
  Entry entry{.name = joined::kInputGrad,
              .reference =
                  [](Call& c) {
                    const std::vector<double> w = InARow(c.in, 1, c.in.size());
                    const int64_t columns = c.in[0].dim(1);
                    Array& dx = c.out[0];
                    for (int64_t i = 0; i < dx.size(); ++i) {
                      for (int64_t k = 0; k < columns; ++k) {
                        dx[i] += c.in[0][(i / dx.dim(1) * columns) + k] *
                                 w[(k * dx.dim(1)) + (i % dx.dim(1))];
                      }
                    }
                  },
              .rounds_within = true};
  for (const Shape& sizes : PartSizes()) {
    Case& test = entry.cases.emplace_back(Case{{Any({5, TotalOf(sizes)})}});
    for (const int64_t size : sizes) test.inputs.push_back(Any({size, 8}));
  }
  return entry;
}

void WeightGradReference(Call& c) {
  const Array& dy = c.in.end()[-2];
  const Array& x = c.in.back();
  const int64_t width = x.dim(1);
  int64_t first = c.attributes.Int("first");
  for (size_t part = 0; part < c.out.size(); ++part) {
    Array& dw = c.out[part];
    if (c.in.size() > 2) dw.values = c.in[part].values;
    for (int64_t i = 0; i < dw.size(); ++i) {
      for (int64_t row = 0; row < x.dim(0); ++row) {
        dw[i] += dy[(row * dy.dim(1)) + first + (i / width)] *
                 x[(row * width) + (i % width)];
      }
    }
    first += dw.dim(0);
  }
}

// With `most` results, each of which has an addend if `adds`.
Entry JoinedWeightGrad(const char* name, int most, bool adds) {
  const auto test = [&](int64_t first, int64_t size, int64_t columns,
                        int count) {
    Case made{.inputs = {Any({6, columns}), Any({6, 8})},
              .attributes = {Int("first", first)},
              .result = F32(Any({size, 8})),
              .results = std::min(count, most)};
    if (adds)
      made.inputs.insert(made.inputs.begin(), made.results, made.result);
    return made;
  };
  // The last is a padded head's.
  Entry entry{name,
              WeightGradReference,
              {test(0, 8, 24, 3), test(3, 2, 9, 2), test(0, 19, 24, 1)}};
  if (!adds) entry.cases.front().result.dtype.reset();
  return entry;
}

Entry JoinedRope() {
  const auto test = [](int all, int rotated, int size, bool inverse) {
    return Case{{Any({2, 3, all, size}), F32(Between(-1, 1, {2, 3, size}))},
                {Int("heads", rotated), {"inverse", inverse}}};
  };
  return {.name = joined::kRope,
          .reference =
              [](Call& c) {
                Unchanged(c);
                const Array& x = c.in[0];
                const int64_t size = x.dim(-1);
                const int64_t half = size / 2;
                const double sign = c.attributes.Bool("inverse") ? -1 : 1;
                for (int64_t i = 0; i < x.size(); ++i) {
                  if (i % size >= half ||
                      i / size % x.dim(-2) >= c.attributes.Int("heads")) {
                    continue;
                  }
                  const int64_t at =
                      (i / (size * x.dim(-2)) * size) + (i % size);
                  const double cos = c.in[1][at];
                  const double sin = sign * c.in[1][at + half];
                  c.out[0][i] = (x[i] * cos) - (x[i + half] * sin);
                  c.out[0][i + half] = (x[i + half] * cos) + (x[i] * sin);
                }
              },
          .cases = {test(1, 1, 2, false), test(5, 4, 6, true),
                    test(4, 3, 32, false), test(3, 2, 16, true)},
          .is_constant = [](const Call& /*c*/, int input,
                            int64_t /*index*/) { return input == 1; }};
}

// One element of the result of an elementwise op's own reference.
double ByReference(const std::string& op, const std::vector<double>& operands) {
  Call call{.out = {Zeros({DType::kF32, {1}})}};
  for (const double operand : operands)
    call.in.push_back({{DType::kF32, {1}}, {operand}});
  std::ranges::find(OpTable(), op, &Entry::name)->reference(call);
  return call.out[0][0];
}

void GateReference(Call& c) {
  const std::string& activation = c.attributes.String("activation");
  const Array& x = c.in[0];
  const int64_t half = x.dim(-1) / 2;
  for (int64_t i = 0; i < x.size() / 2; ++i) {
    const int64_t gate = (i / half * 2 * half) + (i % half);
    const double activated = ByReference(activation, {x[gate]});
    if (c.in.size() == 1) {
      c.out[0][i] = activated * x[gate + half];
      continue;
    }
    const double dy = c.in[1][i];
    c.out[0][gate] =
        ByReference(activation + "_grad", {dy * x[gate + half], x[gate]});
    c.out[0][gate + half] = dy * activated;
  }
}

Entry Gates(bool backward) {
  Entry entry{.name = backward ? joined::kGateGrad : joined::kGate,
              .reference = GateReference,
              .rounds_within = true};
  for (const std::string_view activation : joined::kGateActivations) {
    for (const int64_t half : {3, 16, 520}) {
      Case test{{Any({3, 2 * half})},
                {{"activation", std::string(activation)}}};
      if (backward) test.inputs.push_back(Any({3, half}));
      test.large = half > 16;
      entry.cases.push_back(test);
    }
  }
  return entry;
}

}  // namespace

void AddJoinedCases(Table& table) {
  table.insert(table.end(),
               {JoinedMatmul(false), JoinedMatmul(true), JoinedInputGrad(),
                JoinedWeightGrad(joined::kWeightGrad, 3, false),
                JoinedWeightGrad(joined::kWeightGradPlus, 1, true),
                JoinedWeightGrad(joined::kWeightGradAdd, 3, true), JoinedRope(),
                Gates(false), Gates(true)});
}

}  // namespace shardwright::conformance
