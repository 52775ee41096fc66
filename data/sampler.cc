#include "shardwright/data/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/numeric/int128.h"
#include "shardwright/base/integer.h"
#include "shardwright/base/philox.h"

namespace shardwright::data {
namespace {

constexpr uint32_t kShuffleStream = 0x73687566;
constexpr uint64_t kRounds = 8;
// With narrower halves, some orders are much more likely than others.
constexpr int kMinHalfBits = 4;

// A bijection of [0, size). A Feistel network permutes the numbers of a few
// bits more, and is applied until its result is in range (Black and Rogaway's
// cycle walking).
uint64_t Permute(uint64_t index, uint64_t size, uint64_t seed, uint32_t epoch) {
  const int bits = 64 - std::countl_zero(size);
  const int half = std::max(kMinHalfBits, (bits + 1) / 2);
  const uint64_t mask = (uint64_t{1} << half) - 1;
  do {
    uint64_t left = index >> half;
    uint64_t right = index & mask;
    for (uint64_t round = 0; round < kRounds; ++round) {
      left ^=
          Philox(seed, kShuffleStream, epoch, (round << 32) | right).word[0] &
          mask;
      std::swap(left, right);
    }
    index = (left << half) | right;
  } while (index >= size);
  return index;
}

// Returns the sample at a place of an epoch. The first source takes a place
// whenever its share of the places so far, rounded, goes up by one. The other
// sources share the remaining places in the same way.
int64_t DrawFromMixture(const Sampler& sampler, int64_t epoch, int64_t place) {
  int64_t places = sampler.samples;
  int64_t first_sample = 0;
  uint64_t seed = sampler.seed;
  for (const Share& share : sampler.mixture) {
    const auto draws_before = [&](int64_t end) {
      return static_cast<int64_t>(
          ((absl::int128(end) * share.draws) + (places / 2)) / places);
    };
    const int64_t before = draws_before(place);
    if (draws_before(place + 1) > before) {
      const int64_t draw = (epoch * share.draws) + before;
      const int64_t index = draw % share.samples;
      const auto pass = static_cast<uint32_t>(draw / share.samples);
      return first_sample + (sampler.shuffle
                                 ? static_cast<int64_t>(Permute(
                                       index, share.samples, seed, pass))
                                 : index);
    }
    place -= before;
    places -= share.draws;
    first_sample += share.samples;
    // Sources of one size must not be shuffled alike.
    seed += 0x9E3779B97F4A7C15;
  }
  return -1;  // The last source takes every place that is left.
}

}  // namespace

std::vector<Share> ShareEpoch(std::span<const int64_t> samples,
                              std::span<const double> weights) {
  const int64_t epoch = std::reduce(samples.begin(), samples.end());
  const double largest = std::ranges::max(weights);
  double total = 0;
  for (const double weight : weights) total += weight / largest;
  // Rounding the running sum keeps each share within one draw of its weight.
  std::vector<Share> shares;
  double sum = 0;
  int64_t taken = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    sum += weights[i] / largest;
    const auto later = static_cast<int64_t>(samples.size() - 1 - i);
    const int64_t end = std::clamp<int64_t>(
        std::llround(sum / total * static_cast<double>(epoch)), taken + 1,
        epoch - later);
    shares.push_back({samples[i], end - taken});
    taken = end;
  }
  return shares;
}

int64_t Sampler::StepsPerEpoch() const { return CeilDiv(samples, batch); }

std::vector<int64_t> Sampler::Step(int64_t step) const {
  Position position{step / StepsPerEpoch(), step % StepsPerEpoch() * batch};
  return Take(position);
}

std::vector<int64_t> Sampler::Take(Position& position) const {
  std::vector<int64_t> indices(std::min(batch, samples - position.sample));
  std::iota(indices.begin(), indices.end(), position.sample);
  for (int64_t& index : indices) {
    if (!mixture.empty()) {
      index = DrawFromMixture(*this, position.epoch, index);
    } else if (shuffle) {
      index = static_cast<int64_t>(
          Permute(index, samples, seed, static_cast<uint32_t>(position.epoch)));
    }
  }
  position.sample += std::ssize(indices);
  if (position.sample == samples) position = {position.epoch + 1, 0};
  return indices;
}

}  // namespace shardwright::data
