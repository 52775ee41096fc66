// Splits text into the words that are merged one by one.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_PRE_TOKENIZER_H_
#define SHARDWRIGHT_DATA_TOKENIZER_PRE_TOKENIZER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/data/tokenizer/fields.h"
#include "shardwright/data/tokenizer/offsets.h"
#include "shardwright/data/tokenizer/pattern.h"

namespace shardwright::text {

// Where a piece stands, which decides whether it gets a prefix.
enum class Place : uint8_t {
  kFirst,      // It begins the text.
  kLater,      // It follows an added token.
  kContinued,  // It is the rest of a piece that was cut for streaming.
};

// Metaspace, any number of Split and Digits steps, and ByteLevel, each of which
// is optional. Each splits the pieces that the one before has made.
class PreTokenizer {
 public:
  using OnWord = absl::FunctionRef<void(const Piece&)>;

  // What a cut between two characters does, in any text.
  enum class Cut : uint8_t { kBetweenWords, kAtMostSplitsWord, kUnsafe };

  static absl::StatusOr<PreTokenizer> Read(const Json& section);

  bool is_byte_level() const { return byte_level_; }
  // The character that Metaspace puts for a space, if there is one.
  const std::string& mark() const { return mark_; }
  // Whether Metaspace puts that character before a text.
  bool has_prefix() const { return marks_first_; }

  // `piece` is valid UTF-8, and not empty. `on_word` adds to `sink`.
  absl::Status Split(const Piece& piece, Place place, TokenSink& sink,
                     OnWord on_word) const;

  // The characters are as they are after Metaspace.
  Cut Judge(std::string_view before, std::string_view after) const;

 private:
  // What becomes of the text between the matches of a pattern.
  enum class Gaps : uint8_t { kKept, kRemoved, kJoinNextMatch };

  struct Stage {
    // Whether a space is put before each piece that lacks one.
    bool prefix_space = false;
    std::optional<Pattern> pattern;
    Gaps gaps = Gaps::kKept;
  };

  absl::Status ReadMetaspace(const Step& step);
  static absl::StatusOr<Stage> ReadStage(const Step& step);
  static absl::StatusOr<Stage> ReadSplit(const Json& split);

  absl::Status SplitFrom(size_t index, const Piece& piece, TokenSink& sink,
                         OnWord on_word) const;
  // As SplitFrom, once the stage's prefix space is there.
  absl::Status SplitByPattern(size_t index, const Piece& piece, TokenSink& sink,
                              OnWord on_word) const;

  std::string mark_;
  bool marks_first_ = false;
  bool marks_later_ = false;
  bool splits_at_marks_ = false;
  std::vector<Stage> stages_;
  bool byte_level_ = false;
};

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_PRE_TOKENIZER_H_
