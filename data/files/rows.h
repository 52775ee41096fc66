// The rows of a file, in one form whatever its container.

#ifndef SHARDWRIGHT_DATA_FILES_ROWS_H_
#define SHARDWRIGHT_DATA_FILES_ROWS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "shardwright/data/files/formats.h"

namespace shardwright::data {

struct Row {
  // The JSON text of an object, with its members in the file's order. It is not
  // checked, so that callers can parse rows on other threads: it may be other
  // JSON, no JSON, or no UTF-8. It lives until the visitor returns.
  std::string_view json;
  int64_t number = 0;    // For NameRow.
  int64_t consumed = 0;  // Bytes of the file, for progress.
};

using RowVisitor = std::function<absl::Status(const Row&)>;

// Calls `visit` with each row that is not blank, in order and in bounded
// memory. An error of `visit` is returned unchanged.
absl::Status ForEachRow(const DataFile& data, const RowVisitor& visit);

// "a.jsonl:12" or "a.parquet: row 12". Rows count from 1, and those of CSV as a
// spreadsheet counts them, with the header and the empty ones.
std::string NameRow(const DataFile& data, int64_t number);

// Whether every value is a string, as in CSV, whatever it spells.
bool HasOnlyStrings(const DataFile& data);

// The error for a row that is longer than kMaxRowBytes.
absl::Status RowTooLong(const DataFile& data, int64_t number);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_ROWS_H_
