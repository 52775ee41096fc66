#ifndef SHARDWRIGHT_DATA_FILES_COLUMNAR_ROWS_H_
#define SHARDWRIGHT_DATA_FILES_COLUMNAR_ROWS_H_

#include "absl/status/status.h"
#include "shardwright/data/files/formats.h"
#include "shardwright/data/files/rows.h"

namespace shardwright::data {

// ForEachRow, for Parquet and Arrow.
absl::Status ForEachColumnarRow(const DataFile& data, const RowVisitor& visit);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_COLUMNAR_ROWS_H_
