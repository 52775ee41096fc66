#ifndef SHARDWRIGHT_DATA_SAMPLER_H_
#define SHARDWRIGHT_DATA_SAMPLER_H_

#include <cstdint>
#include <vector>

namespace shardwright::data {

// A place in the order of samples. It stays valid if the batch size changes.
struct Position {
  int64_t epoch = 0;
  int64_t sample = 0;  // How many of the epoch's samples have been taken.
};

// Which samples each step takes. It has no state and no table, so any step of
// any corpus costs the same, and the order is the same on every machine.
struct Sampler {
  int64_t samples = 1;  // In the data set; at least 1.
  int64_t batch = 1;    // Per step; at least 1.
  bool shuffle = true;
  uint64_t seed = 0;

  int64_t StepsPerEpoch() const;

  // The samples of `step`, counted from 0. An epoch visits each sample once, in
  // an order that depends on seed and epoch alone, and its last step takes what
  // is left.
  std::vector<int64_t> Step(int64_t step) const;
  // Returns the samples of the step at `position`, and moves `position` past
  // them.
  std::vector<int64_t> Take(Position& position) const;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_SAMPLER_H_
