#include "shardwright/app/generate/choice.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "shardwright/base/philox.h"
#include "shardwright/base/status.h"

namespace shardwright::generate {
namespace {

struct Candidate {
  int32_t id = 0;
  float logit = 0;
  double weight = 0;  // In proportion to the probability.
};

bool IsLikelier(const Candidate& a, const Candidate& b) {
  return a.logit != b.logit ? a.logit > b.logit : a.id < b.id;
}

double TotalWeight(const std::vector<Candidate>& candidates) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  return total;
}

void KeepNucleus(double top_p, std::vector<Candidate>& candidates) {
  const double total = TotalWeight(candidates);
  // All the tokens below this have less than 1 - top_p together, so they are
  // outside, and few are left to sort. The likeliest has a weight of 1.
  const double least = std::min(
      1.0, (1 - top_p) * total / static_cast<double>(candidates.size()));
  std::erase_if(candidates,
                [=](const Candidate& c) { return c.weight < least; });
  std::ranges::sort(candidates, IsLikelier);
  size_t kept = 1;
  for (double sum = candidates[0].weight;
       kept < candidates.size() && sum < top_p * total; ++kept) {
    sum += candidates[kept].weight;
  }
  candidates.resize(kept);
}

}  // namespace

absl::Status Choice::Check() const {
  if (!std::isfinite(temperature) || temperature < 0)
    return Invalid("temperature is ", temperature, ", and must be at least 0");
  if (top_k < 0) return Invalid("top_k is ", top_k, ", and must be at least 0");
  if (std::isnan(top_p) || top_p < 0 || top_p > 1)
    return Invalid("top_p is ", top_p, ", and must be from 0 to 1");
  if (!std::isfinite(repetition_penalty) || repetition_penalty <= 0) {
    return Invalid("repetition_penalty is ", repetition_penalty,
                   ", and must be above 0");
  }
  return absl::OkStatus();
}

void Choice::Penalize(std::span<const int32_t> text,
                      std::span<float> logits) const {
  if (repetition_penalty == 1) return;
  // The bound keeps an extreme penalty from making a score infinite.
  constexpr double kLargest = std::numeric_limits<float>::max();
  std::vector<bool> done(logits.size());
  for (const int32_t id : text) {
    if (id < 0 || id >= std::ssize(logits) || done[id]) continue;
    done[id] = true;
    const double x = logits[id];
    if (!std::isfinite(x)) continue;
    logits[id] = static_cast<float>(
        std::clamp(x < 0 ? x * repetition_penalty : x / repetition_penalty,
                   -kLargest, kLargest));
  }
}

absl::StatusOr<int32_t> Choice::Pick(std::span<const float> logits,
                                     int64_t draw, uint32_t text) const {
  constexpr uint32_t kSampleStream = 0x73616D70;
  if (!std::ranges::all_of(logits, [](float x) { return std::isfinite(x); })) {
    return Invalid(
        "the model's scores are not finite; its weights are damaged, or its "
        "training diverged");
  }
  const auto best = std::ranges::max_element(logits);
  if (temperature == 0) return static_cast<int32_t>(best - logits.begin());

  std::vector<Candidate> candidates(logits.size());
  for (int32_t id = 0; id < std::ssize(logits); ++id)
    candidates[id] = {id, logits[id]};
  if (top_k > 0 && top_k < std::ssize(candidates)) {
    std::ranges::partial_sort(candidates, candidates.begin() + top_k,
                              IsLikelier);
    candidates.resize(top_k);
  }
  for (Candidate& candidate : candidates) {
    candidate.weight =
        std::exp((double{candidate.logit} - *best) / temperature);
  }
  if (top_p < 1) KeepNucleus(top_p, candidates);

  const double unit =
      std::ldexp(Philox(seed, kSampleStream, text, draw).word[0], -32);
  const double drawn = unit * TotalWeight(candidates);
  double sum = 0;
  for (const Candidate& candidate : candidates) {
    sum += candidate.weight;
    if (sum > drawn) return candidate.id;
  }
  return candidates.back().id;
}

}  // namespace shardwright::generate
