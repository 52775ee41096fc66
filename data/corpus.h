// The files that a config's `data` section names, grouped into sources.

#ifndef SHARDWRIGHT_DATA_CORPUS_H_
#define SHARDWRIGHT_DATA_CORPUS_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/data/cache/cache.h"
#include "shardwright/data/files/formats.h"
#include "shardwright/data/sample_set.h"

namespace shardwright::data {

// A config's `data` section. Each entry is a file, a folder or a glob.
struct DataOptions {
  std::vector<std::string> train;
  std::vector<std::string> validation;
  // The fraction that is held out from the end of each source, in place of
  // validation files.
  std::optional<double> validation_fraction;
  Cut cut = {.length = 256};
  // If this is larger than the sequence length, that length may grow this far
  // to keep rows whole.
  int64_t max_length = 0;
  // The run's own outputs, which no glob matches.
  std::vector<std::filesystem::path> outputs;
  // One for each entry of `train`, or none.
  std::vector<double> weights;
  Cache cache;
  // One for each entry of `train`, or none. One that is not empty takes the
  // place of Encoding::columns.
  std::vector<ColumnNames> columns;
};

// Files that are read as one: all of rows, or all of a stream.
struct FileGroup {
  // An entry of the config that has some of the files.
  struct Entry {
    std::string pattern;
    std::string
        name;        // The pattern, without the folder that all entries share.
    size_t end = 0;  // Its files end at this index.
  };

  std::vector<DataFile> files;
  std::vector<Entry> entries;
  std::optional<double> weight;
  ColumnNames columns;

  // Returns `shared` with this group's names of columns.
  Encoding EncodingFrom(Encoding shared) const {
    if (!columns.empty()) shared.columns = columns;
    return shared;
  }

  bool has_rows() const { return files.front().format == Format::kRows; }
};

struct Corpus {
  std::vector<FileGroup> train;
  std::vector<FileGroup> validation;
  // The validation files that a glob of the training data matches. Training
  // leaves them out.
  std::vector<std::string> held_out;
  // The validation files that the training data names outright. Training uses
  // them too.
  std::vector<std::string> shared;
};

// Each entry is a group, but neighbours with no weight are joined if both are
// streams, or before version 3 if both have rows. An error begins with
// "data.train" or "data.validation". `options.train` may be empty.
absl::StatusOr<Corpus> FindCorpus(const DataOptions& options, Version version);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_CORPUS_H_
