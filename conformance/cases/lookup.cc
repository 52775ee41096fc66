#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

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
                    Rough({{Any({3, 8}), I32(Given({4}, {3, 1, -1, 2e9}))}}),
                    Rough({{Any({3, 5}), I32(Given({4}, {3, 1, -1, 2}))},
                           {{"masked", true}}}),
                    Rough({{Any({3, 8}), I32(Given({4}, {3, 1, -1, 2}))},
                           {{"masked", true}}}),
                    Large({{Any({5, 1032}), Ids(5, {7})}}),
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
           // On a GPU, these ids are sorted in several runs, and the next ones
           // are each shared by several threads.
           Large({{Any({4200, 8}), I32(Between(-5, 310, {4200}))},
                  {Int("rows", 300)}}),
           Large({{Any({400, 24}), Ids(3, {400})}, {Int("rows", 4)}}),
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
          test(5, 16),
          Rough({{Given({3, 8}, {kNan, 0, 1, 2, 3, 4, 5, 6, -kInf, 1, 2, 3}),
                  I32(Given({3}, {-1, 2, 0}))}}),
          Large(test(2, 6000)),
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

// The words that a matrix of `elements` has in NF4 before its spreads.
int64_t Nf4CodeWords(int64_t elements) {
  const int64_t blocks = (elements + 63) / 64;
  return (8 * blocks) + ((blocks + 3) / 4);
}

double Nf4ScaleLevel(uint32_t code) {
  if (code == 127) return 0;
  if (code == 255) return 1;
  const uint32_t place = code > 127 ? code - 127 : 127 - code;
  const uint32_t steps = std::bit_floor(place);
  return (code > 127 ? 1e-6 : -1e-6) * std::pow(10, std::log2(steps)) *
         (0.1 + (0.9 * (place - steps + 0.5) / steps));
}

void WidenNf4Reference(Call& c) {
  constexpr std::array kLevels = {
      -1.0,      -0.6961928, -0.5250731, -0.3949175, -0.2844414, -0.1847734,
      -0.09105,  0.0,        0.0795803,  0.1609302,  0.2461123,  0.3379152,
      0.4407098, 0.5626170,  0.7229568,  1.0};
  const auto word = [&](int64_t i) { return static_cast<int32_t>(c.in[0][i]); };
  const auto byte = [&](int64_t i) {
    return (static_cast<uint32_t>(word(i / 4)) >> (8 * (i % 4))) & 255;
  };
  const int64_t elements = c.out[0].size();
  const double mean = std::bit_cast<float>(word(c.in[0].size() - 1));
  for (int64_t i = 0; i < elements; ++i) {
    const double spread =
        std::bit_cast<float>(word(Nf4CodeWords(elements) + (i / 64 / 256)));
    const double level =
        Nf4ScaleLevel(byte((32 * ((elements + 63) / 64)) + (i / 64)));
    const uint32_t code = i % 2 == 0 ? byte(i / 2) / 16 : byte(i / 2) % 16;
    c.out[0][i] = kLevels[code] * (mean + (level * spread));
  }
}

// The codes are random, and the words that are floats lie in [0.5, 2).
Case Nf4Case(const Shape& shape) {
  const int64_t elements = Elements(shape);
  std::vector<double> words(Nf4CodeWords(elements));
  uint32_t state = 1;
  for (double& word : words) {
    state = (state * 1664525) + 1013904223;
    word = static_cast<int32_t>(state ^ (state >> 16));
  }
  float spread = 0.5;
  for (int64_t first = 0; first < elements; first += int64_t{64} * 256) {
    words.push_back(std::bit_cast<int32_t>(spread));
    spread += 0.125F;
  }
  words.push_back(std::bit_cast<int32_t>(1.75F));
  return Rough({.inputs = {I32(Given({std::ssize(words)}, words))},
                .result = Any(shape)});
}

Entry WidenNf4() {
  return {"widen_nf4",
          WidenNf4Reference,
          {Nf4Case({1, 1}), Nf4Case({4, 64}), Nf4Case({7, 29}),
           Nf4Case({2, 65, 129}), Large(Nf4Case({301, 211}))}};
}

}  // namespace

void EmbeddingReference(Call& c) {
  const int64_t width = c.in[0].dim(1);
  const bool masked =
      c.attributes.Find("masked") != nullptr && c.attributes.Bool("masked");
  const double absent = masked ? 0 : kNan;
  for (int64_t i = 0; i < c.out[0].size(); ++i) {
    const auto id = static_cast<int64_t>(c.in[1][i / width]);
    const bool known = id >= 0 && id < c.in[0].dim(0);
    c.out[0][i] = known ? c.in[0][(id * width) + (i % width)] : absent;
  }
}

void AddLookupCases(Table& table) {
  table.insert(table.end(), {Embedding(), EmbeddingGrad(), CrossEntropy(),
                             CrossEntropyGrad(), WidenNf4()});
}

}  // namespace shardwright::conformance
