// Rows with a `chosen` and a `rejected` answer. docs/preferences.md has the
// forms.

#ifndef SHARDWRIGHT_DATA_ENCODING_PAIRS_H_
#define SHARDWRIGHT_DATA_ENCODING_PAIRS_H_

#include "absl/status/statusor.h"
#include "shardwright/data/encoding/columns.h"
#include "shardwright/data/encoding/encoding.h"
#include "shardwright/data/encoding/record.h"
#include "shardwright/data/encoding/usage.h"

namespace shardwright::data {

// Splits and tokenizes a pair as TRL's DPOTrainer does, and adds to `usage` how
// it was read. A row that lacks a side is refused.
absl::StatusOr<Record> EncodePair(Columns& row, const Encoding& encoding,
                                  ColumnUsage& usage);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_ENCODING_PAIRS_H_
