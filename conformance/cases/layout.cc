#include <algorithm>
#include <string>

#include "shardwright/conformance/cases/families.h"

namespace shardwright::conformance {
namespace {

Entry Layout(std::string name, Reference reference, std::vector<Case> cases) {
  return {std::move(name),
          std::move(reference),
          std::move(cases),
          {DType::kF32, DType::kBF16, DType::kF16, DType::kI32},
          /*exact=*/true};
}

// Wide enough that integers differ too.
Input Data(Shape shape) { return Between(-100, 100, std::move(shape)); }

// A reference that sets each element of the result to element(call, index).
Reference ByIndex(double (*element)(const Call&, Shape)) {
  return [=](Call& c) {
    for (int64_t i = 0; i < c.out[0].size(); ++i) {
      c.out[0][i] = element(c, IndexOf(i, c.out[0].type.shape));
    }
  };
}

double At(const Array& x, const Shape& index) {
  return x[PlaceOf(index, x.type.shape)];
}

Entry Fill() {
  return Layout("fill",
                [](Call& c) {
                  std::ranges::fill(c.out[0].values,
                                    c.attributes.Float("value"));
                },
                {{{}, {}, Any({})},
                 {{}, {{"value", -3.0}}, Any({3, 37})},
                 {{}, {{"value", 16777217.0}}, Any({2})},
                 Large({{}, {{"value", 7.0}}, Any({33001})})});
}

Entry Iota() {
  Entry entry =
      Layout("iota", ByIndex([](const Call& c, Shape index) {
               return static_cast<double>(index[c.attributes.Int("axis")]);
             }),
             {{{}, {Int("axis", 0)}, Any({1})},
              {{}, {Int("axis", 0)}, Any({3, 5, 7})},
              {{}, {Int("axis", 1)}, Any({3, 5, 7})},
              {{}, {Int("axis", 2)}, Any({3, 5, 7})},
              Large({{}, {Int("axis", 1)}, Any({2, 17001})})});
  entry.dtypes = {DType::kI32};
  return entry;
}

Entry ViewEntry() {
  return Layout("view",
                [](Call& c) {
                  for (int64_t i = 0; i < c.out[0].size(); ++i) {
                    c.out[0][i] = c.in[0][c.attributes.Int("offset") + i];
                  }
                },
                {{{Data({3, 4})}, {}, Any({2, 6})},
                 {{Data({3, 4})}, {}, Any({5})},
                 {{Data({3, 4})}, {Int("offset", 5)}, Any({2, 2})},
                 {{Data({3, 4})}, {Int("offset", 11)}, Any({})}});
}

Entry StopGradient() {
  Entry entry = Layout("stop_gradient", Unchanged, {{{Data({2, 3})}}});
  entry.is_constant = [](const Call& /*c*/, int /*input*/, int64_t /*index*/) {
    return true;
  };
  return entry;
}

Entry Broadcast() {
  const auto test = [](const Shape& from, const Shape& to) {
    return Case{{Data(from)}, {}, Any(to)};
  };
  return Layout("broadcast",
                [](Call& c) {
                  for (int64_t i = 0; i < c.out[0].size(); ++i) {
                    c.out[0][i] = Broadcasted(c.in[0], c.out[0], i);
                  }
                },
                {test({}, {3, 5}), test({19}, {3, 19}), test({3, 1}, {3, 19}),
                 test({3}, {1, 1, 3}), test({2, 1, 3, 1}, {2, 2, 2, 3, 3}),
                 Large(test({7, 1, 211}, {7, 13, 211}))});
}

Entry Transpose() {
  const auto test = [](const Shape& shape, const Shape& permutation) {
    return Case{{Data(shape)}, {{"permutation", permutation}}};
  };
  return Layout("transpose", ByIndex([](const Call& c, Shape index) {
                  Shape from(index.size());
                  for (size_t axis = 0; axis < index.size(); ++axis) {
                    from[c.attributes.Ints("permutation")[axis]] = index[axis];
                  }
                  return At(c.in[0], from);
                }),
                {test({}, {}), test({5, 19}, {1, 0}),
                 test({2, 3, 5}, {1, 2, 0}), test({2, 3, 4, 5}, {0, 2, 1, 3}),
                 test({2, 1, 3, 2, 2, 3}, {4, 0, 5, 1, 3, 2}),
                 Large(test({131, 2, 67}, {2, 1, 0}))});
}

Entry Slice() {
  const auto test = [](const Shape& shape, int axis, int start, int size) {
    return Case{{Data(shape)},
                {Int("axis", axis), Int("start", start), Int("size", size)}};
  };
  return Layout("slice", ByIndex([](const Call& c, Shape index) {
                  index[c.attributes.Int("axis")] += c.attributes.Int("start");
                  return At(c.in[0], index);
                }),
                {test({3, 5, 3}, 0, 1, 2), test({3, 5, 3}, 1, 1, 3),
                 test({3, 5, 3}, 2, 0, 1), test({4}, 0, 0, 4),
                 Large(test({131, 200}, 1, 33, 131)),
                 Large(test({131, 200}, 1, 32, 136))});
}

Entry Concat() {
  // More parts than a kernel is likely to take in one launch.
  const std::vector<Input> many(37, Data({2, 1}));
  return Layout(
      "concat", ByIndex([](const Call& c, Shape index) {
        const int64_t axis = c.attributes.Int("axis");
        auto part = c.in.begin();
        for (; index[axis] >= part->dim(axis); ++part) {
          index[axis] -= part->dim(axis);
        }
        return At(*part, index);
      }),
      {{{Data({3})}, {Int("axis", 0)}},
       {{Data({2, 5}), Data({1, 5})}, {Int("axis", 0)}},
       {{Data({2, 3, 3}), Data({2, 1, 3}), Data({2, 2, 3})}, {Int("axis", 1)}},
       {{Data({3, 1}), Data({3, 18})}, {Int("axis", 1)}},
       Large({many, {Int("axis", 1)}}),
       Large({{Data({131, 131}), Data({131, 7})}, {Int("axis", 1)}})});
}

}  // namespace

void AddLayoutCases(Table& table) {
  table.insert(table.end(), {Fill(), Iota(), ViewEntry(), StopGradient(),
                             Broadcast(), Transpose(), Slice(), Concat()});
}

}  // namespace shardwright::conformance
