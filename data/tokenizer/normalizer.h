// Rewrites a text ahead of splitting.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_NORMALIZER_H_
#define SHARDWRIGHT_DATA_TOKENIZER_NORMALIZER_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/data/tokenizer/fields.h"
#include "shardwright/data/tokenizer/offsets.h"

namespace shardwright::text {

using OnPiece = absl::FunctionRef<absl::Status(const Piece&)>;

// Calls `on_piece` with `prefix` and then `piece`, which has `mark` for each
// space unless that is empty. The spans that it adds to `sink` are mapped back.
absl::Status WithSpacesMarked(const Piece& piece, std::string_view prefix,
                              std::string_view mark, TokenSink& sink,
                              OnPiece on_piece);

// NFC, and then Prepend and Replace as tokenizers made from SentencePiece use
// them. Each is optional. All text is valid UTF-8.
class Normalizer {
 public:
  static absl::StatusOr<Normalizer> Read(const Json& section);

  bool nfc() const { return nfc_; }
  bool has_prefix() const { return !prefix_.empty(); }
  // The character that stands for a space, if there is one.
  const std::string& mark() const { return mark_; }

  // Calls `on_piece` with the normal form of `piece`, and maps back the spans
  // that it adds to `sink`. A piece that `continues` another gets no prefix.
  absl::Status Apply(const Piece& piece, bool continues, TokenSink& sink,
                     OnPiece on_piece) const;

  // Returns the normal form of `text`.
  std::string Normalize(std::string_view text, bool continues) const;

 private:
  absl::Status ReadStep(const Step& step);

  bool nfc_ = false;
  std::string prefix_;
  std::string mark_;
};

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_NORMALIZER_H_
