// The ops that round stochastically: round_into, and each optimizer on bf16
// state.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "shardwright/base/philox.h"
#include "shardwright/conformance/cases/families.h"

namespace shardwright::conformance {
namespace {

// Gives a case a key and a place in its parameter. Over eight turns it begins
// at each of the draws of a Philox block, and from the second on the block's
// number needs more than 32 bits.
void GiveDraws(Case& test, int written, int64_t turn) {
  std::vector<int64_t> streams(written);
  for (int i = 0; i < written; ++i) streams[i] = 0xfffffff0 + i;
  test.attributes.Set("streams", std::move(streams));
  test.attributes.Set("shard", (turn << 36) + (8 * turn) + 1);
  test.attributes.Set("first", 5 + turn);
  test.inputs.push_back(I32(Given({4}, {-7, 11, 1234, 3})));
}

// The two bf16 values around a finite one, and its share of the way from the
// one nearer to zero.
struct Neighbours {
  explicit Neighbours(double x)
      : gap(std::copysign(
            std::ldexp(1, std::max(x == 0 ? -126 : std::ilogb(x), -126) - 7),
            x)),
        inner(std::floor(x / gap) * gap),
        share((x - inner) / gap) {}

  double gap;
  double inner;
  double share;
};

// The draw for element i of one of the tensors that a call overwrites, from 0
// up to 1.
double RoundingDraw(const Call& c, size_t tensor, int64_t i) {
  const auto word = [&](int k) {
    return static_cast<uint32_t>(static_cast<int64_t>(c.in.back()[k]));
  };
  const int64_t element =
      (word(3) * c.attributes.Int("shard")) + c.attributes.Int("first") + i;
  const PhiloxBlock block =
      Philox(word(0) + (uint64_t{word(1)} << 32),
             c.attributes.Ints("streams")[tensor], word(2), element / 8);
  const uint32_t pair = block.word[element % 8 / 2];
  return (element % 2 == 0 ? pair % 65536 : pair / 65536) * 0x1p-16;
}

Entry RoundInto() {
  Entry entry{.name = "round_into",
              .reference =
                  [](Call& c) {
                    c.out[0].values = c.in[1].values;
                    for (int64_t i = 0; i < c.out[0].size(); ++i) {
                      double& x = c.out[0][i];
                      if (!std::isfinite(x)) continue;
                      const auto [gap, inner, share] = Neighbours(x);
                      x = inner +
                          (share + RoundingDraw(c, 0, i) >= 1 ? gap : 0);
                    }
                  },
              .dtypes = {DType::kF32},
              .exact = true};
  const auto add = [&](const Input& x) -> Case& {
    Case test{{As(DType::kBF16, Any(x.shape)), x}};
    GiveDraws(test, 1, std::ssize(entry.cases));
    return entry.cases.emplace_back(std::move(test));
  };
  for (int turn = 0; turn < 8; ++turn) add(Any({3, 101}));
  add(Given({64}, {kNan, kInf, -kInf, 0, 1, -1.5, 0x1.8p-133, 2 - 0x1p-9}));
  add(Any({33001})).large = true;
  return entry;
}

// Gives an optimizer's cases bf16 state: the weight, the slots, or both.
//
// An error in fp32's last bit can tip a rounding, so the reference does not
// round. It moves each result by its draw, to the value whose nearest neighbour
// the kernel must choose. A wrong draw then misses by more than one rounding.
Entry OnNarrowState(Entry entry, int written, bool weight, bool slots) {
  int64_t turn = 0;
  for (Case& test : entry.cases) {
    for (int i = 0; i < written; ++i) {
      if (i == 0 ? weight : slots) test.inputs[i].dtype = DType::kBF16;
    }
    GiveDraws(test, written, turn++);
  }
  entry.reference = [written, plain = entry.reference](Call& c) {
    plain(c);
    for (int tensor = 0; tensor < written; ++tensor) {
      if (c.out[tensor].type.dtype != DType::kBF16) continue;
      for (int64_t i = 0; i < c.out[tensor].size(); ++i) {
        double& x = c.out[tensor][i];
        const auto [gap, inner, share] = Neighbours(x);
        if (share == 0) continue;
        x = inner + (gap * std::clamp(share + RoundingDraw(c, tensor, i) - 0.5,
                                      0.0, 1.0));
      }
    }
  };
  return entry;
}

}  // namespace

void AddRoundingCases(Table& table) {
  Table narrow = {RoundInto()};
  for (const auto& [op, written] : {std::pair("sgd", 1),
                                    {"sgd_momentum", 2},
                                    {"adagrad", 2},
                                    {"lion", 2},
                                    {"adam", 3},
                                    {"adamw", 3}}) {
    for (const Entry& entry : table) {
      if (entry.name != op) continue;
      if (written > 1)
        narrow.push_back(OnNarrowState(entry, written, false, true));
      // A bf16 weight has no copy.
      if (entry.cases.front().attributes.Find("narrow_copy") != nullptr)
        continue;
      narrow.push_back(OnNarrowState(entry, written, true, false));
      if (written > 1)
        narrow.push_back(OnNarrowState(entry, written, true, true));
    }
  }
  table.insert(table.end(), narrow.begin(), narrow.end());
}

}  // namespace shardwright::conformance
