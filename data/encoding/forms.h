// Telling what a row holds, and turning that into tokens. docs/data.md has the
// forms.

#ifndef SHARDWRIGHT_DATA_ENCODING_FORMS_H_
#define SHARDWRIGHT_DATA_ENCODING_FORMS_H_

#include "absl/status/statusor.h"
#include "shardwright/data/encoding/columns.h"
#include "shardwright/data/encoding/encoding.h"
#include "shardwright/data/encoding/record.h"
#include "shardwright/data/encoding/usage.h"

namespace shardwright::data {

// Whether the row is read as a preference pair, whole or not.
bool IsPair(const Columns& row, const Encoding& encoding);

// Adds to `usage` how the row was read.
absl::StatusOr<Record> EncodeRow(Columns row, const Encoding& encoding,
                                 ColumnUsage& usage);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_ENCODING_FORMS_H_
