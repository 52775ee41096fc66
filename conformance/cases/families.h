// The families of the op case table, and the words that their entries use.

#ifndef SHARDWRIGHT_CONFORMANCE_CASES_FAMILIES_H_
#define SHARDWRIGHT_CONFORMANCE_CASES_FAMILIES_H_

#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "shardwright/conformance/table.h"

namespace shardwright::conformance {

void AddAttentionCases(Table& table);
void AddElementwiseCases(Table& table);
void AddFp8Cases(Table& table);
void AddFunctionCases(Table& table);
void AddGenerationCases(Table& table);
void AddGroupedMatmulCases(Table& table);
void AddJoinedCases(Table& table);
void AddLayoutCases(Table& table);
void AddLinearAttentionCases(Table& table);
void AddLookupCases(Table& table);
void AddMatmulCases(Table& table);
void AddRoutingCases(Table& table);
void AddRowCases(Table& table);
void AddUpdateCases(Table& table);
// It builds on the entries of the others.
void AddFusedCases(Table& table);
// It builds on the optimizers' entries, fused ones included.
void AddRoundingCases(Table& table);

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kInf = std::numeric_limits<double>::infinity();

inline Input Any(Shape shape) { return {.shape = std::move(shape)}; }

inline Input Between(double low, double high, Shape shape) {
  return {.shape = std::move(shape), .low = low, .high = high};
}

inline Input Given(Shape shape, std::vector<double> values) {
  return {.shape = std::move(shape), .values = std::move(values)};
}

inline Input As(DType dtype, Input input) {
  input.dtype = dtype;
  return input;
}

inline Input F32(Input input) { return As(DType::kF32, std::move(input)); }
inline Input I32(Input input) { return As(DType::kI32, std::move(input)); }

inline Case Large(Case test) {
  test.large = true;
  return test;
}

inline Case Rough(Case test) {
  test.smooth = false;
  return test;
}

inline Attributes::Entry Int(const char* name, int64_t value) {
  return {name, value};
}

// The positions of samples of these lengths.
inline std::vector<double> Samples(const std::vector<int>& lengths) {
  std::vector<double> positions;
  for (const int length : lengths) {
    for (int i = 0; i < length; ++i) positions.push_back(i);
  }
  return positions;
}

// The index of the element at `place`, in row-major order.
inline Shape IndexOf(int64_t place, const Shape& shape) {
  Shape index(shape.size());
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    index[axis] = place % shape[axis];
    place /= shape[axis];
  }
  return index;
}

// The place of an index, which broadcasts: it may have extra leading axes, and
// counts for nothing along an axis of size 1.
inline int64_t PlaceOf(const Shape& index, const Shape& shape) {
  const size_t extra = index.size() - shape.size();
  int64_t place = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    place = (place * shape[axis]) + (index[extra + axis] % shape[axis]);
  }
  return place;
}

// The element of `x` that broadcasts to `place` of `to`.
inline double Broadcasted(const Array& x, const Array& to, int64_t place) {
  if (x.size() == to.size()) return x[place];
  return x[PlaceOf(IndexOf(place, to.type.shape), x.type.shape)];
}

// A reference for ops that keep their first operand's elements as they are.
inline void Unchanged(Call& c) { c.out[0].values = c.in[0].values; }

// References that the functions' entries share with the ops'.
void MatmulReference(Call& c);
void EmbeddingReference(Call& c);
void NormReference(Call& c);
void SumReference(Call& c);
void MaxReference(Call& c);
void AttentionReference(Call& c);

// log(sum(exp(x[start + i]))) over `count` elements.
double LogSumExp(const Array& x, int64_t start, int64_t count);

}  // namespace shardwright::conformance

#endif  // SHARDWRIGHT_CONFORMANCE_CASES_FAMILIES_H_
