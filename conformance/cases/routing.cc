#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "shardwright/conformance/cases/families.h"
#include "shardwright/ir/limits.h"

namespace shardwright::conformance {
namespace {

// The indices below `count`, stably sorted by key(index).
template <typename Key>
std::vector<int64_t> OrderBy(int64_t count, const Key& key) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, key);
  return order;
}

Entry TopK() {
  const auto reference = [](Call& c) {
    const int64_t width = c.in[0].dim(-1);
    const int64_t k = c.attributes.Int("k");
    for (int64_t row = 0; row < c.in[0].size() / width; ++row) {
      const double* x = &c.in[0].values[row * width];
      const std::vector<int64_t> order = OrderBy(width, [&](int64_t i) {
        return std::isnan(x[i]) ? std::pair(0, 0.0) : std::pair(1, -x[i]);
      });
      for (int64_t j = 0; j < k; ++j) {
        c.out[0][(row * k) + j] = x[order[j]];
        c.out[1][(row * k) + j] = static_cast<double>(order[j]);
      }
    }
  };
  // By row: all NaN, some NaN, all ruled out, ties, and zeros of both signs.
  const Input special = Given(
      {5, 4}, {kNan,  kNan,  kNan, kNan, 1, kNan, kInf, kNan, -kInf, -kInf,
               -kInf, -kInf, 2,    3,    2, 3,    -0.0, 0,    -1,    -0.0});
  return {
      .name = "top_k",
      .reference = reference,
      .cases = {{{Given({2, 3, 5}, {3, -1, 0.5, 7, 2, -4, 1})}, {Int("k", 2)}},
                {{Given({4}, {1, 4, 2, 3})}, {Int("k", 4)}},
                {{Any({3, 1})}, {Int("k", 1)}},
                Rough({{special}, {Int("k", 3)}}),
                Large({{Any({301, 256})}, {Int("k", 8)}}),
                Large({{Any({9, 601})}, {Int("k", 5)}}),
                Large({{Given({2, 301}, {-1, -2, -3})}, {Int("k", 110)}})},
      .exact = true};
}

Entry Spread() {
  return {"spread",
          [](Call& c) {
            const int64_t size = c.attributes.Int("size");
            for (int64_t i = 0; i < c.in[0].size(); ++i) {
              const auto id = static_cast<int64_t>(c.in[1][i]);
              if (id < 0 || id >= size) continue;
              c.out[0][(i / c.in[0].dim(-1) * size) + id] += c.in[0][i];
            }
          },
          {{{Any({2, 3, 4}), I32(Between(0, 5, {2, 3, 4}))}, {Int("size", 5)}},
           {{Any({4}), I32(Given({4}, {3, 1, -1, 2e9}))}, {Int("size", 3)}},
           Large({{Any({301, 3}), I32(Between(0, 67, {301, 3}))},
                  {Int("size", 67)}})}};
}

Entry SortByGroup() {
  const auto reference = [](Call& c) {
    const int64_t groups = c.attributes.Int("groups");
    const auto group = [&](int64_t i) {
      return std::clamp<int64_t>(static_cast<int64_t>(c.in[0][i]), 0,
                                 groups - 1);
    };
    double slot = 0;
    for (const int64_t i : OrderBy(c.in[0].size(), group)) {
      c.out[0][i] = slot++;
      for (int64_t later = group(i) + 1; later <= groups; ++later) {
        ++c.out[1][later];
      }
    }
  };
  const auto test = [](Input ids, int64_t groups) {
    return Case{{std::move(ids)}, {Int("groups", groups)}};
  };
  return {.name = "sort_by_group",
          .reference = reference,
          .cases = {test(Between(0, 4, {3, 5, 2}), 4),
                    test(Given({9}, {4, 1}), 7), test(Given({}, {0}), 1),
                    test(Given({6}, {3, INT32_MIN, 1, INT32_MAX, -1, 0}), 3),
                    Large(test(Between(0, 8, {1101, 2}), 8)),
                    Large(test(Given({512}, {1}), 3)),
                    Large(test(Between(0, 256, {150, 2}), 256)),
                    Large(test(Between(0, 3, {5501, 3}), 3))},
          .dtypes = {DType::kI32},
          .exact = true};
}

// The operands of dispatch, combine and slot_dot.
struct Routed {
  Input tokens;
  Input slots;
  Input weights;
  Input rows;
};

// `choices` is [..., k].
Routed Shuffled(const Shape& choices, int64_t width) {
  const int64_t count = TensorType{DType::kI32, choices}.elements();
  std::vector<double> slots(count);
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::shuffle(slots, std::mt19937(1));
  Shape tokens = choices;
  tokens.back() = width;
  return {Any(tokens), I32(Given(choices, slots)), F32(Any(choices)),
          Any({count, width})};
}

