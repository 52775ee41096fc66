// Telling records from prose by the start of a file, whatever its name.

#ifndef SHARDWRIGHT_DATA_FILES_SNIFF_H_
#define SHARDWRIGHT_DATA_FILES_SNIFF_H_

#include <string_view>

namespace shardwright::data {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Whether a file's start opens a JSON object or a list of objects, or its first
// line is a JSON list.
bool LooksLikeJson(std::string_view start);

// Whether a JSON file is laid out otherwise than with one row on each line.
bool LooksLikeJsonDocument(std::string_view start);

// Whether a file's first lines are rows of fields, as in CSV and TSV. The last
// line of `start` may be cut short.
bool LooksLikeTable(std::string_view start);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_SNIFF_H_
