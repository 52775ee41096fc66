// What a file's name says of its content.

#ifndef SHARDWRIGHT_DATA_FILES_NAMES_H_
#define SHARDWRIGHT_DATA_FILES_NAMES_H_

#include <string>

#include "shardwright/data/files/formats.h"

namespace shardwright::data {

struct FileName {
  explicit FileName(const std::string& path);

  // In lower case, without folders or the suffix of a compression.
  std::string plain;
  Compression compression = Compression::kNone;
  // A name cannot tell JSON from JSONL, and gives kJsonLines for both.
  Container container = Container::kNone;
};

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_FILES_NAMES_H_
