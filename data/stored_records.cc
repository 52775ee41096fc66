#include "shardwright/data/stored_records.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "absl/crc/crc32c.h"
#include "shardwright/base/status.h"
#include "shardwright/data/encoding/row_file.h"
#include "shardwright/io/json.h"

namespace shardwright::data {
namespace {

// A record is this header, its ids, a byte of flags for each id, and its labels
// if any is neither its id nor masked.
struct RecordHeader {
  uint32_t crc32c = 0;  // Of all that follows this member.
  uint32_t ids = 0;
  uint32_t labels = 0;

  int64_t RecordBytes() const {
    return int64_t{sizeof(RecordHeader)} + (int64_t{5} * ids) +
           (int64_t{4} * labels);
  }
};

constexpr char kMaskedFlag = 1;
constexpr char kBreakFlag = 2;
constexpr char kRejectedFlag = 4;

template <typename T>
std::string_view CharsOf(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

uint32_t RecordCrc(std::string_view bytes) {
  return static_cast<uint32_t>(
      absl::ComputeCrc32c(bytes.substr(sizeof(uint32_t))));
}

std::string Serialize(const Record& record) {
  std::string flags(record.ids.size(), 0);
  bool has_labels = false;
  for (size_t i = 0; i < flags.size(); ++i) {
    flags[i] = record.labels[i] == kMasked ? kMaskedFlag : 0;
    has_labels |= flags[i] == 0 && record.labels[i] != record.ids[i];
  }
  for (const int64_t place : record.breaks) flags[place] |= kBreakFlag;
  if (record.is_pair()) flags[record.rejected] |= kRejectedFlag;
  const auto size = static_cast<uint32_t>(record.ids.size());
  const RecordHeader header{.ids = size, .labels = has_labels ? size : 0};
  std::string bytes = absl::StrCat(
      CharsOf(std::span(&header, 1)), CharsOf(std::span(record.ids)), flags,
      CharsOf(std::span(record.labels).first(header.labels)));
  const uint32_t crc = RecordCrc(bytes);
  std::memcpy(bytes.data(), &crc, sizeof crc);
  return bytes;
}

// Returns zeros if `bytes` are too few.
RecordHeader HeaderOf(std::string_view bytes) {
  RecordHeader header;
  if (bytes.size() >= sizeof header)
    bytes.copy(reinterpret_cast<char*>(&header), sizeof header);
  return header;
}

// Returns nothing for damaged bytes.
std::optional<Record> Deserialize(std::string_view bytes) {
  const RecordHeader header = HeaderOf(bytes);
  if (header.RecordBytes() != std::ssize(bytes) ||
      RecordCrc(bytes) != header.crc32c)
    return std::nullopt;
  bytes.remove_prefix(sizeof header);
  const auto take = [&](std::vector<int32_t>& values) {
    bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(values.data()),
                                   values.size() * sizeof(int32_t)));
  };
  Record record;
  record.ids.resize(header.ids);
  take(record.ids);
  record.labels = record.ids;
  for (size_t i = 0; i < header.ids; ++i) {
    if ((bytes[i] & kMaskedFlag) != 0) record.labels[i] = kMasked;
    if ((bytes[i] & kBreakFlag) != 0)
      record.breaks.push_back(static_cast<int64_t>(i));
    if ((bytes[i] & kRejectedFlag) != 0)
      record.rejected = static_cast<int64_t>(i);
  }
  bytes.remove_prefix(header.ids);
  take(record.labels);
  return record;
}

absl::StatusOr<std::string> StoreRows(std::span<const DataFile> files,
                                      const Encoding& encoding, Entry& entry) {
  int64_t longest = 0;
  RecordSink sink{[&](const Record& record) {
    longest = std::max(longest, std::ssize(record.ids));
    const std::string bytes = Serialize(record);
    return entry.Append(std::as_bytes(std::span(bytes)));
  }};
  Pipeline pipeline(encoding.threads);
  absl::Status reading;
  for (const DataFile& data : files) {
    if (reading.ok()) reading = EncodeRows(data, encoding, sink, pipeline);
  }
  SW_RETURN_IF_ERROR(pipeline.Finish(reading));
  const ColumnUsage& usage = sink.usage;
  return io::Json{{"longest", longest},
                  {"read", usage.read},
                  {"unread", usage.unread},
                  {"has_text", usage.has_text},
                  {"has_chats", usage.has_chats},
                  {"skips_chats", usage.skips_chats},
                  {"has_pairs", usage.has_pairs},
                  {"blank_answers", usage.blank_answers},
                  {"other_roles", usage.other_roles}}
      .dump();
}

}  // namespace

absl::StatusOr<StoredRecords> StoredRecords::Open(
    std::span<const DataFile> files, const Encoding& encoding,
    const CacheKey& key) {
  StoredRecords records;
  SW_ASSIGN_OR_RETURN(records.entry_,
                      key.cache.Get(key.name, [&](Entry& entry) {
                        return StoreRows(files, encoding, entry);
                      }));
  SW_ASSIGN_OR_RETURN(const io::Json summary,
                      io::ParseJson(records.entry_->summary()));
  records.longest_ = summary["longest"];
  records.usage_ = {summary["read"],          summary["unread"],
                    summary["has_text"],      summary["has_chats"],
                    summary["skips_chats"],   summary["has_pairs"],
                    summary["blank_answers"], summary["other_roles"]};
  return records;
}

absl::Status StoredRecords::ForEach(
    const std::function<absl::Status(const Record&, int64_t end)>& visit)
    const {
  constexpr int64_t kWindowBytes = int64_t{1} << 20;
  std::string window;
  std::string_view left;  // The part of the window from `offset` on.
  for (int64_t offset = 0; offset < entry_->size();) {
    const int64_t bytes = HeaderOf(left).RecordBytes();
    if (bytes > entry_->size() - offset) return entry_->Damaged();
    if (bytes > std::ssize(left)) {
      window.resize(
          std::min(std::max(bytes, kWindowBytes), entry_->size() - offset));
      SW_RETURN_IF_ERROR(
          entry_->Read(offset, std::as_writable_bytes(std::span(window))));
      left = window;
      continue;
    }
    const std::optional<Record> record = Deserialize(left.substr(0, bytes));
    if (!record) return entry_->Damaged();
    left.remove_prefix(bytes);
    offset += bytes;
    SW_RETURN_IF_ERROR(visit(*record, offset));
  }
  return absl::OkStatus();
}

absl::StatusOr<Record> StoredRecords::Read(int64_t begin, int64_t end) const {
  std::string bytes(std::clamp<int64_t>(end - begin, 0, entry_->size()), '\0');
  SW_RETURN_IF_ERROR(
      entry_->Read(begin, std::as_writable_bytes(std::span(bytes))));
  std::optional<Record> record = Deserialize(bytes);
  if (!record) return entry_->Damaged();
  return *std::move(record);
}

}  // namespace shardwright::data
