#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/conformance/cases/families.h"
#include "shardwright/ir/limits.h"

namespace shardwright::conformance {
namespace {

// The number of rows in each group.
using Counts = std::vector<int64_t>;

Input OffsetsOf(const Counts& counts) {
  std::vector<double> offsets = {0};
  for (const int64_t count : counts) {
    offsets.push_back(offsets.back() + static_cast<double>(count));
  }
  return I32(Given({std::ssize(offsets)}, offsets));
}

int64_t RowsOf(const Input& offsets) {
  return static_cast<int64_t>(offsets.values.back());
}

// Offsets beyond the rows must not lead a kernel there. They stand for the
// nearest row, so that the whole result is still defined.
void Overshoot(Input& offsets) {
  offsets.values.front() = INT32_MIN;
  offsets.values.back() = INT32_MAX;
}

bool InGroup(const Array& offsets, int64_t group, int64_t row) {
  const auto place = static_cast<double>(row);
  return offsets[group] <= place && place < offsets[group + 1];
}

void GroupedReference(Call& c) {
  const int64_t k = c.in[0].dim(1);
  const int64_t n = c.out[0].dim(1);
  const bool transposed = c.attributes.Bool("transpose_b");
  for (int64_t row = 0; row < c.in[0].dim(0); ++row) {
    int64_t group = 0;
    while (!InGroup(c.in[1], group, row)) ++group;
    const double* weight = c.in[2].type.rank() == 3
                               ? &c.in[2].values[group * n * k]
                               : c.in[2 + group].values.data();
    for (int64_t j = 0; j < n; ++j) {
      for (int64_t l = 0; l < k; ++l) {
        c.out[0][(row * n) + j] +=
            c.in[0][(row * k) + l] *
            weight[transposed ? (j * k) + l : (l * n) + j];
      }
    }
  }
}

Case Grouped(const Counts& counts, int64_t n, int64_t k, bool transposed) {
  const Input offsets = OffsetsOf(counts);
  Case test{{Any({RowsOf(offsets), k}), offsets},
            {{"transpose_b", transposed}}};
  test.inputs.resize(2 + counts.size(),
                     Any(transposed ? Shape{n, k} : Shape{k, n}));
  return test;
}

// The same with all the weights in one tensor.
Case Stacked(Case test) {
  const int64_t groups = std::ssize(test.inputs) - 2;
  test.inputs.resize(3);
  test.inputs[2].shape.insert(test.inputs[2].shape.begin(), groups);
  return test;
}

// Rows of whole 16-byte chunks take other paths on tensor cores. These have
// more slices than the pipeline has stages, and more tiles than a band has.
std::vector<Case> AlignedCases(bool transposed) {
  return {Grouped({3, 0, 1, 7}, 8, 16, transposed),
          Large(Stacked(Grouped({130, 0, 70}, 136, 136, transposed))),
          Large(Grouped({1, 0, 0, 2, 3, 0, 127, 1, 0, 2}, 136, 8, transposed))};
}

Entry MatmulGrouped() {
  std::vector<Case> cases;
  for (const bool transposed : {false, true}) {
    cases.insert(cases.end(),
                 {Grouped({3, 0, 1, 7}, 5, 6, transposed),
                  Stacked(Grouped({3, 0, 1, 7}, 5, 3, transposed)),
                  Grouped({1}, 1, 1, transposed),
                  Grouped({0, 0, 6, 0}, 8, 4, transposed),
                  // Every group leaves a last tile of one row.
                  Large(Grouped({129, 1, 257}, 9, 19, transposed)),
                  Large(Grouped({255, 0, 128}, 132, 20, transposed)),
                  // Longer than a tile, and deeper than a slab of the CPU's.
                  Large(Grouped({515, 2}, 3, 5, transposed)),
                  Large(Grouped({3, 66}, 66, 515, transposed)),
                  Large(Grouped({2, 13}, 259, 261, transposed))});
    for (Case& test : AlignedCases(transposed))
      cases.push_back(std::move(test));
  }
  Counts most(256);
  most[0] = most[100] = most[255] = 2;
  cases.push_back(Large(Grouped(most, 3, 2, true)));

  // NaN stays in its group, and an empty group's goes nowhere.
  Case nan = Rough(Grouped({2, 0, 1, 2}, 3, 2, true));
  nan.inputs[3].values = nan.inputs[4].values = {kNan};
  Case wild = Grouped({2, 3}, 3, 2, false);
  Overshoot(wild.inputs[1]);
  cases.insert(cases.end(), {nan, wild});
  return {"matmul_grouped", GroupedReference, std::move(cases)};
}

// Adds the products that the last three operands describe.
void GradReference(Call& c) {
  const Array& a = c.in.end()[-3];
  const Array& b = c.in.end()[-2];
  const int64_t m = a.dim(1);
  const int64_t n = b.dim(1);
  int64_t group = c.attributes.Int("group");
  if (group == kAllGroups) group = 0;
  for (Array& result : c.out) {
    for (int64_t first = 0; first < result.size(); first += m * n, ++group) {
      for (int64_t row = 0; row < a.dim(0); ++row) {
        if (!InGroup(c.in.back(), group, row)) continue;
        for (int64_t i = 0; i < m * n; ++i) {
          result[first + i] += a[(row * m) + (i / n)] * b[(row * n) + (i % n)];
        }
      }
    }
  }
}

void GradAddReference(Call& c) {
  for (size_t i = 0; i < c.out.size(); ++i) c.out[i].values = c.in[i].values;
  GradReference(c);
}

Case Grad(const Counts& counts, int64_t group, int64_t m, int64_t n) {
  const Input offsets = OffsetsOf(counts);
  const int64_t rows = RowsOf(offsets);
  return {
      {Any({rows, m}), Any({rows, n}), offsets},
      {Int("group", group)},
      Any(group == kAllGroups ? Shape{std::ssize(counts), m, n} : Shape{m, n})};
}

// The same for the groups that follow too.
Case WithResults(int results, Case test) {
  test.results = results;
  return test;
}

std::vector<Case> GradCases() {
  // The other groups' rows are not even multiplied by 0.
  Case nan = Grad({1, 2, 1}, 1, 1, 1);
  nan.inputs[0].values = nan.inputs[1].values = {kNan, 1, 2, kNan};
  Case empty = Grad({2, 0, 1}, 1, 5, 3);
  empty.inputs[0].values = {kNan};
  Case wild = Grad({5}, 0, 2, 3);
  Overshoot(wild.inputs[2]);
  return {Grad({3, 0, 1, 7}, 0, 5, 6),
          Grad({3, 0, 1, 7}, 2, 4, 8),
          Grad({3, 0, 1, 7}, 3, 1, 7),
          Grad({3, 0, 1, 7}, kAllGroups, 5, 3),
          Large(Grad({3, 0, 19}, kAllGroups, 131, 132)),
          nan,
          empty,
          wild,
          Large(Grad({5, 511, 3}, 1, 9, 7)),
          Large(Grad({2, 515}, 1, 66, 67)),
          Large(Grad({3, 19}, 1, 259, 132)),
          Large(Grad({2, 0}, 1, 129, 257)),
          WithResults(3, Grad({3, 2, 0, 7}, 1, 5, 3)),
          WithResults(4, Grad({3, 0, 1, 7}, 0, 16, 8)),
          Large(Grad({3, 0, 131}, kAllGroups, 136, 72)),
          Large(Grad({2, 1}, 0, 1160, 136))};
}

Entry MatmulGroupedGrad() {
  Entry entry{"matmul_grouped_grad", GradReference, GradCases()};
  for (Case wide : GradCases()) {
    wide.result.dtype = DType::kF32;
    entry.cases.push_back(std::move(wide));
  }
  return entry;
}

Entry MatmulGroupedGradAdd() {
  Entry entry{"matmul_grouped_grad_add", GradAddReference, GradCases()};
  for (Case& test : entry.cases) {
    test.inputs.insert(test.inputs.begin(), test.results, F32(test.result));
  }
  return entry;
}

// An entry for a form that fusions make, in the types that have it.
Entry FusedGrouped(Entry entry) {
  entry.dtypes = {DType::kBF16, DType::kF16};
  entry.differentiable = false;
  entry.cuda_only = true;
  return entry;
}

// The entry with the operand before the offsets given as a few tokens, and
// sources of which some name no token. `offsets` counts from the end if it is
// negative.
Entry WithGatheredRows(Entry entry, int offsets) {
  const auto tokens_in = [=](auto& operands) {
    return (offsets < 0 ? operands.end() : operands.begin()) + offsets - 1;
  };
  for (Case& test : entry.cases) {
    const auto tokens = tokens_in(test.inputs);
    const Input sources = I32(Between(-1, 8, {tokens->shape[0]}));
    *tokens = Any({7, tokens->shape[1]});
    test.inputs.insert(tokens + 1, sources);
    test.attributes.Set("gathered", true);
  }
  entry.reference = [=, plain = entry.reference](Call& c) {
    const auto tokens = tokens_in(c.in) - (offsets < 0 ? 1 : 0);
    const Array& sources = tokens[1];
    const int64_t width = tokens->dim(1);
    Array rows = Zeros({tokens->type.dtype, {sources.size(), width}});
    for (int64_t i = 0; i < rows.size(); ++i) {
      const auto token = static_cast<int64_t>(sources[i / width]);
      if (token < 0 || token >= tokens->dim(0)) continue;
      rows[i] = (*tokens)[(token * width) + (i % width)];
    }
    *tokens = std::move(rows);
    c.in.erase(tokens + 1);
    plain(c);
  };
  return FusedGrouped(std::move(entry));
}

// The entry of a matmul_grouped, with an addend before its operands.
Entry WithGroupedAddend(Entry entry) {
  for (Case& test : entry.cases) {
    const bool gathered = test.attributes.Find("gathered") != nullptr;
    const Shape& weight = test.inputs.back().shape;
    const Input addend =
        Any({test.inputs[gathered ? 1 : 0].shape[0],
             weight.end()[test.attributes.Bool("transpose_b") ? -2 : -1]});
    test.inputs.insert(test.inputs.begin(), addend);
    test.attributes.Set("addend", true);
  }
  entry.reference = [plain = entry.reference](Call& c) {
    Unchanged(c);
    c.in.erase(c.in.begin());
    plain(c);
  };
  return FusedGrouped(std::move(entry));
}

// Fewer cases, for the fused forms.
Entry FewGrouped() {
  Entry entry{"matmul_grouped", GroupedReference};
  for (const bool transposed : {false, true}) {
    entry.cases.insert(entry.cases.end(),
                       {Grouped({3, 0, 1, 7}, 5, 6, transposed),
                        Stacked(Grouped({3, 0, 9}, 8, 16, transposed)),
                        Large(Grouped({2, 131}, 136, 40, transposed))});
  }
  return entry;
}

// The entry's cases that CUTLASS takes on Hopper, asking for it.
Entry ForCutlass(Entry entry) {
  std::erase_if(entry.cases, [](const Case& test) {
    return std::ranges::any_of(test.inputs, [](const Input& input) {
      return input.dtype != DType::kI32 && input.shape.back() % 8 != 0;
    });
  });
  for (Case& test : entry.cases) {
    test.attributes.Set("kernel", std::string("cutlass"));
    test.result.dtype = DType::kF32;
  }
  entry.dtypes = {DType::kBF16};
  entry.differentiable = false;
  entry.cuda_only = true;
  return entry;
}

}  // namespace

void AddGroupedMatmulCases(Table& table) {
  table.insert(
      table.end(),
      {MatmulGrouped(), MatmulGroupedGrad(), MatmulGroupedGradAdd(),
       WithGatheredRows(FewGrouped(), 1), WithGroupedAddend(FewGrouped()),
       WithGroupedAddend(WithGatheredRows(FewGrouped(), 1)),
       WithGatheredRows({"matmul_grouped_grad", GradReference, GradCases()},
                        -1),
       WithGatheredRows(MatmulGroupedGradAdd(), -1)});
  table.insert(
      table.end(),
      {ForCutlass(FewGrouped()), ForCutlass(WithGroupedAddend(FewGrouped())),
       ForCutlass({"matmul_grouped_grad", GradReference, GradCases()}),
       ForCutlass(MatmulGroupedGradAdd())});
}

}  // namespace shardwright::conformance
