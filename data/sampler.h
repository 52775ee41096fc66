#ifndef SHARDWRIGHT_DATA_SAMPLER_H_
#define SHARDWRIGHT_DATA_SAMPLER_H_

#include <cstdint>
#include <span>
#include <vector>

namespace shardwright::data {

// A place in the order of samples. It stays valid if the batch size changes.
struct Position {
  int64_t epoch = 0;
  int64_t sample = 0;  // How many of the epoch's samples have been taken.
};

// A source's part in a weighted mixture.
struct Share {
  int64_t samples = 1;  // In the source.
  int64_t draws = 1;    // From the source, in each epoch.
};

// Gives each source its weight's share of an epoch that is as long as all the
// sources together, and at least one draw.
std::vector<Share> ShareEpoch(std::span<const int64_t> samples,
                              std::span<const double> weights);

// Which samples each step takes. It has no state and no table, so any step of
// any corpus costs the same, and the order is the same on every machine.
struct Sampler {
  int64_t samples = 1;  // In the data set; at least 1.
  int64_t batch = 1;    // Per step; at least 1.
  bool shuffle = true;
  uint64_t seed = 0;
  // In a mixture the sources' samples are numbered end to end. The sources take
  // turns evenly, and each goes through all its samples before it repeats one,
  // whatever the epoch.
  std::vector<Share> mixture;

  int64_t StepsPerEpoch() const;

  // The samples of `step`, counted from 0. Outside a mixture an epoch visits
  // each sample once. The order depends on seed and epoch alone, and an epoch's
  // last step takes what is left.
  std::vector<int64_t> Step(int64_t step) const;
  // Returns the samples of the step at `position`, and moves `position` past
  // them.
  std::vector<int64_t> Take(Position& position) const;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_SAMPLER_H_
