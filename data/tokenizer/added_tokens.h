// Tokens that are found in the text as they are, ahead of any splitting.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_ADDED_TOKENS_H_
#define SHARDWRIGHT_DATA_TOKENIZER_ADDED_TOKENS_H_

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/data/tokenizer/fields.h"
#include "shardwright/data/tokenizer/hash_map.h"
#include "shardwright/data/tokenizer/normalizer.h"
#include "shardwright/data/tokenizer/offsets.h"
#include "shardwright/data/tokenizer/vocabulary.h"

namespace shardwright::text {

struct AddedToken {
  int32_t id = 0;
  bool lstrip = false;       // Swallows the white space before it.
  bool rstrip = false;       // Swallows the white space after it.
  bool single_word = false;  // Is plain text if it touches a word.
};

// Finds the leftmost added token in a text, and the longest of those that start
// there. All text is valid UTF-8.
class TokenMatcher {
 public:
  // False if there is already a token with this content.
  bool Add(std::string_view content, const AddedToken& token);

  size_t longest() const { return longest_; }

  // Goes through `piece` in order. Appends each token to `sink`, and calls
  // `on_text` with each stretch that lies between.
  absl::Status Split(const Piece& piece, TokenSink& sink,
                     OnPiece on_text) const;

  // Whether a cut at `at` might change the tokens, in a text that begins with
  // `text`. With `touching`, a cut at either end of a token counts too.
  bool Binds(std::string_view text, size_t at, bool touching) const;

 private:
  struct Match {
    const AddedToken* token = nullptr;
    size_t end = 0;
    bool may_grow = false;  // The text ended on the way to a token.
  };

  Match LongestAt(std::string_view text, size_t begin) const;

  // A trie. Node 0 is the root.
  std::vector<std::optional<AddedToken>> nodes_{1};
  HashMap<std::pair<size_t, char>, size_t> edges_;
  std::bitset<256> first_bytes_;
  size_t longest_ = 0;
  bool strips_ = false;
  bool single_words_ = false;
};

struct AddedTokens {
  // Adds to `vocabulary` the tokens that it lacks.
  static absl::StatusOr<AddedTokens> Read(const Json& section,
                                          const Normalizer& normalizer,
                                          Vocabulary& vocabulary);

  TokenMatcher raw;         // Looks at the text as it comes.
  TokenMatcher normalized;  // Looks at what is left, after the normalizer.
  // Has the tokens of `normalized` both with the normalizer's prefix and
  // without, for a part of a text in which any place might get that prefix.
  TokenMatcher normalized_anywhere;
  Vocabulary::Ids ids;           // By content.
  std::vector<int32_t> special;  // Sorted.
};

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_ADDED_TOKENS_H_
