#include "shardwright/app/generate/choice.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "shardwright/base/philox.h"
#include "shardwright/base/status.h"

namespace shardwright::generate {

absl::StatusOr<int32_t> Choice::Pick(std::span<const float> logits,
                                     int64_t draw) const {
  constexpr uint32_t kSampleStream = 0x73616D70;
  if (!std::ranges::all_of(logits, [](float x) { return std::isfinite(x); })) {
    return Invalid(
        "the model's scores are not finite; its weights are damaged, or its "
        "training diverged");
  }
  const auto best = std::ranges::max_element(logits);
  if (temperature == 0) return static_cast<int32_t>(best - logits.begin());

  std::vector<int32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  if (top_k > 0 && top_k < std::ssize(ids)) {
    std::ranges::partial_sort(
        ids, ids.begin() + top_k, [&](int32_t a, int32_t b) {
          return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
        });
    ids.resize(top_k);
  }
  std::vector<double> sums;
  sums.reserve(ids.size());
  double total = 0;
  for (const int32_t id : ids) {
    total += std::exp((double{logits[id]} - *best) / temperature);
    sums.push_back(total);
  }
  const double unit =
      std::ldexp(Philox(seed, kSampleStream, 0, draw).word[0], -32);
  return ids[std::ranges::upper_bound(sums, unit * total) - sums.begin()];
}

}  // namespace shardwright::generate
