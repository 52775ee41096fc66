#ifndef SHARDWRIGHT_DATA_ENCODING_ROW_FILE_H_
#define SHARDWRIGHT_DATA_ENCODING_ROW_FILE_H_

#include <functional>
#include <optional>

#include "absl/status/status.h"
#include "shardwright/data/encoding/encoding.h"
#include "shardwright/data/encoding/pipeline.h"
#include "shardwright/data/encoding/record.h"
#include "shardwright/data/encoding/usage.h"
#include "shardwright/data/files/formats.h"

namespace shardwright::data {

// Where the rows of files go.
struct RecordSink {
  std::function<absl::Status(const Record&)> add;
  ColumnUsage usage;
  // Whether the rows so far were preference pairs. All must be alike.
  std::optional<bool> takes_pairs;
};

// Reads a file's rows, and has `pipeline` deliver their tokens to `sink` in
// order. A bad row, or one that the sink finds invalid, is named by its file
// and number. `data`, `encoding` and `sink` must outlive the pipeline.
absl::Status EncodeRows(const DataFile& data, const Encoding& encoding,
                        RecordSink& sink, Pipeline& pipeline);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_ENCODING_ROW_FILE_H_
