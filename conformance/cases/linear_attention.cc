// The references here go token by token, and know nothing of chunks.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "shardwright/conformance/cases/families.h"

namespace shardwright::conformance {
namespace {

// Gives a case the positions of samples of these lengths, or these positions.
// Either repeats through the rows.
Case AtPositions(const std::vector<double>& positions, Case test) {
  const Shape first = test.inputs[0].shape;
  test.inputs.push_back(I32(Given({first[0], first[1]}, positions)));
  test.attributes.Set("packed", true);
  return test;
}
Case InSamples(const std::vector<int>& lengths, Case test) {
  return AtPositions(Samples(lengths), std::move(test));
}

// Whether a token, numbered through the batch, sees the one `lag` before it.
bool ReachesBack(const Call& c, int64_t token, int64_t lag) {
  if (lag == 0) return true;
  return lag <= token % c.in[0].dim(1) &&
         (!c.attributes.Bool("packed") ||
          static_cast<double>(lag) <= c.in.back()[token]);
}

// Calls term(place in y, place in x, place in the weight).
void ForEachConvTerm(
    const Call& c, int64_t taps,
    const std::function<void(int64_t, int64_t, int64_t)>& term) {
  const int64_t channels = c.in[0].dim(2);
  for (int64_t i = 0; i < c.in[0].size(); ++i) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t lag = taps - 1 - tap;
      if (ReachesBack(c, i / channels, lag))
        term(i, i - (lag * channels), (i % channels * taps) + tap);
    }
  }
}

std::vector<Case> ConvCases() {
  const auto test = [](const Shape& x, int64_t taps) {
    return Case{{Any(x), Any({x[2], taps})}};
  };
  return {
      test({2, 7, 5}, 4),
      test({1, 2, 8}, 4),
      test({3, 5, 3}, 1),
      InSamples({3, 1, 5, 2}, test({2, 9, 16}, 3)),
      AtPositions({5, -3, INT32_MAX, 1, INT32_MIN, 4, 2}, test({2, 7, 3}, 4)),
      Large(test({3, 101, 24}, 2)),
      Large(InSamples({31, 2, 96, 1, 40}, test({2, 150, 131}, 4)))};
}

Entry CausalConv() {
  Entry entry{"causal_conv",
              [](Call& c) {
                const bool transposed = c.attributes.Bool("transposed");
                ForEachConvTerm(c, c.in[1].dim(1),
                                [&](int64_t y, int64_t x, int64_t w) {
                                  c.out[0][transposed ? x : y] +=
                                      c.in[1][w] * c.in[0][transposed ? y : x];
                                });
              },
              ConvCases()};
  for (Case test : ConvCases()) {
    test.attributes.Set("transposed", true);
    entry.cases.push_back(test);
  }
  return entry;
}

Entry ConvWeightGrad() {
  Entry entry{"causal_conv_weight_grad",
              [](Call& c) {
                ForEachConvTerm(c, c.attributes.Int("taps"),
                                [&](int64_t y, int64_t x, int64_t w) {
                                  c.out[0][w] += c.in[0][y] * c.in[1][x];
                                });
              },
              ConvCases()};
  for (Case& test : entry.cases) {
    test.attributes.Set("taps", test.inputs[1].shape[1]);
    test.inputs[1] = test.inputs[0];
  }
  return entry;
}

// One token of one head. The gates are at `index`.
struct DeltaToken {
  DeltaToken(const Array& q, const Array& v, int64_t index)
      : size(q.dim(-1)),
        value_size(v.dim(-1)),
        index(index),
        key(index / (v.dim(-2) / q.dim(-2)) * size),
        value(index * value_size) {}

  // Calls visit(place in the state, in q or k, in v).
  template <typename Visit>
  void ForEach(const Visit& visit) const {
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t j = 0; j < value_size; ++j)
        visit((i * value_size) + j, key + i, value + j);
    }
  }

  int64_t size, value_size, index, key, value;
};

// `in` begins with q, k, v, log_decay and beta. It updates the state, adds the
// token's result to `out`, and returns v - S^T k for the decayed state.
std::vector<double> DeltaStep(const Arrays& in, const DeltaToken& token,
                              bool continues, double* state, Array& out) {
  const double decay = std::exp(in[3][token.index]);
  const auto v = in[2].values.begin() + token.value;
  std::vector<double> error(v, v + token.value_size);
  token.ForEach([&](int64_t s, int64_t i, int64_t j) {
    state[s] = continues ? state[s] * decay : 0;
    error[j - token.value] -= state[s] * in[1][i];
  });
  token.ForEach([&](int64_t s, int64_t i, int64_t j) {
    state[s] += in[1][i] * in[4][token.index] * error[j - token.value];
    out[j] += state[s] * in[0][i];
  });
  return error;
}

