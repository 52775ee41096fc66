// Finding a corpus's files, and telling what each holds. See docs/files.md.

#ifndef SHARDWRIGHT_DATA_FILES_FORMATS_H_
#define SHARDWRIGHT_DATA_FILES_FORMATS_H_

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/io/input.h"

namespace shardwright::data {

enum class Format : uint8_t { kText, kTokens, kRows };

// How a file stores its rows.
enum class Container : uint8_t {
  kNone,  // Text or tokens.
  kJsonLines,
  kJson,  // Arrays of objects, or objects that span lines.
  kCsv,
  kTsv,
  kParquet,
  kArrow,
};

// Compression of the whole file. Tokens, Parquet and Arrow never have any.
enum class Compression : uint8_t { kNone, kGzip, kZstd };

// How files become tokens. A run keeps to the version that it began with, so
// that it resumes on the same tokens. docs/data.md has the differences.
enum class Version : uint8_t { k1 = 1, k2 = 2, k3 = 3, kLatest = k3 };

struct DataFile {
  io::InputFile file;
  Format format = Format::kText;
  Container container = Container::kNone;
  Compression compression = Compression::kNone;
  bool is_named = true;  // False if a glob or a folder gave it.
};

// Whether a path or a glob names rows, judging by the name alone, or a folder
// by the names in it.
bool NamesRows(const std::string& path);

// Each of `patterns` is a file, a glob or a folder. The last two pass over
// empty files and all that is in `outputs`. Archives and the like are refused
// by name, and so is a folder that holds several splits.
absl::StatusOr<std::vector<DataFile>> FindFiles(
    std::span<const std::string> patterns, Version version = Version::kLatest,
    std::span<const std::filesystem::path> outputs = {});

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_FORMATS_H_
