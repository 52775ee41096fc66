#ifndef SHARDWRIGHT_DATA_FILES_CSV_ROWS_H_
#define SHARDWRIGHT_DATA_FILES_CSV_ROWS_H_

#include "absl/status/status.h"
#include "shardwright/data/files/formats.h"
#include "shardwright/data/files/rows.h"

namespace shardwright::data {

// ForEachRow, for CSV and TSV. Arrow splits rows into cells. This finds the
// dialect and the header, as docs/files.md describes.
absl::Status ForEachCsvRow(const DataFile& data, const RowVisitor& visit);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_CSV_ROWS_H_
