#include "shardwright/io/zip.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "shardwright/base/status.h"
#include "shardwright/io/byte_reader.h"
#include "shardwright/io/json.h"

namespace shardwright::io {
namespace {

// This is enough for the entries of 200,000 members.
constexpr int64_t kMaxDirectoryBytes = int64_t{16} << 20;

absl::Status DamagedArchive(std::string_view part) {
  return Invalid("the zip archive is truncated or damaged in its ", part,
                 "; download it again");
}

bool LiesInside(const InputFile& file, uint64_t start, uint64_t size) {
  const auto end = static_cast<uint64_t>(file.size());
  return start <= end && size <= end - start;
}

// Fewer bytes come, or none, where the file ends before them.
absl::StatusOr<std::string> ReadRecord(const InputFile& file, uint64_t start,
                                       int64_t size) {
  if (!LiesInside(file, start, 0)) return "";
  return file.ReadUpTo(static_cast<int64_t>(start), size);
}

// The archive ends with a record that says where its directory is, and then a
// comment. In Zip64, the place of a wider record comes just before that one.
absl::StatusOr<std::string> ReadDirectory(const InputFile& file) {
  constexpr int64_t kLocatorBytes = 20;
  constexpr int64_t kTailBytes = kLocatorBytes + 22 + 0xFFFF;
  constexpr int64_t kWideRecordBytes = 56;
  SW_ASSIGN_OR_RETURN(
      const std::string tail,
      file.ReadUpTo(std::max<int64_t>(file.size() - kTailBytes, 0),
                    kTailBytes));
  const size_t end = tail.rfind("PK\5\6");
  if (end == std::string::npos || end < kLocatorBytes)
    return DamagedArchive("end");
  ByteReader record(std::string_view(tail).substr(end - kLocatorBytes));
  const bool is_wide = record.Take(8).starts_with("PK\6\7");
  const uint64_t wide_start = record.Unsigned(8);
  record.Take(4 + 12);
  uint64_t size = record.Unsigned(4);
  uint64_t start = record.Unsigned(4);
  if (record.overran()) return DamagedArchive("end");
  if (is_wide) {
    SW_ASSIGN_OR_RETURN(const std::string bytes,
                        ReadRecord(file, wide_start, kWideRecordBytes));
    ByteReader wide(bytes);
    const bool is_record = wide.Take(40).starts_with("PK\6\6");
    size = wide.Unsigned(8);
    start = wide.Unsigned(8);
    if (!is_record || wide.overran()) return DamagedArchive("end");
  }
  if (size > kMaxDirectoryBytes || !LiesInside(file, start, size))
    return DamagedArchive("end");
  return ReadRecord(file, start, static_cast<int64_t>(size));
}

// A field with all its 32 bits set has its value among the `extra` fields.
void ReadWideFields(ByteReader extra, std::initializer_list<uint64_t*> fields) {
  constexpr uint64_t kZip64Tag = 1;
  while (!extra.rest().empty()) {
    const uint64_t tag = extra.Unsigned(2);
    ByteReader values(extra.Take(extra.Unsigned(2)));
    for (uint64_t* field : fields) {
      if (tag == kZip64Tag && *field == 0xFFFFFFFF) *field = values.Unsigned(8);
    }
  }
}

// A member's bytes follow a header of its own, whose length only that gives.
absl::StatusOr<ByteRange> FindContent(const InputFile& file, uint64_t header,
                                      uint64_t size) {
  constexpr int64_t kFixedBytes = 30;
  SW_ASSIGN_OR_RETURN(const std::string bytes,
                      ReadRecord(file, header, kFixedBytes));
  ByteReader fields(bytes);
  const bool is_header = fields.Take(26).starts_with(kZipSignature);
  const uint64_t name = fields.Unsigned(2);
  const uint64_t start = header + kFixedBytes + name + fields.Unsigned(2);
  if (!is_header || fields.overran() || !LiesInside(file, start, size))
    return DamagedArchive("members");
  return ByteRange{static_cast<int64_t>(start), static_cast<int64_t>(size)};
}

absl::Status ReadEntry(const InputFile& file, ByteReader& directory,
                       ByteRanges& members) {
  const bool is_entry = directory.Take(8).starts_with("PK\1\2");
  const bool is_encrypted = (directory.Unsigned(2) & 1) != 0;
  const bool is_compressed = directory.Unsigned(2) != 0;
  directory.Take(8);
  uint64_t stored_size = directory.Unsigned(4);
  uint64_t size = directory.Unsigned(4);
  const uint64_t name_size = directory.Unsigned(2);
  const uint64_t extra_size = directory.Unsigned(2);
  const uint64_t comment_size = directory.Unsigned(2);
  directory.Take(8);
  uint64_t header = directory.Unsigned(4);
  const std::string name(directory.Take(name_size));
  ReadWideFields(ByteReader(directory.Take(extra_size)),
                 {&size, &stored_size, &header});
  directory.Take(comment_size);
  if (!is_entry || directory.overran()) return DamagedArchive("directory");
  if (is_encrypted || is_compressed) {
    return Invalid("the zip archive has ", Show(name),
                   is_encrypted ? " encrypted" : " compressed",
                   ", so it cannot be read in place; if the archive holds a "
                   "model's files, unzip it");
  }
  SW_ASSIGN_OR_RETURN(const ByteRange content, FindContent(file, header, size));
  if (size != stored_size || !members.emplace(name, content).second)
    return DamagedArchive("directory");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ByteRanges> ListZipMembers(const InputFile& file) {
  SW_ASSIGN_OR_RETURN(const std::string bytes, ReadDirectory(file));
  ByteRanges members;
  for (ByteReader directory(bytes); !directory.rest().empty();)
    SW_RETURN_IF_ERROR(ReadEntry(file, directory, members));
  return members;
}

}  // namespace shardwright::io
