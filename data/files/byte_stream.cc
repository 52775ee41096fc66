#include "shardwright/data/files/byte_stream.h"

#include <algorithm>
#include <string_view>

#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/data/files/limits.h"

namespace shardwright::data {

absl::StatusOr<ByteStream> ByteStream::Open(const DataFile& data) {
  ByteStream stream(data);
  if (data.compression != Compression::kNone) {
    SW_ASSIGN_OR_RETURN(stream.decompressor_,
                        Decompressor::Create(data.compression));
  }
  return stream;
}

absl::StatusOr<size_t> ByteStream::Read(std::span<char> bytes) {
  if (decompressor_ != nullptr) return Decompress(bytes);
  bytes = bytes.first(std::min(std::ssize(bytes), file_.size() - consumed_));
  SW_RETURN_IF_ERROR(file_.Read(consumed_, std::as_writable_bytes(bytes)));
  consumed_ += std::ssize(bytes);
  return bytes.size();
}

absl::StatusOr<size_t> ByteStream::Append(size_t count, std::string& text) {
  const size_t before = text.size();
  text.resize(before + count);
  const absl::StatusOr<size_t> filled = Read(std::span(text).subspan(before));
  text.resize(before + filled.value_or(0));
  return filled;
}

absl::StatusOr<size_t> ByteStream::Decompress(std::span<char> bytes) {
  constexpr int64_t kInputBytes = 256 << 10;
  std::span<char> room = bytes;
  while (!room.empty()) {
    const bool is_used_up = consumed_ == file_.size();
    if (is_used_up && is_between_frames_) break;
    if (unused_ == 0 && !is_used_up) {
      SW_ASSIGN_OR_RETURN(input_, file_.ReadUpTo(consumed_, kInputBytes));
      unused_ = input_.size();
    }
    std::string_view input = input_;
    input.remove_prefix(input.size() - unused_);
    const int64_t room_before = std::ssize(room);
    const absl::StatusOr<bool> ended = decompressor_->Step(input, room);
    if (!ended.ok()) {
      return Invalid(file_.path(), ": the ", NameOf(compression_),
                     " data is damaged (", ended.status().message(),
                     "); download or write it again");
    }
    is_between_frames_ = *ended;
    consumed_ += static_cast<int64_t>(unused_ - input.size());
    unused_ = input.size();
    yielded_ += room_before - std::ssize(room);
    if (is_used_up && !*ended && std::ssize(room) == room_before) {
      return Invalid(file_.path(), ": the ", NameOf(compression_),
                     " data is truncated; download or write it again");
    }
    if (yielded_ > MaxYield(consumed_)) {
      return Invalid(file_.path(), ": its first ", FormatBytes(consumed_),
                     " decompress to ", FormatBytes(yielded_),
                     ", and the limit is ", kMaxExpansion,
                     " times as much; if that is right, unpack it first");
    }
  }
  return bytes.size() - room.size();
}

}  // namespace shardwright::data