// Cases with these of the operands.
std::vector<Case> RoutedCases(Input Routed::* first, Input Routed::* last) {
  const auto test = [&](const Shape& choices, int64_t width) {
    const Routed routed = Shuffled(choices, width);
    return Case{{routed.*first, routed.slots, routed.*last}};
  };
  return {test({2, 3, 2}, 7),
          test({5, 1}, 8),
          test({3}, 1),
          Large(test({131, 3}, 67)),
          Large(test({3, 2}, 1100)),
          Large(test({2, 11}, 2056))};
}

// Adds a case in which some slots are out of range, and one in which some
// choices are another rank's.
std::vector<Case> WithStrays(std::vector<Case> cases) {
  Case strays = Rough(cases[1]);
  strays.inputs[1].values = {5, 2, -2, 2e9, 0};
  cases.push_back(strays);
  strays.inputs[1].values = {5, 2, kNoSlot, 3, 0};
  cases.push_back(std::move(strays));
  return cases;
}

// Calls visit(choice, place in the tokens, place in the rows) for each column
// of each choice. The last is -1 for a slot that is out of range.
template <typename Visit>
void ForEachRouted(const Call& c, const Visit& visit) {
  const Array& slots = c.in[1];
  const int64_t width = c.in[0].dim(-1);
  for (int64_t choice = 0; choice < slots.size(); ++choice) {
    const auto slot = static_cast<int64_t>(slots[choice]);
    for (int64_t i = 0; i < width; ++i) {
      visit(choice, (choice / slots.dim(-1) * width) + i,
            slot >= 0 && slot < slots.size() ? (slot * width) + i : -1);
    }
  }
}

// What a choice with no row adds to a result.
double Absent(const Call& c, int64_t choice) {
  return c.in[1][choice] == kNoSlot ? 0 : kNan;
}

Entry SelectIds() {
  const auto test = [](std::vector<double> bounds, Attributes attributes) {
    const Shape count = {std::ssize(bounds)};
    return Case{
        {I32(Between(-2, 12, {7, 9})), I32(Given(count, std::move(bounds)))},
        std::move(attributes)};
  };
  return {.name = "select_ids",
          .reference =
              [](Call& c) {
                const double first = c.in[1].values.front();
                const double shift = c.attributes.Bool("rebase") ? first : 0;
                const auto other =
                    static_cast<double>(c.attributes.Int("other"));
                for (int64_t i = 0; i < c.in[0].size(); ++i) {
                  const double id = c.in[0][i];
                  const bool kept = id >= first && id < c.in[1].values.back();
                  c.out[0][i] = id < 0 ? id : other;
                  if (kept) c.out[0][i] = id - shift;
                }
              },
          .cases = {test({3, 4, 4, 8}, {Int("other", -1)}),
                    test({4, 8}, {Int("other", 40), {"rebase", true}}),
                    test({5, 5}, {Int("other", 0)})},
          .dtypes = {DType::kI32},
          .exact = true};
}

Entry Dispatch() {
  return {"dispatch",
          [](Call& c) {
            ForEachRouted(c, [&](int64_t choice, int64_t token, int64_t row) {
              c.out[0][row] = c.in[2][choice] * c.in[0][token];
            });
          },
          RoutedCases(&Routed::tokens, &Routed::weights)};
}

Entry Combine() {
  return {"combine",
          [](Call& c) {
            ForEachRouted(c, [&](int64_t choice, int64_t token, int64_t row) {
              c.out[0][token] +=
                  row < 0 ? Absent(c, choice) : c.in[2][choice] * c.in[0][row];
            });
          },
          WithStrays(RoutedCases(&Routed::rows, &Routed::weights))};
}

Entry SlotDot() {
  return {"slot_dot",
          [](Call& c) {
            ForEachRouted(c, [&](int64_t choice, int64_t token, int64_t row) {
              c.out[0][choice] +=
                  row < 0 ? Absent(c, choice) : c.in[0][token] * c.in[2][row];
            });
          },
          WithStrays(RoutedCases(&Routed::tokens, &Routed::rows))};
}

Entry CombineGrad() {
  const auto reference = [](Call& c) {
    std::ranges::fill(c.out[0].values, kNan);
    ForEachRouted(c, [&](int64_t choice, int64_t token, int64_t row) {
      c.out[1][choice] +=
          row < 0 ? Absent(c, choice) : c.in[3][token] * c.in[0][row];
      if (row >= 0) c.out[0][row] = c.in[2][choice] * c.in[3][token];
    });
  };
  std::vector<Case> cases =
      WithStrays(RoutedCases(&Routed::rows, &Routed::weights));
  for (Case& test : cases) {
    Shape tokens = test.inputs[1].shape;
    tokens.back() = test.inputs[0].shape.back();
    test.inputs.push_back(Any(tokens));
  }
  // The strays leave some of the rows 1, 3 and 4 unnamed. Those are NaN here,
  // as a result is where nothing writes it, so that working in place gives the
  // same.
  for (Case& test : std::span(cases).last(2)) {
    std::vector<double>& rows = test.inputs[0].values;
    for (const double value : {1.0, kNan, 2.0, kNan, kNan})
      rows.insert(rows.end(), 8, value);
  }
  return {.name = "combine_grad",
          .reference = reference,
          .cases = std::move(cases),
          .cuda_only = true};
}

