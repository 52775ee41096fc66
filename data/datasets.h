// Opening the training and validation data.

#ifndef SHARDWRIGHT_DATA_DATASETS_H_
#define SHARDWRIGHT_DATA_DATASETS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/data/corpus.h"
#include "shardwright/data/dataset.h"
#include "shardwright/data/encoding/encoding.h"

namespace shardwright::data {

struct NamedDataset {
  std::string name;
  Dataset data;
};

// Either both data sets pack or neither does, as one model reads them.
struct Datasets {
  Dataset train;
  std::optional<Dataset> validation;
  // The parts of `validation`, if it has several sources.
  std::vector<NamedDataset> validation_sources;
  // See Corpus.
  std::vector<std::string> held_out;
  std::vector<std::string> shared;
  // For each source that is too small to hold out a fraction of, the reason.
  std::vector<std::string> unsplit;

  // These describe both data sets.
  bool has_rows = false;
  ColumnUsage usage;
  bool has_text = false;  // Some tokens came from the tokenizer.
  // The data has a place for the end token: after a row of plain text, or
  // between a text file and the next.
  bool ends_texts = false;
};

// Checks every file, but not each token of a token file. An error begins with
// "data.train" or "data.validation".
absl::StatusOr<Datasets> OpenDatasets(const DataOptions& options,
                                      const Encoding& encoding);

// Returns as `train` the validation data, or the training data if there is
// none. `validation_sources` are its parts.
absl::StatusOr<Datasets> OpenForEvaluation(const DataOptions& options,
                                           const Encoding& encoding);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_DATASETS_H_
