#ifndef SHARDWRIGHT_DATA_DATASET_H_
#define SHARDWRIGHT_DATA_DATASET_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/data/sampler.h"
#include "shardwright/data/source.h"
#include "shardwright/nn/batch.h"

namespace shardwright::data {

// Samples for a language model: those of its sources, numbered end to end. A
// copy is cheap, and any number of threads may read.
class Dataset {
 public:
  // There is at least one source, and all have one length. All have a weight,
  // or none has. Rows need `packs`.
  Dataset(std::vector<Source> sources, bool packs);

  const std::vector<Source>& sources() const { return sources_; }
  Counts counts() const { return counts_; }
  int64_t samples() const { return counts_.samples; }
  int64_t sequence_length() const { return sources_.front().length; }
  // Whether batches are for nn::Row::kPacked, and not for kSequence.
  bool packs() const { return packs_; }
  // Whether the samples are preference pairs, whose batches are for
  // nn::PreferenceModel. The sequence length is then that of each side.
  bool has_pairs() const;

  // Returns the sources' parts for a Sampler, or nothing if they have no
  // weights.
  std::vector<Share> Mixture() const;

  // Returns how many rows each of some steps takes, sampled across an epoch.
  // Empty if packing shortens none of them.
  absl::StatusOr<std::vector<int64_t>> TypicalRows(
      const Sampler& sampler) const;

  // Reads the samples `indices` into a batch of at most as many rows.
  absl::StatusOr<Batch> Read(std::span<const int64_t> indices) const;

  // Returns a few words that differ for other data or weights.
  absl::StatusOr<std::string> Fingerprint() const;

 private:
  std::vector<Source> sources_;
  std::vector<int64_t> starts_;  // The number of each source's first sample.
  Counts counts_;
  bool packs_;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_DATASET_H_