Entry SlotTokens() {
  return {.name = "slot_tokens",
          .reference =
              [](Call& c) {
                for (int64_t i = 0; i < c.in[0].size(); ++i) {
                  const int64_t token = i / c.in[0].dim(-1);
                  c.out[0][static_cast<int64_t>(c.in[0][i])] =
                      static_cast<double>(token);
                }
              },
          .cases = {{{Shuffled({2, 3, 2}, 1).slots}},
                    Large({{Shuffled({131, 3}, 1).slots}})},
          .dtypes = {DType::kI32},
          .exact = true,
          .cuda_only = true};
}

Entry SequenceMean() {
  const auto reference = [](Call& c) {
    const int64_t length = c.in[0].dim(1);
    const int64_t width = c.in[0].dim(2);
    std::vector<std::vector<int64_t>> sequences;
    for (int64_t token = 0; token < c.in[1].size(); ++token) {
      if (token % length == 0 || c.in[1][token] == 0) sequences.emplace_back();
      sequences.back().push_back(token);
    }
    for (const std::vector<int64_t>& tokens : sequences) {
      for (int64_t i = 0; i < width; ++i) {
        double sum = 0;
        for (const int64_t token : tokens) sum += c.in[0][(token * width) + i];
        for (const int64_t token : tokens) {
          c.out[0][(token * width) + i] =
              sum / static_cast<double>(tokens.size());
        }
      }
    }
  };
  // The positions count up to `period` again and again, through all the rows.
  const auto test = [](const Shape& shape, int period) {
    std::vector<double> positions(period);
    std::iota(positions.begin(), positions.end(), 0);
    return Case{{Any(shape), I32(Given({shape[0], shape[1]}, positions))}};
  };
  return {"sequence_mean",
          reference,
          {test({2, 7, 5}, 3),
           test({2, 3, 1}, 1),
           {{Any({1, 6, 4}), I32(Given({1, 6}, {7, -1, 0, 0, 2e9, 1}))}},
           Large(test({3, 100, 6}, 67)),
           Large(test({1, 97, 1}, 32)),
           Large(test({1, 3, 1030}, 2))}};
}

// Rows in groups that end at these rows. Some groups are empty.
std::vector<Case> GroupedRows() {
  const auto test = [](std::vector<double> offsets, int64_t width) {
    const auto rows = static_cast<int64_t>(offsets.back());
    offsets.insert(offsets.begin(), 0);
    return Case{
        {Any({rows, width}), I32(Given({std::ssize(offsets)}, offsets))}};
  };
  return {test({3}, 5), test({0, 2, 2, 2, 7, 8, 8}, 16),
          Large(test({70, 71, 71, 130}, 261))};
}

// Calls visit(place in the rows, place in the matrix with a row for each
// group).
template <typename Visit>
void ForEachInGroup(const Call& c, const Visit& visit) {
  const int64_t width = c.in[0].dim(1);
  for (int64_t i = 0, group = 0; i < c.in[0].size(); ++i) {
    while (static_cast<int64_t>(c.in[1][group + 1]) <= i / width) ++group;
    visit(i, (group * width) + (i % width));
  }
}

Entry AddGrouped() {
  Entry entry{"add_grouped",
              [](Call& c) {
                ForEachInGroup(c, [&](int64_t i, int64_t j) {
                  c.out[0][i] = c.in[0][i] + c.in[2][j];
                });
              },
              GroupedRows()};
  for (Case& test : entry.cases) {
    test.inputs.push_back(
        Any({test.inputs[1].shape[0] - 1, test.inputs[0].shape[1]}));
  }
  return entry;
}

Entry SumGrouped() {
  return {"sum_grouped",
          [](Call& c) {
            ForEachInGroup(
                c, [&](int64_t i, int64_t j) { c.out[0][j] += c.in[0][i]; });
          },
          GroupedRows()};
}

}  // namespace

void AddRoutingCases(Table& table) {
  table.insert(table.end(),
               {TopK(), Spread(), SortByGroup(), SelectIds(), Dispatch(),
                Combine(), SlotDot(), CombineGrad(), SlotTokens(),
                SequenceMean(), AddGrouped(), SumGrouped()});
}

}  // namespace shardwright::conformance
