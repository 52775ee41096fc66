// Finding a corpus's files, and telling what each holds.

#ifndef SHARDWRIGHT_TRAIN_DATA_FORMATS_H_
#define SHARDWRIGHT_TRAIN_DATA_FORMATS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/train/files/input.h"

namespace shardwright::data {

enum class Format : uint8_t { kText, kTokens, kJsonLines };

struct DataFile {
  files::InputFile file;
  Format format = Format::kText;
};

// By the name alone, which may be a glob.
bool NamesJsonLines(const std::string& path);

// Each of `patterns` is a file or a glob. Archives, Parquet and the like are
// refused by name.
absl::StatusOr<std::vector<DataFile>> FindFiles(
    std::span<const std::string> patterns);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_TRAIN_DATA_FORMATS_H_
