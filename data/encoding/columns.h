#ifndef SHARDWRIGHT_DATA_ENCODING_COLUMNS_H_
#define SHARDWRIGHT_DATA_ENCODING_COLUMNS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/data/encoding/encoding.h"
#include "shardwright/data/encoding/row_json.h"
#include "shardwright/data/encoding/usage.h"

namespace shardwright::data {

// Refuses a name in data.columns that is none of ours.
absl::Status CheckColumnNames(const ColumnNames& names);

// The columns of one row, under our names. It keeps track of which were read.
class Columns {
 public:
  // In CSV every cell is a string. `has_only_strings` says so, and then a cell
  // is given the type that its column should have.
  static absl::StatusOr<Columns> Parse(std::string_view json,
                                       const Encoding& encoding,
                                       bool has_only_strings);

  // These two give null for a column that the row lacks. Only Read counts as a
  // use, and its caller may move the value.
  const RowJson& operator[](std::string_view name) const;
  RowJson& Read(std::string_view name);
  // A column that is absent gives "".
  absl::StatusOr<std::string_view> ReadText(std::string_view name);

  // Whether data.columns gave this column its name.
  bool IsRenamed(std::string_view name) const;
  bool HasRenamed() const;

  // Returns the files' names of the columns, for a message.
  std::string ListNames() const;
  // Refuses a column that was read, and whose value JSON could not hold.
  absl::Status CheckFlaws() const;
  void AddUsage(ColumnUsage& usage) const;

 private:
  struct Column {
    std::string ours;
    std::string theirs;
    RowJson value;
    std::string_view flaw;
    bool has_value = false;
    bool is_renamed = false;
    bool is_read = false;
  };

  // Returns an index into `columns_`, or their number.
  size_t Find(std::string_view name) const;

  std::vector<Column> columns_;
  RowJson absent_;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_ENCODING_COLUMNS_H_
