// An event file is a series of records, each an Event protocol buffer. The few
// fields that scalars need are encoded here, with the numbers of TensorBoard's
// event.proto and summary.proto.

#include "shardwright/app/report/tensorboard.h"

#include <bit>
#include <chrono>
#include <system_error>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_format.h"
#include "shardwright/base/status.h"
#include "shardwright/io/output.h"

namespace shardwright::report {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "events.out.tfevents.";
constexpr std::string_view kSuffix = ".shardwright";

enum EventField : uint8_t {
  kWallTime = 1,
  kStep = 2,
  kFileVersion = 3,
  kSummary = 5,
  kSessionLog = 7
};
constexpr int kSummaryValue = 1;
enum ValueField : uint8_t { kTag = 1, kSimpleValue = 2 };
constexpr int kSessionStatus = 1;
constexpr int kSessionStart = 1;

template <typename T>
std::string LittleEndian(T value) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

// The low three bits of a field's key say how its value is laid out.
std::string Integer(int field, int64_t value) {
  return Varint(field << 3) + Varint(value);
}
std::string Double(int field, double value) {
  return Varint((field << 3) | 1) + LittleEndian(value);
}
std::string Bytes(int field, std::string_view value) {
  return absl::StrCat(Varint((field << 3) | 2), Varint(value.size()), value);
}
std::string Float(int field, float value) {
  return Varint((field << 3) | 5) + LittleEndian(value);
}

std::string WithChecksum(const std::string& bytes) {
  constexpr uint32_t kMask = 0xa282ead8;
  const auto crc = static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
  return bytes + LittleEndian<uint32_t>(std::rotr(crc, 15) + kMask);
}

double Now() {
  return std::chrono::duration<double>(
             std::chrono::system_clock::now().time_since_epoch())
      .count();
}

}  // namespace

absl::StatusOr<EventFile> EventFile::Create(const fs::path& folder,
                                            int64_t steps) {
  SW_RETURN_IF_ERROR(io::MakeWritable(folder));
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end;
       steps == 0 && !error && it != end; it.increment(error)) {
    const std::string name = it->path().filename();
    if (name.starts_with(kPrefix) && name.ends_with(kSuffix))
      fs::remove(it->path(), error);
    if (error) break;
  }
  if (error) {
    return Internal("cannot clear ", folder.string(), ": ", error.message());
  }
  // TensorBoard reads the files in the order of their names.
  EventFile file(folder / absl::StrFormat("%s%.6f%s", kPrefix, Now(), kSuffix));
  SW_RETURN_IF_ERROR(file.Write(0, Bytes(kFileVersion, "brain.Event:2")));
  SW_RETURN_IF_ERROR(file.Write(
      steps + 1, Bytes(kSessionLog, Integer(kSessionStatus, kSessionStart))));
  return file;
}

absl::Status EventFile::Append(int64_t step, const Scalars& scalars) {
  std::string summary;
  for (const auto& [tag, value] : scalars) {
    summary += Bytes(
        kSummaryValue,
        Bytes(kTag, tag) + Float(kSimpleValue, static_cast<float>(value)));
  }
  return Write(step, Bytes(kSummary, summary));
}

absl::Status EventFile::Write(int64_t step, std::string_view what) {
  const std::string event = absl::StrCat(
      Double(kWallTime, Now()), (step == 0 ? "" : Integer(kStep, step)), what);
  return file_.Append(WithChecksum(LittleEndian<uint64_t>(event.size())) +
                      WithChecksum(event));
}

}  // namespace shardwright::report
