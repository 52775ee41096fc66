#include <cmath>

#include "shardwright/conformance/cases/families.h"

namespace shardwright::conformance {
namespace {

Input Ids(double limit, Shape shape) {
  return I32(Between(0, limit, std::move(shape)));
}

Entry Embedding() {
  return {.name = "embedding",
          .reference = EmbeddingReference,
          .cases = {{{Any({5, 7}), Ids(5, {2, 6})}},
                    {{Any({3, 1}), Ids(3, {})}},
                    {{Any({4, 3}), Ids(4, {11})}, {Int("fixed_row", 2)}},
                    Rough({{Any({3, 5}), I32(Given({4}, {3, 1, -1, 2e9}))}}),
                    Large({{Any({50, 131}), Ids(50, {301})}})},
          .exact = true,
          .is_constant = [](const Call& c, int /*input*/, int64_t index) {
            return index / c.in[0].dim(1) == c.attributes.Int("fixed_row");
          }};
}

Entry EmbeddingGrad() {
  return {"embedding_grad",
          [](Call& c) {
            const int64_t width = c.in[0].dim(-1);
            for (int64_t i = 0; i < c.in[0].size(); ++i) {
              const auto id = static_cast<int64_t>(c.in[1][i / width]);
              if (id < 0 || id >= c.attributes.Int("rows")) continue;
              c.out[0][(id * width) + (i % width)] += c.in[0][i];
            }
          },
          {{{Any({2, 6, 7}), Ids(5, {2, 6})}, {Int("rows", 9)}},
           {{Any({4, 5}), I32(Given({4}, {3, 1, -1, 2e9}))}, {Int("rows", 3)}},
           Large({{Any({301, 131}), Ids(400, {301})}, {Int("rows", 401)}}),
           Large({{Any({40, 3}), Ids(8195, {40})}, {Int("rows", 8195)}}),
           Large({{Any({1100, 3}), Ids(2, {1100})}, {Int("rows", 2)}})}};
}

void CrossEntropyReference(Call& c) {
  const int64_t classes = c.in[0].dim(-1);
  for (int64_t row = 0; row < c.in[1].size(); ++row) {
    const auto target = static_cast<int64_t>(c.in[1][row]);
    if (target < 0) continue;
    c.out[1][row] = LogSumExp(c.in[0], row * classes, classes);
    c.out[0][row] = target < classes
                        ? c.out[1][row] - c.in[0][(row * classes) + target]
                        : kNan;
  }
}

std::vector<Case> LogitsAndTargets() {
  const auto test = [](int rows, int classes) {
    return Case{
        {Between(-5, 5, {rows, classes}), I32(Between(-1, classes, {rows}))}};
  };
  // By row: masked though NaN, NaN, a ruled-out class, and logits that would
  // overflow.
  const Input special =
      Given({4, 3}, {kNan, kInf, 0, 1, kNan, 2, -kInf, 1, 2, 96, 95, -96});
  return {test(7, 5),
          test(3, 1),
          test(2, 131),
          {{Any({2, 2, 3}), I32(Given({2, 2}, {0, -100, 2, 1}))}},
          Rough({{special, I32(Given({4}, {-1, 0, 1, 1}))}}),
          Large(test(301, 67)),
          Large(test(3, 9001))};
}

Entry CrossEntropy() {
  Entry entry{"cross_entropy", CrossEntropyReference, LogitsAndTargets()};
  entry.cases.push_back(Rough({{Any({2, 3}), I32(Given({2}, {3, 2e9}))}}));
  return entry;
}

Entry CrossEntropyGrad() {
  Entry entry{.name = "cross_entropy_grad",
              .reference =
                  [](Call& c) {
                    const int64_t classes = c.in[0].dim(-1);
                    for (int64_t i = 0; i < c.in[0].size(); ++i) {
                      const int64_t row = i / classes;
                      const auto target = static_cast<int64_t>(c.in[1][row]);
                      if (target < 0) continue;
                      c.out[0][i] =
                          c.in[3][row] * (std::exp(c.in[0][i] - c.in[2][row]) -
                                          (i % classes == target ? 1 : 0));
                    }
                  },
              .cases = LogitsAndTargets(),
              .prepare =
                  [](Call& c) {
                    Call forward{c.in,
                                 {Zeros(c.in[2].type), Zeros(c.in[2].type)}};
                    CrossEntropyReference(forward);
                    c.in[2] = forward.out[1];
                  }};
  for (Case& test : entry.cases) {
    test.inputs.resize(4, F32(Any(test.inputs[1].shape)));
  }
  return entry;
}

}  // namespace

void EmbeddingReference(Call& c) {
  const int64_t width = c.in[0].dim(1);
  for (int64_t i = 0; i < c.out[0].size(); ++i) {
    const auto id = static_cast<int64_t>(c.in[1][i / width]);
    const bool known = id >= 0 && id < c.in[0].dim(0);
    c.out[0][i] = known ? c.in[0][(id * width) + (i % width)] : kNan;
  }
}

void AddLookupCases(Table& table) {
  table.insert(table.end(), {Embedding(), EmbeddingGrad(), CrossEntropy(),
                             CrossEntropyGrad()});
}

}  // namespace shardwright::conformance
