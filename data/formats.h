// Finding a corpus's files, and telling what each holds.

#ifndef SHARDWRIGHT_DATA_FORMATS_H_
#define SHARDWRIGHT_DATA_FORMATS_H_

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/io/input.h"

namespace shardwright::data {

enum class Format : uint8_t { kText, kTokens, kJsonLines };

// How files become tokens. A run keeps to the version that it began with, so
// that it resumes on the same tokens. Version 1 joins text files with nothing
// between them, takes any of them as prose, reads only tokenizer.json, and
// knows fewer of a line's fields.
enum class Version : uint8_t { k1 = 1, k2 = 2, kLatest = k2 };

struct DataFile {
  io::InputFile file;
  Format format = Format::kText;
  bool is_named = true;  // False if a glob matched it.
};

// Whether a path or a glob names JSONL, judging by the name alone.
bool NamesJsonLines(const std::string& path);

// Each of `patterns` is a file or a glob, which passes over empty files and all
// that is in `outputs`. Archives, tables and the like are refused by name.
absl::StatusOr<std::vector<DataFile>> FindFiles(
    std::span<const std::string> patterns, Version version = Version::kLatest,
    std::span<const std::filesystem::path> outputs = {});

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FORMATS_H_
