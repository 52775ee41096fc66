// Byte-pair encoding of one word.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_BPE_H_
#define SHARDWRIGHT_DATA_TOKENIZER_BPE_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/data/tokenizer/alphabet.h"
#include "shardwright/data/tokenizer/fields.h"
#include "shardwright/data/tokenizer/merge_table.h"
#include "shardwright/data/tokenizer/offsets.h"
#include "shardwright/data/tokenizer/vocabulary.h"

namespace shardwright::text {

class Bpe {
 public:
  // Refuses any model but plain BPE.
  static absl::Status CheckKind(const Json& model);
  static absl::StatusOr<Bpe> Read(const Json& model,
                                  const Vocabulary& vocabulary);

  // Adds the tokens of `word`, which is not empty, in O(n log n). Over
  // characters a word may be a whole text, so it is merged in the parts that
  // Separates finds. Each thread keeps 2 MiB of recent words.
  void Encode(const Piece& word, TokenSink& sink) const;

  // Whether a word that is cut between these two characters is known to keep
  // its tokens.
  bool Separates(std::string_view before, std::string_view after) const;

 private:
  absl::Status ReadMerges(const Json& merges, const Vocabulary& vocabulary);

  void EncodeCached(const Piece& word, TokenSink& sink) const;
  void EncodeUncached(std::string_view word, OnToken on_token) const;

  // Distinguishes this model's cached words from other models'. The model's
  // address would not do, as it could be reused.
  uint32_t serial_ = 0;
  Alphabet alphabet_;
  MergeTable merges_;
  Vocabulary::Ids whole_words_;  // By their bytes, under ignore_merges.
  // A Bloom filter of the pairs of characters that some merge joins. It is
  // empty for a byte-level model.
  std::vector<bool> joined_;
  // Whether a character with no token never affects its neighbours.
  bool isolates_unknown_ = false;
};

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_BPE_H_
