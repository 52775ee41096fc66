#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "shardwright/base/philox.h"
#include "shardwright/conformance/cases/families.h"

namespace shardwright::conformance {
namespace {

Entry RotaryTable() {
  const Attributes frequencies = {
      {"frequencies", std::vector<double>{1, 0.1, 0.0123, 1e-4, 2e-6}}};
  return {"rotary_table",
          [](Call& c) {
            const auto& rates = c.attributes.Floats("frequencies");
            const int64_t n = std::ssize(rates);
            for (int64_t i = 0; i < c.out[0].size(); ++i) {
              const double angle = static_cast<float>(c.in[0][i / (2 * n)]) *
                                   static_cast<float>(rates[i % n]);
              c.out[0][i] = i % (2 * n) < n ? std::cos(angle) : std::sin(angle);
            }
          },
          {{{I32(Given({2, 3}, {0, 1, 256, 257, 131071, 1e6}))}, frequencies},
           Large({{I32(Between(0, 9000, {3301}))}, frequencies})},
          {DType::kF32}};
}

Entry Rope() {
  const auto test = [](int rows, int heads, int size, bool inverse) {
    return Case{
        {Any({2, rows, heads, size}), F32(Between(-1, 1, {2, rows, size}))},
        {{"inverse", inverse}}};
  };
  const auto partial = [&](int size, int rotated) {
    Case made = test(2, 3, size, false);
    made.inputs[1].shape.back() = rotated;
    return made;
  };
  return {.name = "rope",
          .reference =
              [](Call& c) {
                const Array& x = c.in[0];
                const int64_t size = x.dim(-1);
                const int64_t half = c.in[1].dim(-1) / 2;
                c.out[0].values = x.values;
                const double sign = c.attributes.Bool("inverse") ? -1 : 1;
                for (int64_t i = 0; i < x.size(); ++i) {
                  if (i % size >= half) continue;
                  const int64_t at =
                      (i / (size * x.dim(-2)) * 2 * half) + (i % size);
                  const double cos = c.in[1][at];
                  const double sin = sign * c.in[1][at + half];
                  c.out[0][i] = (x[i] * cos) - (x[i + half] * sin);
                  c.out[0][i + half] = (x[i + half] * cos) + (x[i] * sin);
                }
              },
          .cases = {test(1, 1, 2, false), test(3, 3, 6, false),
                    test(2, 2, 38, true), test(2, 3, 16, true), partial(14, 4),
                    partial(40, 16), partial(28, 16),
                    Large(test(67, 3, 64, false))},
          .is_constant = [](const Call& /*c*/, int input,
                            int64_t /*index*/) { return input == 1; }};
}

// One query of one head, and the keys that it sees.
struct Query {
  int64_t start = 0;          // In q.
  int64_t row = 0;            // In lse.
  std::vector<int64_t> keys;  // Their starts in k and v.
  Array scores;
  std::vector<double> factors;  // Of dropout.
  std::vector<double> slopes;   // Of the scores, by their dot products.
  double sink = -kInf;
};

// The entry of a function has only the attributes that it gives.
template <typename T>
T Option(const Call& c, const char* name) {
  const Attribute* value = c.attributes.Find(name);
  return value != nullptr ? std::get<T>(*value) : T{};
}

bool Sees(const Call& c, int64_t item, int64_t query, int64_t key) {
  if (!c.attributes.Bool("causal") || key == query) return true;
  if (key > query) return false;
  const auto window = Option<int64_t>(c, "window");
  if (window != 0 && query - key >= window) return false;
  if (!Option<bool>(c, "packed")) return true;
  const Array& positions =
      c.in[c.in.size() - (Option<double>(c, "dropout") != 0 ? 2 : 1)];
  return static_cast<double>(query - key) <=
         positions[(item * positions.dim(1)) + query];
}

// `index` is the query's, in q.
double DropoutFactor(const Call& c, const Shape& index, int64_t key) {
  const auto rate = Option<double>(c, "dropout");
  if (rate == 0) return 1;
  const auto word = [&](int i) {
    return static_cast<uint32_t>(static_cast<int32_t>(c.in.back()[i]));
  };
  const Array& q = c.in[0];
  uint64_t block = word(3) * (q.dim(0) / c.attributes.Int("samples"));
  block = ((block + index[0]) * q.dim(2)) + index[2];
  block = (block * ((c.in[1].dim(1) + 3) / 4)) + (key / 4);
  block = (block * q.dim(1)) + index[1];
  const PhiloxBlock draws = Philox(word(0) + (uint64_t{word(1)} << 32),
                                   c.attributes.Int("stream"), word(2), block);
  return UnitFloat(draws.word[key % 4]) >= static_cast<float>(rate)
             ? 1 / (1 - rate)
             : 0;
}

double Dot(const Array& a, int64_t i, const Array& b, int64_t j) {
  const double* x = &a.values[i];
  const double* y = &b.values[j];
  double sum = 0;
  for (int64_t d = a.dim(3) - 1; d >= 0; --d) sum += x[d] * y[d];
  return sum;
}

// to[i...] += factor * from[j...], over one head.
void AddScaled(Array& to, int64_t i, double factor, const Array& from,
               int64_t j) {
  double* y = &to.values[i];
  const double* x = &from.values[j];
  for (int64_t d = to.dim(3) - 1; d >= 0; --d) y[d] += factor * x[d];
}

// The same for the terms' magnitudes.
void AddMagnitudes(Array& to, int64_t i, double factor, const Array& from,
                   int64_t j) {
  for (int64_t d = 0; d < to.dim(3); ++d)
    to[i + d] += std::abs(factor * from[j + d]);
}

using AddTerms = decltype(&AddScaled);

void ForEachQuery(const Call& c,
                  const std::function<void(const Query&)>& body) {
  const Array& q = c.in[0];
  const Array& k = c.in[1];
  const double scale = c.attributes.Float("scale");
  const auto cap = Option<double>(c, "softcap");
  for (int64_t start = 0; start < q.size(); start += q.dim(3)) {
    const Shape index = IndexOf(start, q.type.shape);
    const int64_t item = index[0];
    const int64_t position = index[1];
    const int64_t head = index[2];
    Query query{start, (((item * q.dim(2)) + head) * q.dim(1)) + position};
    const int64_t first =
        PlaceOf({item, 0, head / (q.dim(2) / k.dim(2)), 0}, k.type.shape);
    const int64_t step = k.dim(2) * k.dim(3);
    for (int64_t j = 0; j < k.dim(1); ++j) {
      if (!Sees(c, item, position, j)) continue;
      const int64_t key = first + (j * step);
      query.factors.push_back(DropoutFactor(c, index, j));
      query.keys.push_back(key);
      const double score = scale * Dot(q, start, k, key);
      query.scores.values.push_back(cap == 0 ? score
                                             : cap * std::tanh(score / cap));
      query.slopes.push_back(
          cap == 0 ? scale : scale / std::pow(std::cosh(score / cap), 2));
    }
    if (Option<bool>(c, "sinks")) query.sink = c.in[3][head];
    body(query);
  }
}

void SumOutputs(AddTerms add, Call& c) {
  ForEachQuery(c, [&](const Query& query) {
    Array logits = query.scores;
    logits.values.push_back(query.sink);
    const double lse = LogSumExp(logits, 0, logits.size());
    if (add == AddScaled && c.out.size() > 1) c.out[1][query.row] = lse;
    for (int64_t j = 0; j < query.scores.size(); ++j) {
      add(c.out[0], query.start,
          std::exp(query.scores[j] - lse) * query.factors[j], c.in[2],
          query.keys[j]);
    }
  });
}

void SumGradients(AddTerms add, Call& c) {
  const Array& dout = c.in[5];
  ForEachQuery(c, [&](const Query& query) {
    const double delta = Dot(c.in[3], query.start, dout, query.start);
    for (int64_t j = 0; j < query.scores.size(); ++j) {
      const int64_t key = query.keys[j];
      const double p = std::exp(query.scores[j] - c.in[4][query.row]);
      const double dp = query.factors[j] * Dot(dout, query.start, c.in[2], key);
      const double ds = query.slopes[j] * p * (dp - delta);
      add(c.out[0], query.start, ds, c.in[1], key);
      add(c.out[1], key, ds, c.in[0], query.start);
      add(c.out[2], key, p * query.factors[j], dout, query.start);
    }
  });
}

// A kernel that is asked for by name rounds the factor of each term. cuDNN also
// rounds each query head's part of dk and dv.
Reference RoundedTerms(void (*sum)(AddTerms, Call&)) {
  return [sum](Call& c) {
    const auto kernel = Option<std::string>(c, "kernel");
    if (kernel.empty()) return;
    sum(AddMagnitudes, c);
    if (kernel != "cudnn" || c.in[0].dim(2) == c.in[1].dim(2)) return;
    for (Array& result : std::span(c.out).subspan(1)) {
      for (double& value : result.values) value *= 2;
    }
  };
}

// The CPU has one such kernel, which takes bf16 alone.
Reference RoundedTermsOnCpu(void (*sum)(AddTerms, Call&)) {
  return [sum](Call& c) {
    if (Option<std::string>(c, "kernel") == "flash" &&
        c.in[0].type.dtype == DType::kBF16) {
      sum(AddMagnitudes, c);
    }
  };
}

Case Heads(const Shape& q, int64_t keys, int64_t kv_heads, bool causal) {
  const Input kv = Between(-1, 1, {q[0], keys, kv_heads, q[3]});
  return {{Any(q), kv, kv},
          {{"causal", causal}, {"scale", 1.5 / std::sqrt(q[3])}}};
}

// A causal mask makes the first keys' gradients far larger than the median, and
// they carry the rounding of long scores. At the usual scale, plain fp32 loops
// already use half of the tolerance, so these scores are smaller.
Case WideCausal(int64_t length, int64_t size) {
  Case test = Large(Heads({1, length, 2, size}, length, 1, true));
  test.attributes.Set("scale", 0.5 / std::sqrt(size));
  return test;
}

Case Causal(const Shape& q, int64_t kv_heads) {
  Case test = Heads(q, q[1], kv_heads, true);
  test.attributes.Set("scale", 0.5 / std::sqrt(q[3]));
  test.large = q[1] > 20;
  return test;
}

Case Windowed(int64_t window, Case test) {
  test.attributes.Set("window", window);
  return test;
}

// `positions` repeats through the rows.
Case Packed(const std::vector<double>& positions, Case test) {
  const Shape q = test.inputs[0].shape;
  test.inputs.push_back(I32(Given({q[0], q[1]}, positions)));
  test.attributes.Set("packed", true);
  return test;
}

Case Dropping(double rate, int64_t samples, double first_sample, Case test) {
  test.inputs.push_back(I32(Given({4}, {-7, -9, 5, first_sample})));
  test.attributes.Set("dropout", rate);
  test.attributes.Set("stream", int64_t{2});
  test.attributes.Set("samples", samples);
  return test;
}

// Makes the values NaN from position `begin` to `end`, in a case with one key
// head. A kernel that weighs them by 0, instead of skipping their tile, spreads
// NaN to results that the reference has finite.
Case Poisoned(int64_t begin, int64_t end, Case test) {
  Input& v = test.inputs[2];
  for (int64_t i = 0; i < v.shape[1] * v.shape[3]; ++i) {
    const int64_t position = i / v.shape[3];
    v.values.push_back(position >= begin && position < end ? kNan
                                                           : std::sin(i));
  }
  return test;
}

std::vector<Case> MaskCases() {
  // Most queries see only themselves and two more. One in the last tile reaches
  // far back, past the tiles that those before it see.
  std::vector<double> wild(150, 2);
  wild[3] = INT32_MAX;
  wild[64] = INT32_MIN;
  wild[70] = -1;
  wild[140] = 133;
  return {
      Windowed(3, Causal({2, 7, 4, 6}, 2)),
      Windowed(INT64_MAX, Causal({1, 5, 1, 3}, 1)),
      Windowed(2, Causal({1, 131, 2, 8}, 1)),
      Windowed(66, Causal({1, 200, 2, 8}, 1)),
      Windowed(18, Causal({1, 50, 2, 130}, 1)),
      Poisoned(0, 64, Windowed(65, Causal({1, 200, 1, 4}, 1))),
      Packed(Samples({3, 1, 3, 5, 2}), Causal({2, 7, 4, 6}, 2)),
      Packed({5, -3, INT32_MAX, 1, INT32_MIN, 4, 2}, Causal({1, 7, 2, 3}, 1)),
      Packed(Samples({63, 2, 40, 45, 17, 120, 13}), Causal({2, 150, 4, 8}, 2)),
      Packed(Samples({31, 2, 37}), Causal({1, 70, 2, 100}, 1)),
      Packed(wild, Causal({1, 150, 2, 8}, 1)),
      // A row of short samples alone, and one that ends in padding.
      Packed(Samples({3, 4, 2, 4, 3, 4, 4, 4, 3, 4, 4, 1, 20, 17, 1, 1, 1}),
             Windowed(9, Causal({2, 40, 2, 16}, 2))),
      Poisoned(64, 128,
               Packed(Samples({64, 64, 30}), Causal({1, 158, 2, 4}, 1)))};
}

std::vector<Case> DropoutCases() {
  // The second case's Philox blocks need more than 32 bits, and the third's
  // pass 2^32 within a vector of queries.
  return {Dropping(0.3, 2, 0, Causal({2, 6, 4, 5}, 2)),
          Dropping(0.5, 2, 2e9, Heads({4, 3, 2, 4}, 7, 1, false)),
          Dropping(0.5, 1, 286331153, Heads({1, 15, 1, 8}, 3, 1, false)),
          Dropping(0.1, 1, 3, Large(Heads({1, 67, 2, 9}, 150, 1, false))),
          Dropping(0.2, 1, 1, Causal({1, 35, 2, 130}, 1)),
          Dropping(0.2, 1, 1, Windowed(40, Causal({1, 70, 2, 100}, 1))),
          Dropping(0.25, 2, 7,
                   Packed(Samples({6, 3, 2, 7}),
                          Windowed(4, Causal({2, 9, 2, 4}, 1)))),
          Dropping(0.25, 2, 7,
                   Packed(Samples({100, 41, 20, 121}),
                          Windowed(70, Causal({2, 141, 4, 8}, 2))))};
}

std::vector<Case> PlainCases() {
  Case nan = Rough(Heads({1, 3, 2, 2}, 3, 2, false));
  nan.inputs[0].values = {kNan, 1, 2, 1, 0, 1, -1, 1, 2, -2, 1, 0.5};
  return {Heads({2, 5, 4, 6}, 5, 2, true), Heads({1, 3, 3, 5}, 7, 1, false),
          Heads({1, 19, 1, 18}, 19, 1, true), Heads({1, 1, 2, 3}, 2, 2, false),
          nan, Large(Heads({1, 131, 2, 20}, 131, 1, true)),
          Large(Heads({2, 65, 2, 64}, 65, 2, true)),
          Large(Heads({1, 67, 2, 9}, 150, 1, false)),
          // The key heads do not divide evenly among 2 or 3 threads.
          Causal({1, 81, 7, 3}, 7), WideCausal(70, 100), WideCausal(35, 130),
          Large(Heads({1, 33, 1, 256}, 35, 1, false))};
}

// Many scores are near the cap, where its slope differs most from 1.
Case Capped(Case test) {
  test.attributes.Set("softcap", test.attributes.Float("scale") *
                                     std::sqrt(test.inputs[0].shape[3]));
  return test;
}

Case WithSinks(Case test) {
  test.inputs.insert(test.inputs.begin() + 3,
                     F32(Between(-1, 3, {test.inputs[0].shape[2]})));
  test.attributes.Set("sinks", true);
  return test;
}

std::vector<Case> CapCases() {
  return {Capped(Heads({2, 5, 4, 6}, 5, 2, true)),
          Capped(Dropping(0.2, 1, 1, Windowed(40, Causal({1, 70, 2, 66}, 1)))),
          Capped(Packed(Samples({20, 15}), Causal({1, 35, 2, 130}, 1)))};
}

// The kernels split heads of over 256 elements among their warps.
std::vector<Case> WideCases() {
  // A plain fp32 sum of 512 products would use all of the tolerance in the
  // scores' gradients, so most elements of the values are 0.
  Case widest =
      Capped(Packed(Samples({19, 3, 15}), Causal({1, 37, 2, 512}, 1)));
  for (int i = 0; i < 101; ++i)
    widest.inputs[2].values.push_back(i % 7 == 0 ? std::cos(i) : 0);
  return {widest,
          Dropping(0.2, 1, 1, Large(Heads({1, 5, 1, 261}, 19, 1, false)))};
}

std::vector<Case> AttentionCases() {
  std::vector<Case> cases;
  for (const auto& some :
       {PlainCases(), MaskCases(), DropoutCases(), CapCases(), WideCases()}) {
    cases.insert(cases.end(), some.begin(), some.end());
  }
  return cases;
}

Entry Attention() {
  Entry entry{"attention", AttentionReference, AttentionCases()};
  entry.rounded_on_gpu = RoundedTerms(SumOutputs);
  entry.rounded_on_cpu = RoundedTermsOnCpu(SumOutputs);
  // Scores whose exponentials overflow, and whose peak keeps rising.
  Case steep = Large(Heads({1, 2, 1, 1}, 140, 1, false));
  steep.inputs[0].values = {2, -2};
  for (int key = 0; key < 140; ++key) steep.inputs[1].values.push_back(key);
  entry.cases.push_back(steep);
  entry.cases.push_back(Rough(Heads({1, 1, 1, 1}, 1, 1, true)));
  entry.cases.push_back(Windowed(1, Causal({1, 70, 1, 4}, 1)));
  // The gradient op takes no sinks, so the gradient rule is what is checked.
  Case extreme = Rough(WithSinks(Causal({1, 3, 3, 4}, 1)));
  extreme.inputs[3].values = {-kInf, 0.5, -200};
  entry.cases.insert(entry.cases.end(),
                     {WithSinks(Causal({2, 5, 4, 6}, 2)), extreme,
                      WithSinks(Capped(Dropping(
                          0.25, 2, 7,
                          Packed(Samples({6, 3, 2, 7}),
                                 Windowed(4, Causal({2, 9, 2, 4}, 1)))))),
                      WithSinks(Causal({2, 67, 2, 9}, 1)),
                      WithSinks(Causal({1, 21, 2, 264}, 1))});
  return entry;
}

Entry AttentionGrad() {
  Entry entry{.name = "attention_grad",
              .reference = std::bind_front(SumGradients, AddScaled),
              .cases = AttentionCases(),
              .prepare = [](Call& c) {
                Call forward{c.in,
                             {Zeros(c.in[3].type), Zeros(c.in[4].type)},
                             c.attributes};
                AttentionReference(forward);
                c.in[3] = forward.out[0];
                c.in[4] = forward.out[1];
              }};
  entry.rounded_on_gpu = RoundedTerms(SumGradients);
  entry.rounded_on_cpu = RoundedTermsOnCpu(SumGradients);
  for (Case& test : entry.cases) {
    const Shape q = test.inputs[0].shape;
    test.inputs.insert(test.inputs.begin() + 3,
                       {Any(q), F32(Any({q[0], q[2], q[1]})), Any(q)});
  }
  return entry;
}

}  // namespace

void AttentionReference(Call& c) { SumOutputs(AddScaled, c); }

void AddAttentionCases(Table& table) {
  table.insert(table.end(),
               {RotaryTable(), Rope(), Attention(), AttentionGrad()});
}

}  // namespace shardwright::conformance
