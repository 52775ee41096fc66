#include "shardwright/data/files/rows.h"

#include "absl/strings/str_cat.h"
#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/data/files/columnar_rows.h"
#include "shardwright/data/files/csv_rows.h"
#include "shardwright/data/files/json_rows.h"
#include "shardwright/data/files/limits.h"

namespace shardwright::data {

absl::Status ForEachRow(const DataFile& data, const RowVisitor& visit) {
  switch (data.container) {
    case Container::kJsonLines:
      return ForEachJsonLine(data, visit);
    case Container::kJson:
      return ForEachJsonValue(data, visit);
    case Container::kCsv:
    case Container::kTsv:
      return ForEachCsvRow(data, visit);
    case Container::kParquet:
    case Container::kArrow:
      return ForEachColumnarRow(data, visit);
    case Container::kNone:
      break;
  }
  return Internal(data.file.path(), ": has no rows");
}

std::string NameRow(const DataFile& data, int64_t number) {
  return absl::StrCat(data.file.path(),
                      data.container == Container::kJsonLines ? ":" : ": row ",
                      number);
}

bool HasOnlyStrings(const DataFile& data) {
  return data.container == Container::kCsv || data.container == Container::kTsv;
}

absl::Status RowTooLong(const DataFile& data, int64_t number) {
  return Invalid(NameRow(data, number), ": the ",
                 data.container == Container::kJsonLines ? "line" : "row",
                 " is longer than ", FormatBytes(kMaxRowBytes),
                 ", which is the limit");
}

}  // namespace shardwright::data
