// Where a rank's part of a tensor lies in the whole, so that a random op draws
// for each element what it would draw on one rank.

#ifndef SHARDWRIGHT_KERNELS_RANDOM_PARTS_H_
#define SHARDWRIGHT_KERNELS_RANDOM_PARTS_H_

#include <cstdint>
#include <vector>

#include "shardwright/base/host_device.h"
#include "shardwright/ir/attributes.h"

namespace shardwright {

// It reads the attribute `cuts`, which ir/ops/families.h describes.
class RandomParts {
 public:
  RandomParts() = default;
  explicit RandomParts(const Attributes& attributes) {
    const std::vector<int64_t>& cuts = attributes.Ints("cuts");
    if (cuts.size() >= 2) first_ = {cuts[0], cuts[1]};
    if (cuts.size() >= 4) second_ = {cuts[2], cuts[3]};
  }

  // How many parts the whole has.
  int64_t count() const { return first_.parts * second_.parts; }

  // The place of the part's first element.
  SW_HOST_DEVICE int64_t Start(const uint32_t* key) const {
    return (first_.parts > 1 ? key[kFirstWord] * first_.run : 0) +
           (second_.parts > 1 ? key[kFirstWord + 1] * second_.run : 0);
  }

  // The place of any element of a part that has fewer than 2^32.
  SW_HOST_DEVICE uint32_t Place(const uint32_t* key, uint32_t index) const {
    if (second_.parts > 1) index = second_.Place(key[kFirstWord + 1], index);
    return first_.parts > 1 ? first_.Place(key[kFirstWord], index) : index;
  }

 private:
  static constexpr int kFirstWord = 4;

  struct Cut {
    SW_HOST_DEVICE uint32_t Place(uint32_t part, uint32_t index) const {
      const auto length = static_cast<uint32_t>(run);
      const auto others = static_cast<uint32_t>(parts - 1);
      return index + (((index / length * others) + part) * length);
    }

    int64_t parts = 1;
    int64_t run = 1;
  };

  Cut first_;
  Cut second_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_KERNELS_RANDOM_PARTS_H_
