#include "shardwright/data/encoding.h"

#include <algorithm>
#include <string>

#include "shardwright/base/status.h"
#include "shardwright/base/text.h"

namespace shardwright::data {
namespace {

constexpr int64_t kPiece = int64_t{1} << 20;
// Text is encoded up to a gap between words, and held until there is one.
constexpr int64_t kMaxUnbroken = int64_t{64} << 20;

int64_t CountLines(std::string_view text) {
  return std::ranges::count(text, '\n');
}

// `line` is the one that `text` starts in.
absl::Status CheckUtf8(const std::string& path, int64_t line,
                       std::string_view text) {
  const size_t bad = text::FindInvalidUtf8(text);
  if (bad == std::string_view::npos) return absl::OkStatus();
  return Invalid(path, ":", line + CountLines(text.substr(0, bad)), ": byte 0x",
                 absl::Hex(static_cast<uint8_t>(text[bad])),
                 " is not valid UTF-8; save the file as UTF-8");
}

}  // namespace

absl::Status Encoding::Encode(std::string_view text,
                              std::vector<int32_t>& ids) const {
  SW_RETURN_IF_ERROR(tokenizer.status());
  const size_t before = ids.size();
  SW_RETURN_IF_ERROR(tokenizer->Encode(text, ids));
  return CheckVocabulary(std::span(ids).subspan(before));
}

absl::Status Encoding::CheckVocabulary(std::span<const int32_t> ids) const {
  const auto outside = std::ranges::find_if(
      ids, [this](int32_t id) { return id >= vocab_size; });
  if (outside == ids.end()) return absl::OkStatus();
  return Invalid("token ", *outside,
                 " is outside the vocabulary (vocab_size is ", vocab_size,
                 "); ",
                 tokenizer->is_bytes() ? "text is read as bytes, which need "
                                       : "this tokenizer needs ",
                 tokenizer->size());
}

absl::Status Encoding::Report(const io::InputFile& file, int64_t done) const {
  return progress ? progress(file, done) : absl::OkStatus();
}

void OpenText(const text::Tokenizer& tokenizer, std::vector<int32_t>& ids) {
  const std::span<const int32_t> prefix = tokenizer.prefix();
  if (std::ranges::mismatch(prefix, ids).in1 != prefix.end()) {
    ids.insert(ids.begin(), prefix.begin(), prefix.end());
  }
}

void CloseText(const text::Tokenizer& tokenizer,
               std::optional<int32_t> end_token, std::vector<int32_t>& ids) {
  const std::span<const int32_t> suffix = tokenizer.suffix();
  if (ids.size() < suffix.size() ||
      !std::equal(suffix.rbegin(), suffix.rend(), ids.rbegin())) {
    ids.insert(ids.end(), suffix.begin(), suffix.end());
  }
  if (end_token && (ids.empty() || ids.back() != *end_token))
    ids.push_back(*end_token);
}

absl::Status EncodeFile(const io::InputFile& file, const Encoding& encoding,
                        bool is_last, const TokenSink& sink) {
  const std::string& path = file.path();
  SW_RETURN_IF_ERROR(
      WithContext(encoding.tokenizer.status(), path + " is text"));
  const text::Tokenizer& tokenizer = *encoding.tokenizer;
  // Version 1 frames a text even if it has those tokens itself.
  const bool always_frames = encoding.version == Version::k1;
  // A tokenizer that opens each text with the end token has parted them
  // already.
  const std::span<const int32_t> prefix = tokenizer.prefix();
  const bool is_parted = !prefix.empty() && prefix[0] == encoding.end_token;
  const std::optional<int32_t> end_token =
      is_last || is_parted ? std::nullopt : encoding.end_token;

  SW_ASSIGN_OR_RETURN(const std::string start, file.ReadUpTo(0, 4));
  SW_ASSIGN_OR_RETURN(int64_t offset, io::ByteOrderMarkSize(path, start));
  std::string held;
  std::vector<int32_t> ids;
  int64_t line = 1;
  bool is_open = false;
  while (offset < file.size()) {
    if (std::ssize(held) >= kMaxUnbroken) {
      return Invalid(path, ":", line, ": the text goes on for ",
                     FormatBytes(kMaxUnbroken),
                     " with no gap between words, which is the limit");
    }
    SW_ASSIGN_OR_RETURN(
        const std::string piece,
        file.ReadUpTo(offset, std::max<int64_t>(kPiece, std::ssize(held))));
    held += piece;
    offset += std::ssize(piece);
    const std::string_view ready = std::string_view(held).substr(
        0, offset == file.size() ? held.size() : tokenizer.SafeCut(held));
    if (!tokenizer.is_bytes()) SW_RETURN_IF_ERROR(CheckUtf8(path, line, ready));
    ids.clear();
    SW_RETURN_IF_ERROR(WithContext(encoding.Encode(ready, ids), path));
    const bool opens = !is_open && !ids.empty();
    const bool closes = offset == file.size();
    is_open |= opens;
    if (always_frames) {
      const std::span<const int32_t> suffix = tokenizer.suffix();
      if (opens) ids.insert(ids.begin(), prefix.begin(), prefix.end());
      if (closes) ids.insert(ids.end(), suffix.begin(), suffix.end());
    } else {
      if (opens) OpenText(tokenizer, ids);
      if (closes) CloseText(tokenizer, end_token, ids);
    }
    SW_RETURN_IF_ERROR(WithContext(encoding.CheckVocabulary(ids), path));
    SW_RETURN_IF_ERROR(sink(ids));
    SW_RETURN_IF_ERROR(encoding.Report(file, offset));
    line += CountLines(ready);
    held.erase(0, ready.size());
  }
  return absl::OkStatus();
}

}  // namespace shardwright::data
