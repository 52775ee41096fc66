// The fields of a JSONL line that change the loss or the attention in
// transformers and TRL. Each is honoured or refused.

#ifndef SHARDWRIGHT_DATA_COLUMNS_H_
#define SHARDWRIGHT_DATA_COLUMNS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/data/files/formats.h"
#include "shardwright/data/record.h"
#include "shardwright/io/json.h"

namespace shardwright::data {

// Applies the labels, masks and boundaries of a line that has input_ids.
absl::StatusOr<Record> ReadTokenColumns(const io::Json& line,
                                        int64_t vocab_size, Version version);

// Refuses a line that is for another objective or another kind of model, or
// that has a column of tokens beside text.
absl::Status RefuseUnreadColumns(const io::Json& line);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_COLUMNS_H_