void DeltaRuleReference(Call& c) {
  const int64_t heads = c.in[2].dim(2);
  const int64_t each = c.in[0].dim(3) * c.in[2].dim(3);
  std::vector<double> states(heads * each);
  for (int64_t i = 0; i < c.in[3].size(); ++i) {
    DeltaStep(c.in, {c.in[0], c.in[2], i}, ReachesBack(c, i / heads, 1),
              &states[i % heads * each], c.out[0]);
  }
}

// Takes one step back. `state` is that after the token, and `dstate` goes from
// its gradient to that of the state before the token.
void DeltaStepBack(Call& c, const DeltaToken& token, bool continues,
                   const std::vector<double>& state,
                   const std::vector<double>& error,
                   std::vector<double>& dstate) {
  const Array& k = c.in[1];
  const double beta = c.in[4][token.index];
  token.ForEach([&](int64_t s, int64_t i, int64_t j) {
    c.out[0][i] += state[s] * c.in[5][j];
    dstate[s] += c.in[0][i] * c.in[5][j];
    c.out[1][i] += dstate[s] * beta * error[j - token.value];
    c.out[2][j] += dstate[s] * k[i] * beta;
    c.out[4][token.index] += dstate[s] * k[i] * error[j - token.value];
  });
  const double decay = continues ? std::exp(c.in[3][token.index]) : 0;
  token.ForEach([&](int64_t s, int64_t i, int64_t j) {
    const double decayed =
        decay == 0 ? 0 : state[s] - (k[i] * beta * error[j - token.value]);
    c.out[1][i] -= decayed * c.out[2][j];
    dstate[s] -= k[i] * c.out[2][j];
    c.out[3][token.index] += dstate[s] * decayed;
    dstate[s] *= decay;
  });
}

void DeltaRuleGradReference(Call& c) {
  const int64_t heads = c.in[2].dim(2);
  const int64_t tokens = c.in[3].size() / heads;
  Array unused = Zeros(c.in[2].type);
  for (int64_t head = 0; head < heads; ++head) {
    const auto token = [&](int64_t t) {
      return DeltaToken(c.in[0], c.in[2], (t * heads) + head);
    };
    std::vector<double> state(c.in[0].dim(3) * c.in[2].dim(3));
    std::vector<std::vector<double>> states;
    std::vector<std::vector<double>> errors;
    for (int64_t t = 0; t < tokens; ++t) {
      errors.push_back(DeltaStep(c.in, token(t), ReachesBack(c, t, 1),
                                 state.data(), unused));
      states.push_back(state);
    }
    std::vector<double> dstate(state.size());
    for (int64_t t = tokens - 1; t >= 0; --t) {
      DeltaStepBack(c, token(t), ReachesBack(c, t, 1), states[t], errors[t],
                    dstate);
    }
  }
}

// The keys are about as long as the rule allows, and the state outlasts a
// chunk.
Case DeltaCase(const Shape& q, int64_t heads, int64_t value_size) {
  const double bound = 1.5 / std::sqrt(q[3]);
  const Shape gates = {q[0], q[1], heads};
  return {{Any(q), Between(-bound, bound, q),
           Any({q[0], q[1], heads, value_size}), F32(Between(-0.05, 0, gates)),
           Between(0, 1, gates)}};
}

std::vector<Case> DeltaCases() {
  // Decays whose logarithms would swamp those of the tokens after them.
  Case steep = Rough(DeltaCase({1, 70, 1, 8}, 1, 8));
  steep.inputs[3].values.assign(70, -0.013);
  steep.inputs[3].values[3] = -30;
  steep.inputs[3].values[9] = -900;
  steep.inputs[3].values[40] = -kInf;
  return {DeltaCase({2, 5, 2, 3}, 4, 5), DeltaCase({1, 1, 1, 2}, 1, 2),
          InSamples({3, 4, 62, 6}, DeltaCase({1, 75, 1, 6}, 2, 3)),
          AtPositions({5, 7, 1, -3, INT32_MAX, 1, 2, INT32_MIN, 4, 2},
                      DeltaCase({2, 7, 1, 16}, 1, 16)),
          steep,
          // Samples end at a chunk's end, just before it and just after it.
          Large(InSamples({64, 63, 2, 100, 31, 1, 59},
                          DeltaCase({2, 160, 2, 16}, 2, 24))),
          Large(DeltaCase({1, 200, 1, 40}, 3, 8)),
          Large(DeltaCase({1, 70, 1, 67}, 1, 131)),
          Large(InSamples({20, 111}, DeltaCase({1, 131, 1, 128}, 2, 128)))};
}

Entry DeltaRule() {
  return {.name = "delta_rule",
          .reference = DeltaRuleReference,
          .cases = DeltaCases(),
          .rounds_within = true};
}

