#ifndef SHARDWRIGHT_DATA_SOURCE_H_
#define SHARDWRIGHT_DATA_SOURCE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "absl/status/statusor.h"
#include "shardwright/data/sample_set.h"
#include "shardwright/data/token_stream.h"

namespace shardwright::data {

// The samples of one entry of data.train or data.validation. A copy is cheap,
// and any number of threads may read.
struct Source {
  std::string name;
  std::variant<TokenStream, SampleSet> content;
  // For length T, a stream's sample i has tokens [i*T, i*T + T) as its inputs,
  // and the token after each as its targets. A set's samples are no longer than
  // T.
  int64_t length = 1;
  std::optional<double> weight;

  // One of these two is null.
  const TokenStream* stream() const {
    return std::get_if<TokenStream>(&content);
  }
  const SampleSet* rows() const { return std::get_if<SampleSet>(&content); }

  bool has_pairs() const {
    return rows() != nullptr && rows()->usage().has_pairs;
  }

  // Refuses a stream too short for a sample, and a set with no target.
  absl::Status Check() const;

  // For a stream, Counts::tokens is the length of the whole stream.
  Counts counts() const;
  absl::StatusOr<Sample> Read(int64_t index) const;

  // Returns a few words that differ for other data. It reads only a fixed
  // amount of a stream, so every process can afford it.
  absl::StatusOr<std::string> Fingerprint() const;

  // Returns all but the last `fraction` of a stream's tokens or of a set's
  // samples, and then that part. An error names the config key that is left too
  // little.
  absl::StatusOr<std::pair<Source, Source>> Split(double fraction) const;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_SOURCE_H_
