// Text to token ids.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_TOKENIZER_H_
#define SHARDWRIGHT_DATA_TOKENIZER_TOKENIZER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "nlohmann/json_fwd.hpp"
#include "shardwright/data/tokenizer/byte_span.h"

namespace shardwright::text {

inline constexpr int64_t kMaxTokenizerBytes = int64_t{256} << 20;

// Plain bytes, or a BPE (byte-level, or over characters with byte fallback)
// that gives the ids that Hugging Face's `tokenizers` gives. Copies share one
// immutable state, and every method is safe from many threads.
class Tokenizer {
 public:
  // A tokenizer whose id for each byte is the byte's value. It accepts any
  // bytes, and has no special tokens.
  static Tokenizer Bytes();

  // `json` is the content of a tokenizer.json, of at most kMaxTokenizerBytes,
  // and `path` opens each error. Other kinds of tokenizer are refused by name.
  // The file's truncation and padding do not apply.
  static absl::StatusOr<Tokenizer> Parse(std::string_view json,
                                         std::string_view path);

  // As Parse, for a caller that has already parsed `json` into `tree`.
  static absl::StatusOr<Tokenizer> FromTree(const nlohmann::json& tree,
                                            std::string_view json,
                                            std::string_view path);

  bool is_bytes() const { return state_ == nullptr; }
  // One more than the largest id.
  int64_t size() const;

  // Appends the ids of `text`, as encode(text, add_special_tokens=False) does.
  // Invalid UTF-8 is kInvalidArgument, with no place in the message. An error
  // leaves `ids` as it was.
  absl::Status Encode(std::string_view text, std::vector<int32_t>& ids) const;

  // As Encode, and appends for each id the bytes of `text` that it came from.
  // Spans are in order and never empty, and may hold part of a character. They
  // overlap where the text was rewritten: each token of a letter that NFC
  // composed has all of it, and a prefix space that is a token by itself has
  // the character after it. An added token has the white space that it strips.
  absl::Status EncodeWithOffsets(std::string_view text,
                                 std::vector<int32_t>& ids,
                                 std::vector<ByteSpan>& spans) const;

  // What the post-processor puts round one text, such as <|begin_of_text|>.
  std::span<const int32_t> prefix() const;
  std::span<const int32_t> suffix() const;

  // For streaming. `text` is the start of a longer text, or of its rest after
  // a cut, and may end inside a character. Returns n such that encoding
  // text[0, n), and then all the rest with EncodeContinuation, gives the ids of
  // the whole, whatever follows `text`. It is the last place that is known to
  // be safe, or 0 if there is none. If `text` is invalid UTF-8 before its last
  // three bytes, so is text[0, n).
  size_t SafeCut(std::string_view text) const;

  // As Encode, for text that follows a SafeCut. It gets no prefix space.
  absl::Status EncodeContinuation(std::string_view text,
                                  std::vector<int32_t>& ids) const;

  // Whether Encode puts SentencePiece's mark for a space before a text. Whoever
  // decodes a text from its start should then drop the first space.
  bool marks_start() const;

  // The bytes that `id` stands for, which may be part of a character. Empty for
  // an id with no token.
  std::string Decode(int32_t id) const;

  // Returns the id of the added token with this content, if there is one.
  std::optional<int32_t> Find(std::string_view token) const;

  // Whether `id` is an added token that is marked special.
  bool IsSpecial(int32_t id) const;

  // A digest of all that decides the ids, as 32 hex digits, for a cache key.
  const std::string& identity() const;

 private:
  struct State;

  explicit Tokenizer(std::shared_ptr<const State> state)
      : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;  // Null for Bytes().
};

// The offset of the first byte that is not valid UTF-8, or npos.
size_t FindInvalidUtf8(std::string_view text);

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_TOKENIZER_H_