// On tensor cores, a term of dq, dk or dv has up to four rounded factors. The
// terms may cancel, and are about as large as the largest element of their
// head. The tolerance that multiplies this is that of eight roundings.
void RoundedDeltaTerms(Call& c) {
  DeltaRuleGradReference(c);
  for (Array& gradient : c.out) {
    if (gradient.type.rank() < 4) {
      gradient = Zeros(gradient.type);
      continue;
    }
    for (int64_t i = 0; i < gradient.size(); i += gradient.dim(3)) {
      const auto head = std::span(gradient.values).subspan(i, gradient.dim(3));
      const auto [least, most] = std::ranges::minmax(head);
      std::ranges::fill(head, std::max(-least, most) / 2);
    }
  }
}

Entry DeltaRuleGrad() {
  Entry entry{.name = "delta_rule_grad",
              .reference = DeltaRuleGradReference,
              .cases = DeltaCases(),
              .rounds_within = true,
              .rounded_on_gpu = RoundedDeltaTerms};
  for (Case& test : entry.cases)
    test.inputs.insert(test.inputs.begin() + 5, Any(test.inputs[2].shape));
  return entry;
}

// Nine tokens for a cache of four rows. Row 0 starts afresh, row 1 goes on, row
// 2 starts again in the middle, row 3 has none, and two only fill gaps.
Case WithCachedTokens(Case test) {
  test.inputs.push_back(I32(Given({1, 9}, {0, 0, 1, -1, 2, 0, 2, 2e9, 1})));
  test.inputs.push_back(I32(Given({1, 9}, {0, 1, 2, 1, 9, 2, 0, 5, 3})));
  return test;
}

// The row of the cache that a token has, or -1.
int64_t CachedRow(const Call& c, int64_t token) {
  const auto row = static_cast<int64_t>(c.in.end()[-2][token]);
  return row >= 0 && row < c.in[0].dim(0) ? row : -1;
}

void CachedConvReference(Call& c) {
  c.out = {c.in[0], c.in[1]};
  const int64_t channels = c.in[2].dim(0);
  const int64_t taps = c.in[2].dim(1);
  for (int64_t i = 0; i < c.in[1].size(); ++i) {
    const int64_t token = i / channels;
    if (CachedRow(c, token) < 0) continue;
    c.out[1][i] = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t at =
          PlaceOf({CachedRow(c, token), tap, i % channels}, c.in[0].type.shape);
      c.out[0][at] = tap + 1 < taps ? c.out[0][at + channels] : c.in[1][i];
      if (static_cast<double>(taps - 1 - tap) <= c.in.back()[token])
        c.out[1][i] += c.in[2][(i % channels * taps) + tap] * c.out[0][at];
    }
  }
}

Entry CachedConv() {
  const auto test = [](int64_t channels, int64_t taps) {
    return WithCachedTokens({{Any({4, taps, channels}), Any({1, 9, channels}),
                              Any({channels, taps})}});
  };
  return {"cached_conv",
          CachedConvReference,
          {test(5, 4), test(8, 1), test(19, 2), Large(test(530, 4))}};
}

void CachedDeltaRuleReference(Call& c) {
  c.out = {c.in[0], c.in[1]};
  const Arrays in = {c.in[2], c.in[3], c.in[1], c.in[4], c.in[5]};
  const int64_t heads = c.in[0].dim(1);
  for (int64_t i = 0; i < in[3].size(); ++i) {
    const int64_t row = CachedRow(c, i / heads);
    if (row < 0) continue;
    const DeltaToken token(in[0], in[2], i);
    std::fill_n(&c.out[1][token.value], token.value_size, 0.0);
    DeltaStep(in, token, c.in.back()[i / heads] > 0,
              &c.out[0][PlaceOf({row, i % heads, 0, 0}, c.in[0].type.shape)],
              c.out[1]);
  }
}

Entry CachedDeltaRule() {
  const auto test = [](int64_t size, int64_t heads, int64_t value_size) {
    const std::vector<Input> in =
        DeltaCase({1, 9, 2, size}, heads, value_size).inputs;
    return WithCachedTokens({{F32(Any({4, heads, size, value_size})), in[2],
                              in[0], in[1], in[3], in[4]}});
  };
  return {"cached_delta_rule",
          CachedDeltaRuleReference,
          {test(3, 4, 5), Large(test(128, 2, 40)), Large(test(19, 2, 261))}};
}

}  // namespace

void AddLinearAttentionCases(Table& table) {
  table.insert(table.end(), {CausalConv(), ConvWeightGrad(), DeltaRule(),
                             DeltaRuleGrad(), CachedConv(), CachedDeltaRule()});
}

}  // namespace shardwright::conformance
