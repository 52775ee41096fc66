#ifndef SHARDWRIGHT_DATA_DATASET_H_
#define SHARDWRIGHT_DATA_DATASET_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/data/sample_set.h"
#include "shardwright/data/sampler.h"
#include "shardwright/data/token_stream.h"
#include "shardwright/nn/batch.h"

namespace shardwright::data {

// Samples for a language model. A copy is cheap, and any number of threads may
// read.
class Dataset {
 public:
  // For sequence length T, sample i has tokens [i*T, i*T + T) as its inputs,
  // and the token after each as its targets. Refuses a stream too short for
  // one.
  static absl::StatusOr<Dataset> Create(TokenStream stream,
                                        int64_t sequence_length);
  // Refuses a set with no target.
  static absl::StatusOr<Dataset> Create(SampleSet set, int64_t sequence_length);

  // For a stream, Counts::tokens is the length of the whole stream.
  Counts counts() const;
  int64_t samples() const { return counts().samples; }
  int64_t sequence_length() const { return sequence_length_; }
  // Returns the same tokens or samples in rows of `length`, which must be no
  // shorter than the present rows.
  absl::StatusOr<Dataset> WithLength(int64_t length) const;
  bool has_text() const;
  // Whether the data has a place for the end token: after a text in JSONL, or
  // between a text file and the next.
  bool ends_texts() const;
  // Null for JSONL.
  const TokenStream* stream() const {
    return std::get_if<TokenStream>(&source_);
  }

  // Whether batches are for nn::Row::kPacked, and not for kSequence. The
  // batches of a SampleSet are always packed.
  bool packs() const { return packs_; }
  void set_packs() { packs_ = true; }
  // Returns how many rows each of some steps takes, sampled across an epoch.
  // Empty if packing shortens none of them.
  absl::StatusOr<std::vector<int64_t>> TypicalRows(
      const Sampler& sampler) const;

  // Reads the samples `indices` into a batch of at most as many rows.
  absl::StatusOr<Batch> Read(std::span<const int64_t> indices) const;

  // Returns a few words that differ for other data. It reads only a fixed
  // amount of a stream, so every process can afford it.
  absl::StatusOr<std::string> Fingerprint() const;

  // All but the last `fraction` of a stream's tokens or of a set's samples, and
  // then that part. An error names the config key that is left too little.
  absl::StatusOr<std::pair<Dataset, Dataset>> Split(double fraction) const;

 private:
  using Source = std::variant<TokenStream, SampleSet>;

  Dataset(Source source, int64_t sequence_length)
      : source_(std::move(source)),
        sequence_length_(sequence_length),
        packs_(std::holds_alternative<SampleSet>(source_)) {}

  absl::StatusOr<Sample> ReadSample(int64_t index) const;
  absl::StatusOr<Dataset> Slice(int64_t begin, int64_t end) const;

  Source source_;
  int64_t sequence_length_;
  bool packs_;
};

// A config's `data` section. Each file is a path or a glob.
struct DataOptions {
  std::vector<std::string> train;
  std::vector<std::string> validation;
  // The fraction of `train` that is held out from its end, in place of
  // validation files.
  std::optional<double> validation_fraction;
  Cut cut = {.length = 256};
  // If this is larger than the sequence length, that length may grow this far
  // to keep JSONL samples whole.
  int64_t max_length = 0;
  // The run's own outputs, which no glob matches.
  std::vector<std::filesystem::path> outputs;
};

struct NamedDataset {
  std::string name;
  Dataset data;
};

// The training and validation data. Either both pack or neither does, as one
// model reads them.
struct Datasets {
  Dataset train;
  std::optional<Dataset> validation;
  // The validation files that a glob of the training data matches. Training
  // leaves them out.
  std::vector<std::string> held_out;
  // The validation files that the training data names outright. Training uses
  // them too.
  std::vector<std::string> shared;
  // The parts of `validation`, if it has several sources.
  std::vector<NamedDataset> validation_sources;

  bool has_text() const;
  bool ends_texts() const;
};

// Checks every file, but not each token of a token file. An error begins with
// "data.train" or "data.validation".
absl::StatusOr<Datasets> OpenDatasets(const DataOptions& options,
                                      const Encoding& encoding);

// Opens the validation data alone, or the training data if there is none.
absl::StatusOr<Dataset> OpenForEvaluation(const DataOptions& options,
                                          const Encoding& encoding);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_DATASET_H_
