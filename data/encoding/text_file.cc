#include "shardwright/data/encoding/text_file.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/base/text.h"
#include "shardwright/data/files/byte_stream.h"

namespace shardwright::data {
namespace {

constexpr size_t kPieceBytes = size_t{256} << 10;
// Text is encoded up to a gap between words, and held until there is one.
constexpr int64_t kMaxUnbroken = int64_t{64} << 20;

int64_t CountLines(std::string_view text) {
  return std::ranges::count(text, '\n');
}

struct Piece {
  std::string text;
  int64_t line = 1;  // The one that the text starts in.
  int64_t consumed = 0;
  bool starts_file = false;
  bool ends_file = false;
};

absl::StatusOr<std::vector<int32_t>> EncodePiece(const Piece& piece,
                                                 const std::string& path,
                                                 const Encoding& encoding) {
  const std::string_view text = piece.text;
  const size_t bad = encoding.tokenizer->is_bytes()
                         ? std::string_view::npos
                         : text::FindInvalidUtf8(text);
  if (bad != std::string_view::npos) {
    return Invalid(path, ":", piece.line + CountLines(text.substr(0, bad)),
                   ": byte 0x", absl::Hex(static_cast<uint8_t>(text[bad])),
                   " is not valid UTF-8; save the file as UTF-8");
  }
  std::vector<int32_t> ids;
  const text::Tokenizer& tokenizer = *encoding.tokenizer;
  SW_RETURN_IF_ERROR(WithContext(piece.starts_file
                                     ? tokenizer.Encode(text, ids)
                                     : tokenizer.EncodeContinuation(text, ids),
                                 path));
  return ids;
}

// Puts the opening and closing tokens round the pieces of one file, in order.
class Frame {
 public:
  Frame(const Encoding& encoding, bool is_last)
      : tokenizer_(*encoding.tokenizer),
        repeats_tokens_(encoding.version == Version::k1) {
    // A tokenizer that opens each text with the end token has parted them
    // already.
    const std::span<const int32_t> prefix = tokenizer_.prefix();
    const bool is_parted = !prefix.empty() && prefix[0] == encoding.end_token;
    if (!is_last && !is_parted) end_token_ = encoding.end_token;
  }

  void Apply(bool closes, std::vector<int32_t>& ids) {
    const bool opens = !is_open_ && !ids.empty();
    is_open_ |= opens;
    if (repeats_tokens_) {
      const std::span<const int32_t> prefix = tokenizer_.prefix();
      const std::span<const int32_t> suffix = tokenizer_.suffix();
      if (opens) ids.insert(ids.begin(), prefix.begin(), prefix.end());
      if (closes) ids.insert(ids.end(), suffix.begin(), suffix.end());
      return;
    }
    if (opens) OpenText(tokenizer_, ids);
    if (closes) CloseText(tokenizer_, end_token_, ids);
  }

 private:
  const text::Tokenizer& tokenizer_;
  // Version 1 frames a text even if it has those tokens itself.
  bool repeats_tokens_;
  std::optional<int32_t> end_token_;
  bool is_open_ = false;
};

// Calls `visit` with pieces that can be encoded apart.
absl::Status ForEachPiece(const DataFile& data,
                          const text::Tokenizer& tokenizer,
                          const std::function<absl::Status(Piece)>& visit) {
  const std::string& path = data.file.path();
  SW_ASSIGN_OR_RETURN(ByteStream bytes, ByteStream::Open(data));
  std::string held;
  int64_t line = 1;
  bool starts_file = true;
  for (bool is_first_read = true, ends_file = false; !ends_file;
       is_first_read = false) {
    if (std::ssize(held) >= kMaxUnbroken) {
      return Invalid(path, ":", line, ": the text goes on for ",
                     FormatBytes(kMaxUnbroken),
                     " with no gap between words, which is the limit");
    }
    const size_t before = held.size();
    held.resize(before + std::max(kPieceBytes, before));
    SW_ASSIGN_OR_RETURN(const size_t count,
                        bytes.Read(std::span(held).subspan(before)));
    ends_file = before + count < held.size();
    held.resize(before + count);
    if (is_first_read) {
      SW_ASSIGN_OR_RETURN(const int64_t mark,
                          io::ByteOrderMarkSize(path, held));
      held.erase(0, mark);
    }
    const size_t ready = ends_file ? held.size() : tokenizer.SafeCut(held);
    if (ready == 0 && !ends_file) continue;
    Piece piece{held.substr(0, ready), line, bytes.consumed(),
                std::exchange(starts_file, false), ends_file};
    line += CountLines(piece.text);
    held.erase(0, ready);
    SW_RETURN_IF_ERROR(visit(std::move(piece)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status EncodeText(const DataFile& data, const Encoding& encoding,
                        bool is_last, const TokenSink& sink,
                        Pipeline& pipeline) {
  const std::string& path = data.file.path();
  SW_RETURN_IF_ERROR(
      WithContext(encoding.tokenizer.status(), path + " is text"));
  const auto frame = std::make_shared<Frame>(encoding, is_last);
  return ForEachPiece(data, *encoding.tokenizer, [&](Piece piece) {
    return pipeline.Add([&data, &encoding, &sink, &path, frame,
                         piece = std::move(piece)] {
      return [&data, &encoding, &sink, &path, frame,
              ends_file = piece.ends_file, consumed = piece.consumed,
              ids = EncodePiece(piece, path,
                                encoding)]() mutable -> absl::Status {
        SW_RETURN_IF_ERROR(ids.status());
        frame->Apply(ends_file, *ids);
        SW_RETURN_IF_ERROR(WithContext(encoding.CheckVocabulary(*ids), path));
        SW_RETURN_IF_ERROR(sink(*ids, ends_file));
        return encoding.Report(data.file, consumed);
      };
    });
  });
}

}  // namespace shardwright::data
