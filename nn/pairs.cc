#include "shardwright/nn/pairs.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <string>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/nn/language_model.h"

namespace shardwright::nn {
namespace {

int64_t TokensOf(const Pair& pair) {
  return std::ssize(pair.chosen.tokens) + std::ssize(pair.rejected.tokens);
}

class PairPacker {
 public:
  explicit PairPacker(int64_t length) : length_(length) { AddRow(); }

  // Puts a pair into the first row that has room.
  void Add(const Pair& pair, int32_t index) {
    const int64_t chosen = std::ssize(pair.chosen.tokens);
    const int64_t rejected = std::ssize(pair.rejected.tokens);
    for (int64_t row = 0;; ++row) {
      if (row == std::ssize(rows_)) AddRow();
      if (rows_[row].slots == PairRow::kSlots) continue;
      // Sides that share a lane leave the other free for a longer one.
      for (const auto& [first, second] :
           {std::pair(0, 0), {0, 1}, {1, 0}, {1, 1}}) {
        std::array used = rows_[row].used;
        used[first] += chosen;
        used[second] += rejected;
        if (std::ranges::max(used) > length_) continue;
        const int32_t slot = rows_[row].slots++;
        pairs_[(row * PairRow::kSlots) + slot] = index;
        Put(pair.chosen, row, first, slot);
        Put(pair.rejected, row, second, slot + int32_t{PairRow::kSlots});
        return;
      }
    }
  }

  Batch Finish() && {
    Batch batch;
    batch.emplace(LanguageModel::kTokens, std::move(tokens_));
    batch.emplace(LanguageModel::kTargets, std::move(targets_));
    batch.emplace(LanguageModel::kPositions, std::move(positions_));
    batch.emplace(PairRow::kSides, std::move(sides_));
    batch.emplace(PairRow::kPairs, std::move(pairs_));
    return batch;
  }

 private:
  struct Occupancy {
    std::array<int64_t, PairRow::kLanes> used = {};
    int32_t slots = 0;
  };

  // Each token of padding is a sequence by itself, which attention skips.
  void AddRow() {
    rows_.emplace_back();
    const size_t size = rows_.size() * PairRow::kLanes * length_;
    tokens_.resize(size);
    targets_.resize(size, -1);
    positions_.resize(size);
    sides_.resize(size, -1);
    pairs_.resize(rows_.size() * PairRow::kSlots, -1);
  }

  void Put(const Pair::Side& side, int64_t row, int lane, int32_t number) {
    int64_t& used = rows_[row].used[lane];
    const int64_t start = (((row * PairRow::kLanes) + lane) * length_) + used;
    const int64_t size = std::ssize(side.tokens);
    std::ranges::copy(side.tokens, tokens_.begin() + start);
    std::ranges::copy(side.targets, targets_.begin() + start);
    std::iota(positions_.begin() + start, positions_.begin() + start + size, 0);
    std::fill_n(sides_.begin() + start, size, number);
    used += size;
  }

  int64_t length_;
  std::vector<Occupancy> rows_;
  std::vector<int32_t> tokens_;
  std::vector<int32_t> targets_;
  std::vector<int32_t> positions_;
  std::vector<int32_t> sides_;
  std::vector<int32_t> pairs_;
};

}  // namespace

absl::StatusOr<Batch> PackPairs(std::span<const Pair> pairs, int64_t length) {
  if (length < 1) return Invalid("cannot pack rows of length ", length);
  std::vector<int32_t> order;
  for (int32_t i = 0; i < std::ssize(pairs); ++i) {
    for (const Pair::Side* side : {&pairs[i].chosen, &pairs[i].rejected}) {
      if (side->tokens.size() != side->targets.size() ||
          std::ssize(side->tokens) > length) {
        return Invalid("a side of pair ", i, " has ", side->tokens.size(),
                       " tokens and ", side->targets.size(),
                       " targets; it needs a target for each token, and at "
                       "most ",
                       length, " of them");
      }
    }
    if (TokensOf(pairs[i]) > 0) order.push_back(i);
  }
  std::ranges::stable_sort(order, std::greater(),
                           [&](int32_t i) { return TokensOf(pairs[i]); });
  PairPacker packer(length);
  for (const int32_t i : order) packer.Add(pairs[i], i);
  return std::move(packer).Finish();
}

}  // namespace shardwright::nn
