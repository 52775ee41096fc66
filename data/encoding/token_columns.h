// The columns that change the loss or the attention in transformers and TRL.
// Each is honoured or refused.

#ifndef SHARDWRIGHT_DATA_ENCODING_TOKEN_COLUMNS_H_
#define SHARDWRIGHT_DATA_ENCODING_TOKEN_COLUMNS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/data/encoding/columns.h"
#include "shardwright/data/encoding/record.h"
#include "shardwright/data/files/formats.h"

namespace shardwright::data {

std::vector<std::string> TokenColumnNames();

// Applies the labels, masks and boundaries of a row that has input_ids.
absl::StatusOr<Record> ReadTokenColumns(Columns& row, int64_t vocab_size,
                                        Version version);

// Refuses a row that is for another objective or another kind of model, or
// that has a column of tokens beside text.
absl::Status RefuseUnreadColumns(const Columns& row);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_ENCODING_TOKEN_COLUMNS_H_
