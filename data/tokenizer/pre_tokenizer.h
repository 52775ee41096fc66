// Splits text into the words that are merged one by one.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_PRE_TOKENIZER_H_
#define SHARDWRIGHT_DATA_TOKENIZER_PRE_TOKENIZER_H_

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/data/tokenizer/fields.h"
#include "shardwright/data/tokenizer/offsets.h"
#include "shardwright/data/tokenizer/pattern.h"

namespace shardwright::text {

// Any number of Split and Digits steps, and then ByteLevel. Each splits the
// pieces that the one before has made.
class PreTokenizer {
 public:
  using OnWord = absl::FunctionRef<void(const Piece&)>;

  static absl::StatusOr<PreTokenizer> Read(const Json& section);

  // `piece` is valid UTF-8, and not empty. `on_word` adds to `sink`.
  absl::Status Split(const Piece& piece, TokenSink& sink,
                     OnWord on_word) const {
    return SplitFrom(0, piece, sink, on_word);
  }

  // Whether cutting any text between these two characters leaves its words the
  // same.
  bool Separates(std::string_view before, std::string_view after) const;

 private:
  struct Stage {
    // Whether a space is put before each piece that lacks one.
    bool prefix_space = false;
    std::optional<Pattern> pattern;
    bool keep_gaps = true;  // Whether the text between the matches is kept.
  };

  static absl::StatusOr<Stage> ReadStage(const Step& step);
  static absl::StatusOr<Stage> ReadSplit(const Json& split);

  absl::Status SplitFrom(size_t index, const Piece& piece, TokenSink& sink,
                         OnWord on_word) const;
  // As SplitFrom, once the stage's prefix space is there.
  absl::Status SplitByPattern(size_t index, const Piece& piece, TokenSink& sink,
                              OnWord on_word) const;

  std::vector<Stage> stages_;
};

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_PRE_TOKENIZER_H_
