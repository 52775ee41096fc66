// The functions of ir/functions.h that do more than apply one op.

#include "shardwright/ir/functions.h"

#include <cmath>
#include <string>

#include "shardwright/conformance/cases/families.h"

namespace shardwright::conformance {
namespace {

using Tensors = std::vector<Tensor>;
using Build = Tensor (*)(const Tensors&, const Attributes&);

Entry Function(std::string name, Build build, Reference reference,
               std::vector<Case> cases) {
  return {.name = std::move(name),
          .reference = std::move(reference),
          .cases = std::move(cases),
          .build = build};
}

// A reference that applies f to each pair of elements.
Reference Pairwise(double (*f)(double, double)) {
  return [=](Call& c) {
    for (int64_t i = 0; i < c.out[0].size(); ++i) {
      c.out[0][i] = f(c.in[0][i], c.in[1][i]);
    }
  };
}

Entry ScalarArithmetic() {
  return Function("arithmetic with numbers",
                  [](const Tensors& x, const Attributes& /*a*/) {
                    return (3 / x[0]) + (2 * (5 - x[1])) + ((-x[0] - 1) / -4) +
                           (1 + Square(x[1]));
                  },
                  Pairwise([](double a, double b) {
                    return (3 / a) + (2 * (5 - b)) + ((a + 1) / 4) + 1 +
                           (b * b);
                  }),
                  {{{Between(0.5, 2, {7}), Between(-2, 0, {7})}}});
}

void MeanReference(Call& c) {
  SumReference(c);
  const auto count = static_cast<double>(c.in[0].dim(c.attributes.Int("axis")));
  for (double& value : c.out[0].values) value /= count;
}

// The reference of a reduction over every axis.
Reference OfAll(void (*reference)(Call&)) {
  return [=](Call& c) {
    c.in[0].type.shape = {c.in[0].size()};
    c.attributes = {Int("axis", 0)};
    reference(c);
  };
}

void AddReductions(Table& table) {
  const std::vector<Case> whole = {{{Any({})}}, {{Between(0, 2, {3, 2, 5})}}};
  const std::vector<Case> along = {{{Any({3, 2, 5})}, {Int("axis", 0)}},
                                   {{Any({3, 2, 5})}, {Int("axis", 2)}}};
  // These name the axis from the end.
  table.insert(
      table.end(),
      {Function(
           "Sum of all",
           [](const Tensors& x, const Attributes& /*a*/) { return Sum(x[0]); },
           OfAll(SumReference), whole),
       Function(
           "Mean of all",
           [](const Tensors& x, const Attributes& /*a*/) { return Mean(x[0]); },
           OfAll(MeanReference), whole),
       Function(
           "Mean",
           [](const Tensors& x, const Attributes& a) {
             return Mean(x[0], a.Int("axis") - 3);
           },
           MeanReference, along),
       Function(
           "Max",
           [](const Tensors& x, const Attributes& a) {
             return Max(x[0], a.Int("axis") - 3);
           },
           MaxReference, along)});
}

Entry ManyAxesMatmul() {
  const auto test = [](const Shape& a, const Shape& b, bool ta, bool tb) {
    return Case{{Any(a), Any(b)}, {{"transpose_a", ta}, {"transpose_b", tb}}};
  };
  return Function("Matmul",
                  [](const Tensors& x, const Attributes& a) {
                    return Matmul(
                        x[0], x[1],
                        {a.Bool("transpose_a"), a.Bool("transpose_b")});
                  },
                  MatmulReference,
                  {test({2, 3, 5}, {5, 4}, false, false),
                   test({2, 2, 3, 5}, {4, 5}, false, true),
                   test({2, 3, 2, 5}, {2, 3, 5, 4}, false, false),
                   test({2, 3, 5, 2}, {2, 3, 4, 5}, true, true)});
}

Entry PaddedEmbedding() {
  Entry entry =
      Function("Embedding with padding_id",
               [](const Tensors& x, const Attributes& /*a*/) {
                 return Embedding(x[0], x[1], /*padding_id=*/0);
               },
               EmbeddingReference,
               {{{Any({3, 5}), I32(Given({2, 3}, {0, 1, 2, 1, 0, 0}))}}});
  entry.is_constant = [](const Call& /*c*/, int /*input*/, int64_t index) {
    return index < 5;
  };
  return entry;
}

void AddNorms(Table& table) {
  table.push_back(Function(
      "RmsNorm",
      [](const Tensors& x, const Attributes& a) {
        return RmsNorm(x[0], x[1], a.Float("epsilon"));
      },
      NormReference,
      {{{Any({3, 7}), Any({7})}, {{"epsilon", 0.1}, {"center", false}}}}));
  table.push_back(Function(
      "RmsNorm with a number",
      [](const Tensors& x, const Attributes& a) {
        return RmsNorm(x[0], 0.25, a.Float("epsilon"));
      },
      [](Call& c) {
        c.in.push_back({{DType::kF32, {7}}, std::vector(7, 0.25)});
        NormReference(c);
      },
      {{{Any({3, 7})}, {{"epsilon", 0.1}, {"center", false}}}}));
  table.push_back(Function("LayerNorm",
                           [](const Tensors& x, const Attributes& a) {
                             return LayerNorm(x[0], x[1], x[2],
                                              a.Float("epsilon"));
                           },
                           NormReference,
                           {{{Any({2, 3, 7}), Any({7}), Any({7})},
                             {{"epsilon", 0.1}, {"center", true}}}}));
}

Entry DefaultScaleAttention() {
  const Input kv = Between(-1, 1, {1, 4, 1, 16});
  return Function(
      "Attention",
      [](const Tensors& x, const Attributes& /*a*/) {
        return Attention(x[0], x[1], x[2], {.causal = true});
      },
      AttentionReference,
      {{{Any({1, 4, 2, 16}), kv, kv}, {{"causal", true}, {"scale", 0.25}}}});
}

Entry MaskedAttention() {
  const Input kv = Between(-1, 1, {1, 7, 1, 4});
  return Function(
      "Attention with a window and positions",
      [](const Tensors& x, const Attributes& /*a*/) {
        return Attention(x[0], x[1], x[2],
                         {.causal = true, .window = 3, .positions = x[3]});
      },
      AttentionReference,
      {{{Any({1, 7, 2, 4}), kv, kv, I32(Given({1, 7}, {0, 1, 2, 3, 4}))},
        {{"causal", true},
         {"scale", 0.5},
         Int("window", 3),
         {"packed", true}}}});
}

// Autograd joins the gradients of the last two slices, with gaps around them.
// Of the others, one overlaps those and one is along another axis.
Entry SeveralSlices() {
  return Function(
      "several slices",
      [](const Tensors& x, const Attributes& /*a*/) {
        const Tensor row = Slice(Slice(x[0], 0, 1, 1), 1, 0, 2);
        const Tensor middle = Slice(x[0], 1, 2, 2);
        const Tensor right = Slice(x[0], 1, 4, 2);
        return (Slice(x[0], 1, 1, 2) * right) + (middle * row);
      },
      [](Call& c) {
        const Array& x = c.in[0];
        for (int64_t i = 0; i < c.out[0].size(); ++i) {
          const int64_t at = (i / 2 * 7) + (i % 2);
          c.out[0][i] = (x[at + 1] * x[at + 4]) + (x[at + 2] * x[7 + (i % 2)]);
        }
      },
      {{{Between(0.5, 2, {3, 7})}}});
}

void AddLosses(Table& table) {
  table.push_back(
      Function("SquaredError",
               [](const Tensors& x, const Attributes& /*a*/) {
                 return SquaredError(x[0], x[1]);
               },
               Pairwise([](double x, double t) { return (x - t) * (x - t); }),
               {{{Any({3, 5}), F32(Any({3, 5}))}}}));
  table.push_back(
      Function("BinaryCrossEntropy",
               [](const Tensors& x, const Attributes& /*a*/) {
                 return BinaryCrossEntropy(x[0], x[1]);
               },
               Pairwise([](double x, double t) {
                 return (t * std::log1p(std::exp(-x))) +
                        ((1 - t) * std::log1p(std::exp(x)));
               }),
               {{{Between(-5, 5, {3, 5}), F32(Between(0, 1, {3, 5}))}},
                {{Given({5}, {0, 0, 200, -200, 1}),
                  F32(Given({5}, {0, 1, 0, 1, 1}))}}}));
}

}  // namespace

void AddFunctionCases(Table& table) {
  table.insert(table.end(), {ScalarArithmetic(), ManyAxesMatmul(),
                             PaddedEmbedding(), DefaultScaleAttention()});
  table.insert(table.end(), {MaskedAttention(), SeveralSlices()});
  AddReductions(table);
  AddNorms(table);
  AddLosses(table);
}

}  // namespace shardwright::conformance
