#ifndef SHARDWRIGHT_TRAIN_DATA_DATASET_H_
#define SHARDWRIGHT_TRAIN_DATA_DATASET_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/train/data/token_stream.h"
#include "shardwright/train/engine/batch.h"

namespace shardwright::data {

// A token stream cut into samples. For sequence length T, sample i has tokens
// [i*T, i*T + T) as its inputs, and the token after each as its targets.
class Dataset {
 public:
  // Refuses a stream too short for one sample.
  static absl::StatusOr<Dataset> Create(TokenStream stream,
                                        int64_t sequence_length);

  const TokenStream& stream() const { return stream_; }
  int64_t samples() const { return (stream_.size() - 1) / sequence_length_; }

  // The samples `indices`, as a batch for nn::Llama.
  absl::StatusOr<Batch> Read(std::span<const int64_t> indices) const;

 private:
  Dataset(TokenStream stream, int64_t sequence_length)
      : stream_(std::move(stream)), sequence_length_(sequence_length) {}

  TokenStream stream_;
  int64_t sequence_length_;
};

// The files of a config's `data` section. Each is a path or a glob.
struct DataOptions {
  std::vector<std::string> train;
  std::vector<std::string> validation;
  // In place of validation files: the part of `train` held out from its end.
  std::optional<double> validation_fraction;
  int64_t sequence_length = 256;
};

struct Datasets {
  Dataset train;
  std::optional<Dataset> validation;

  // Whether any file is text, whose tokens are its bytes.
  bool has_text() const;
};

// Checks every file. An error begins with "data.train" or "data.validation".
absl::StatusOr<Datasets> OpenDatasets(const DataOptions& options,
                                      int64_t vocab_size);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_TRAIN_DATA_DATASET_H_
