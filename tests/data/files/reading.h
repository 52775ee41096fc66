#ifndef SHARDWRIGHT_TESTS_DATA_FILES_READING_H_
#define SHARDWRIGHT_TESTS_DATA_FILES_READING_H_

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/data/files/formats.h"
#include "shardwright/data/files/rows.h"
#include "shardwright/tests/io/testing.h"

namespace shardwright::data {

using Strings = std::vector<std::string>;

// The text of every row that `pattern` gives, after its number if `numbered`.
inline absl::StatusOr<Strings> ReadRows(const std::string& pattern,
                                        bool numbered = false) {
  SW_ASSIGN_OR_RETURN(const auto files, FindFiles(Strings{pattern}));
  Strings rows;
  for (const DataFile& data : files) {
    if (data.format != Format::kRows) return Invalid(pattern, ": has no rows");
    SW_RETURN_IF_ERROR(ForEachRow(data, [&](const Row& row) {
      rows.push_back(numbered ? absl::StrCat(row.number, " ", row.json)
                              : std::string(row.json));
      return absl::OkStatus();
    }));
  }
  return rows;
}

inline Strings NumberedRows(std::string_view name, std::string_view content) {
  const testing::Scratch dir;
  return testing::Must(ReadRows(dir.Write(name, content), /*numbered=*/true));
}

inline void CheckFileRefused(std::string_view name, std::string_view content,
                             std::initializer_list<std::string_view> parts) {
  const testing::Scratch dir;
  testing::CheckRefused(ReadRows(dir.Write(name, content)).status(), parts);
}

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_TESTS_DATA_FILES_READING_H_
