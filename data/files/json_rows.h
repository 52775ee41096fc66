// Finding where the rows of JSON text begin and end, without parsing them.

#ifndef SHARDWRIGHT_DATA_FILES_JSON_ROWS_H_
#define SHARDWRIGHT_DATA_FILES_JSON_ROWS_H_

#include "absl/status/status.h"
#include "shardwright/data/files/formats.h"
#include "shardwright/data/files/rows.h"

namespace shardwright::data {

// A row is a line, which ends with LF, CRLF, CR or the file. It loses its
// byte-order mark, which joined files have in the middle too.
absl::Status ForEachJsonLine(const DataFile& data, const RowVisitor& visit);

// The file is any number of arrays and objects, laid out in any way. A row is
// an element of such an array, or such an object.
absl::Status ForEachJsonValue(const DataFile& data, const RowVisitor& visit);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_JSON_ROWS_H_
