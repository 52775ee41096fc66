// Byte-pair encoding of one word.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_BPE_H_
#define SHARDWRIGHT_DATA_TOKENIZER_BPE_H_

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/data/tokenizer/fields.h"
#include "shardwright/data/tokenizer/hash_map.h"
#include "shardwright/data/tokenizer/offsets.h"
#include "shardwright/data/tokenizer/vocabulary.h"

namespace shardwright::text {

class Bpe {
 public:
  // Refuses any model but plain BPE.
  static absl::Status CheckKind(const Json& model);
  static absl::StatusOr<Bpe> Read(const Json& model,
                                  const Vocabulary& vocabulary);

  // Appends the ids of `word`, which is not empty, in O(n log n). Each thread
  // keeps 2 MiB of recent words.
  void Encode(const Piece& word, TokenSink& sink) const;

 private:
  static constexpr int32_t kNone = -1;

  struct Merge {
    int32_t rank;  // The lowest goes first.
    int32_t id;
  };

  absl::Status ReadBytes(const Json& model, const Vocabulary& vocabulary);
  absl::Status ReadMerges(const Json& merges, const Vocabulary& vocabulary);

  // Calls `on_token` with each id, and the offset in `word` at which it ends.
  void EncodeUncached(std::string_view word,
                      absl::FunctionRef<void(int32_t, size_t)> on_token) const;
  const Merge* FindMerge(int32_t left, int32_t right) const;

  // Distinguishes this model's cached words from other models'. The model's
  // address would not do, as it could be reused.
  uint32_t serial_ = 0;
  std::array<int32_t, 256> byte_ids_{};  // kNone for a byte that has no token.
  // The token for a byte that has none. With kNone, such a byte is dropped.
  int32_t unknown_ = kNone;
  bool fuse_unknown_ = false;
  HashMap<std::pair<int32_t, int32_t>, Merge> merges_;
  Vocabulary::Ids whole_words_;  // By their bytes, under ignore_merges.
};

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_BPE_H_
