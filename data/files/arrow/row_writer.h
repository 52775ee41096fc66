#ifndef SHARDWRIGHT_DATA_FILES_ARROW_ROW_WRITER_H_
#define SHARDWRIGHT_DATA_FILES_ARROW_ROW_WRITER_H_

#include <cstdint>
#include <string>

#include "arrow/type_fwd.h"

namespace shardwright::data {

// Makes `json` the text of one of `rows`, which must have been validated.
// Returns false once that is longer than kMaxRowBytes. docs/files.md says what
// each type becomes.
bool WriteRow(const arrow::StructArray& rows, int64_t index, std::string& json);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_ARROW_ROW_WRITER_H_
