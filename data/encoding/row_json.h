// Parsing the JSON of one row, as Python writes it.

#ifndef SHARDWRIGHT_DATA_ENCODING_ROW_JSON_H_
#define SHARDWRIGHT_DATA_ENCODING_ROW_JSON_H_

#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"

namespace shardwright::data {

// Templates print tools with their keys in the file's order.
using RowJson = nlohmann::ordered_json;

inline constexpr int kMaxRowDepth = 256;

struct ParsedRow {
  RowJson object;
  // Python writes what JSON does not allow: NaN, Infinity, huge numbers and
  // half of a surrogate pair. Such a column has a wrong value in `object`, and
  // what it held is described here, to be refused only if the column is read.
  std::map<std::string, std::string_view> flaws;
};

// Refuses anything but an object, and a key that it has twice.
absl::StatusOr<ParsedRow> ParseRow(std::string_view text);

// Parses the JSON that a string holds. The value is discarded if it holds none.
RowJson ParseCell(std::string_view text);

// Formats `value` for a message, as one short line.
std::string ShowValue(const RowJson& value);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_ENCODING_ROW_JSON_H_
