// What each pair of tokens merges into.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_MERGE_TABLE_H_
#define SHARDWRIGHT_DATA_TOKENIZER_MERGE_TABLE_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/hash/hash.h"

namespace shardwright::text {

struct Merge {
  int32_t rank = 0;  // The lowest goes first.
  int32_t id = 0;
};

// A table with open addressing, where a look-up costs one cache miss and not
// the three of a HashMap. Ids are not negative.
class MergeTable {
 public:
  // At most `capacity` pairs may be set.
  explicit MergeTable(size_t capacity = 0)
      : slots_(std::bit_ceil(2 * capacity + 1)) {}

  void Set(int32_t left, int32_t right, Merge merge) {
    slots_[IndexOf(left, right)] = {left, right, merge};
  }

  // Null if the pair does not merge.
  const Merge* Find(int32_t left, int32_t right) const {
    const Slot& slot = slots_[IndexOf(left, right)];
    return slot.left == kFree ? nullptr : &slot.merge;
  }

 private:
  static constexpr int32_t kFree = -1;

  struct Slot {
    int32_t left = kFree;
    int32_t right = kFree;
    Merge merge;
  };

  // The slot that has the pair, or else the one that would take it.
  size_t IndexOf(int32_t left, int32_t right) const {
    const size_t mask = slots_.size() - 1;
    size_t index = absl::HashOf(left, right) & mask;
    while (slots_[index].left != kFree &&
           (slots_[index].left != left || slots_[index].right != right)) {
      index = (index + 1) & mask;
    }
    return index;
  }

  std::vector<Slot> slots_;
};

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_MERGE_TABLE_H_
