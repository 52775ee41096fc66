#ifndef SHARDWRIGHT_DATA_SAMPLE_SET_H_
#define SHARDWRIGHT_DATA_SAMPLE_SET_H_

#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "shardwright/data/cache/cache.h"
#include "shardwright/data/encoding/encoding.h"
#include "shardwright/data/encoding/usage.h"
#include "shardwright/data/files/formats.h"
#include "shardwright/data/packing.h"

namespace shardwright::data {

struct Counts {
  int64_t samples = 0;
  int64_t tokens = 0;  // The tokens that the model is fed.
  int64_t targets = 0;
  int64_t truncated = 0;  // Samples that lost their end.
  int64_t idle = 0;       // Samples with no target.

  Counts& operator+=(const Counts& other);
};

// How a row becomes a sample.
struct Cut {
  // A sample keeps this many inputs, and the token after each as its target.
  int64_t length = 0;
  // Tokens after the last target are fed only if so. They change a loss that
  // counts tokens, such as the one that balances experts.
  bool keeps_tail = false;
};

// The rows of files, checked and tokenized once, into the cache. A copy is
// cheap, and any number of threads may read.
class SampleSet {
 public:
  static absl::StatusOr<SampleSet> Open(std::span<const DataFile> files,
                                        const Encoding& encoding, Cut cut,
                                        const Cache& cache = {});

  const Counts& counts() const { return counts_; }
  // These three describe all the samples of the files, even in a slice.
  const ColumnUsage& usage() const;
  uint32_t checksum() const;
  int64_t longest() const;

  // Samples [begin, end), for 0 <= begin <= end <= counts().samples.
  absl::StatusOr<SampleSet> Slice(int64_t begin, int64_t end) const;

  absl::StatusOr<Sample> Read(int64_t index) const;

 private:
  struct Store;

  SampleSet() = default;

  std::shared_ptr<const Store> store_;
  int64_t begin_ = 0;
  Counts counts_;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_SAMPLE_SET_H_
