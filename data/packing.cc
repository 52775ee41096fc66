#include "shardwright/data/packing.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <utility>

#include "shardwright/nn/language_model.h"
#include "shardwright/nn/pairs.h"

namespace shardwright::data {

Batch Pack(std::span<const Sample> samples, int64_t length) {
  std::vector<const Sample*> order;
  for (const Sample& sample : samples) {
    if (!sample.tokens.empty()) order.push_back(&sample);
  }
  std::ranges::stable_sort(order, std::greater(), [](const Sample* sample) {
    return sample->tokens.size();
  });

  // Each token of padding is a sequence by itself, which attention skips.
  std::vector<int32_t> tokens(length);
  std::vector<int32_t> targets(length, -1);
  std::vector<int32_t> positions(length);
  std::multimap<int64_t, int64_t> gaps = {
      {length, 0}};  // Where each size starts.
  for (const Sample* sample : order) {
    const int64_t size = std::ssize(sample->tokens);
    auto gap = gaps.lower_bound(size);
    if (gap == gaps.end()) {
      gap = gaps.emplace(length, std::ssize(tokens));
      tokens.resize(tokens.size() + length);
      targets.resize(tokens.size(), -1);
      positions.resize(tokens.size());
    }
    const auto [room, start] = *gap;
    gaps.erase(gap);
    gaps.emplace(room - size, start + size);
    std::ranges::copy(sample->tokens, tokens.begin() + start);
    std::ranges::copy(sample->targets, targets.begin() + start);
    const auto place = positions.begin() + start;
    int64_t begin = 0;
    for (const int64_t next : sample->breaks) {
      std::iota(place + std::exchange(begin, next), place + next, 0);
    }
    std::iota(place + begin, place + size, 0);
  }
  Batch batch;
  batch.emplace(nn::LanguageModel::kTokens, std::move(tokens));
  batch.emplace(nn::LanguageModel::kTargets, std::move(targets));
  batch.emplace(nn::LanguageModel::kPositions, std::move(positions));
  return batch;
}

absl::StatusOr<Batch> PackPairs(std::span<const Sample> samples,
                                int64_t length) {
  std::vector<nn::Pair> pairs;
  for (const Sample& sample : samples) {
    const auto side = [&](int64_t begin, int64_t end) {
      return nn::Pair::Side{
          {sample.tokens.begin() + begin, sample.tokens.begin() + end},
          {sample.targets.begin() + begin, sample.targets.begin() + end}};
    };
    const int64_t split = sample.rejected.value_or(0);
    pairs.push_back({side(0, split), side(split, std::ssize(sample.tokens))});
  }
  return nn::PackPairs(pairs, length);
}

}  // namespace shardwright::data
