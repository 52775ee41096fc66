// The directory of a zip archive whose members are stored as they are, so that
// they can be read in place.

#ifndef SHARDWRIGHT_IO_ZIP_H_
#define SHARDWRIGHT_IO_ZIP_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "shardwright/io/input.h"

namespace shardwright::io {

// An archive begins with these bytes, as does each of its members.
inline constexpr std::string_view kZipSignature = "PK\3\4";

// Bytes that lie inside a file.
struct ByteRange {
  int64_t start = 0;
  int64_t size = 0;
};

using ByteRanges = std::map<std::string, ByteRange, std::less<>>;

// Returns the place of each member, by its name. It reads Zip64 too, and
// refuses a member that is compressed or encrypted.
absl::StatusOr<ByteRanges> ListZipMembers(const InputFile& file);

}  // namespace shardwright::io

#endif  // SHARDWRIGHT_IO_ZIP_H_
