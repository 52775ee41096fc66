#include "shardwright/data/sampler.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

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

}  // namespace

int64_t Sampler::StepsPerEpoch() const { return CeilDiv(samples, batch); }

std::vector<int64_t> Sampler::Step(int64_t step) const {
  Position position{step / StepsPerEpoch(), step % StepsPerEpoch() * batch};
  return Take(position);
}

std::vector<int64_t> Sampler::Take(Position& position) const {
  std::vector<int64_t> indices(std::min(batch, samples - position.sample));
  std::iota(indices.begin(), indices.end(), position.sample);
  const auto epoch = static_cast<uint32_t>(position.epoch);
  position.sample += std::ssize(indices);
  if (position.sample == samples) position = {position.epoch + 1, 0};
  if (!shuffle) return indices;
  for (int64_t& index : indices) {
    index = static_cast<int64_t>(Permute(index, samples, seed, epoch));
  }
  return indices;
}

}  // namespace shardwright::data
