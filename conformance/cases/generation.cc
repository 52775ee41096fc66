#include <algorithm>
#include <cmath>
#include <vector>

#include "shardwright/conformance/cases/families.h"
#include "shardwright/ir/matmul_form.h"

namespace shardwright::conformance {
namespace {

// The first element of one head at a position of a token's row of the cache, or
// -1 if the token has no place there.
int64_t CachePlace(const Call& c, int64_t token, int64_t head,
                   int64_t position) {
  const Array& cache = c.in[0];
  const auto row = static_cast<int64_t>(c.in.end()[-2][token]);
  const auto own = static_cast<int64_t>(c.in.back()[token]);
  if (row < 0 || row >= cache.dim(0) || own < 0 || own >= cache.dim(2))
    return -1;
  return PlaceOf({row, head, position, 0}, cache.type.shape);
}

// Seven tokens with `heads` heads, of which three have no place in the cache.
Case CacheCase(const Shape& cache, int64_t heads, int operands) {
  const auto capacity = static_cast<double>(cache[2]);
  Case test{{Any(cache), Any(cache)}};
  test.inputs.resize(2 + operands, Any({1, 7, heads, cache[3]}));
  test.inputs.push_back(I32(Given({1, 7}, {1, 0, -1, 1, 2e9, 0, 0})));
  test.inputs.push_back(
      I32(Given({1, 7}, {0, capacity - 1, 1, 3, 0, capacity, capacity - 2})));
  return test;
}

Entry CacheWrite() {
  const auto reference = [](Call& c) {
    const int64_t heads = c.in[0].dim(1);
    const int64_t size = c.in[0].dim(3);
    for (int part = 0; part < 2; ++part) {
      c.out[part].values = c.in[part].values;
      for (int64_t i = 0; i < c.in[2].size(); ++i) {
        const int64_t token = i / size / heads;
        const int64_t place =
            CachePlace(c, token, i / size % heads,
                       static_cast<int64_t>(c.in.back()[token]));
        if (place >= 0) c.out[part][place + (i % size)] = c.in[2 + part][i];
      }
    }
  };
  return {
      .name = "cache_write",
      .reference = reference,
      .cases = {CacheCase({2, 1, 5, 3}, 1, 2), CacheCase({2, 3, 6, 20}, 3, 2)},
      .exact = true};
}

void CachedAttentionReference(Call& c) {
  const Array& q = c.in[2];
  const int64_t heads = q.dim(-2);
  const int64_t size = q.dim(-1);
  const int64_t window = c.attributes.Int("window");
  const double cap = c.attributes.Float("softcap");
  for (int64_t query = 0; query < q.size() / size; ++query) {
    const int64_t token = query / heads;
    const int64_t head = query % heads / (heads / c.in[0].dim(1));
    if (CachePlace(c, token, head, 0) < 0) continue;
    const auto last = static_cast<int64_t>(c.in.back()[token]);
    const int64_t first =
        window > 0 ? std::max<int64_t>(last - window + 1, 0) : 0;
    Array scores = Zeros({DType::kF32, {last - first + 1}});
    for (int64_t key = first; key <= last; ++key) {
      const int64_t place = CachePlace(c, token, head, key);
      for (int64_t i = 0; i < size; ++i)
        scores[key - first] += q[(query * size) + i] * c.in[0][place + i];
      double& score = scores[key - first];
      score *= c.attributes.Float("scale");
      if (cap != 0) score = cap * std::tanh(score / cap);
    }
    if (c.attributes.Bool("sinks"))
      scores.values.push_back(c.in[3][query % heads]);
    const double total = LogSumExp(scores, 0, scores.size());
    for (int64_t key = first; key <= last; ++key) {
      const int64_t place = CachePlace(c, token, head, key);
      const double share = std::exp(scores[key - first] - total);
      for (int64_t i = 0; i < size; ++i)
        c.out[0][(query * size) + i] += share * c.in[1][place + i];
    }
  }
}

Entry CachedAttention() {
  const auto test = [](const Shape& cache, int64_t heads, int64_t window = 0) {
    Case made = CacheCase(cache, heads, 1);
    made.attributes = {{"scale", 1 / std::sqrt(static_cast<double>(cache[3]))},
                       Int("window", window)};
    return made;
  };
  const auto with_cap_and_sinks = [](Case made) {
    made.inputs.insert(made.inputs.begin() + 3,
                       F32(Any({made.inputs[2].shape[2]})));
    made.attributes.Set("softcap", 1.5);
    made.attributes.Set("sinks", true);
    return made;
  };
  return {
      "cached_attention",
      CachedAttentionReference,
      {test({2, 1, 5, 3}, 1), test({2, 2, 9, 20}, 4, 3),
       test({2, 1, 37, 64}, 1), with_cap_and_sinks(test({2, 2, 9, 20}, 4, 3)),
       Large(with_cap_and_sinks(test({2, 1, 21, 512}, 2))),
       Large(test({2, 1, 9, 261}, 1)), Large(test({2, 2, 530, 40}, 22)),
       Large(test({2, 1, 300, 256}, 3, 270))}};
}

void MatvecReference(Call& c) {
  const MatmulForm form = MatmulForm::Of(c.attributes, c.in.size());
  for (int part = 0; part < form.parts; ++part) {
    Call product{
        {c.in[form.a()], c.in[form.b(part)]}, {c.out[part]}, c.attributes};
    MatmulReference(product);
    Array& y = c.out[part] = product.out[0];
    for (int64_t i = 0; i < y.size(); ++i) {
      if (form.addend) y[i] += c.in[0][i];
      if (form.bias) y[i] += c.in[form.bias_of(part)][i % y.dim(1)];
    }
  }
}

// Part i has n + i columns.
Case MatvecCase(const MatmulForm& form, int64_t m, int64_t n, int64_t k) {
  Case test{.attributes = form.ToAttributes(), .result = Any({m, n})};
  if (form.addend) test.inputs.push_back(Any({m, n}));
  test.inputs.push_back(Any({m, k}));
  for (int64_t part = 0; part < form.parts; ++part) {
    test.inputs.push_back(form.transpose_b ? Any({n + part, k})
                                           : Any({k, n + part}));
  }
  for (int64_t part = 0; form.bias && part < form.parts; ++part)
    test.inputs.push_back(Any({n + part}));
  return test;
}

Entry Matvec() {
  Entry entry{"matvec", MatvecReference};
  for (const bool tb : {false, true}) {
    const MatmulForm plain{.transpose_b = tb};
    Case narrow_b = MatvecCase(plain, 1, 9, 37);
    narrow_b.inputs[0].dtype = narrow_b.result.dtype = DType::kF32;
    Case wide_result = MatvecCase(plain, 2, 5, 3);
    wide_result.result.dtype = DType::kF32;
    entry.cases.insert(
        entry.cases.end(),
        {narrow_b, wide_result, MatvecCase(plain, 1, 1, 1),
         MatvecCase({.transpose_b = tb, .addend = true, .bias = true}, 3, 35,
                    19),
         MatvecCase({.transpose_b = tb, .bias = true, .parts = 3}, 2, 6, 16),
         Large(MatvecCase(plain, 19, 1100, 67)),
         Large(MatvecCase(plain, 1, 21, 2100))});
  }
  return entry;
}

}  // namespace

void AddGenerationCases(Table& table) {
  table.insert(table.end(), {CacheWrite(), CachedAttention(), Matvec()});
}

}  // namespace shardwright::conformance
