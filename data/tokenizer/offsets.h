// Tracing each token back to its bytes, through stages that rewrite the text.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_OFFSETS_H_
#define SHARDWRIGHT_DATA_TOKENIZER_OFFSETS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "shardwright/data/tokenizer/byte_span.h"

namespace shardwright::text {

// A part of the text that a stage was given, and where in that text it begins.
struct Piece {
  Piece Sub(size_t begin, size_t end) const {
    return {text.substr(begin, end - begin), offset + begin};
  }

  std::string_view text;
  size_t offset = 0;
};

// Says that the bytes `from` of a text became the bytes `to` of its rewritten
// form. A list of edits is in order, and the text between them is unchanged.
struct Edit {
  ByteSpan from;
  ByteSpan to;
};

// Where the stages put their tokens.
class TokenSink {
 public:
  // `spans` is null if nobody wants them.
  TokenSink(std::vector<int32_t>& ids, std::vector<ByteSpan>* spans)
      : ids_(ids),
        spans_(spans),
        old_ids_(ids.size()),
        old_spans_(span_count()) {}

  void Add(int32_t id, size_t begin, size_t end) {
    ids_.push_back(id);
    if (spans_ != nullptr) spans_->push_back({begin, end});
  }

  // Removes all that was added.
  void Undo() {
    ids_.resize(old_ids_);
    if (spans_ != nullptr) spans_->resize(old_spans_);
  }

  bool wants_spans() const { return spans_ != nullptr; }
  size_t span_count() const { return wants_spans() ? spans_->size() : 0; }

  // The spans from `first` on are of the text that `edits` made of `source`.
  // Moves them to the text that `source` is a part of. A span that has some of
  // an edit gets all of it, and one with only inserted text gets the character
  // that follows.
  void MapBack(size_t first, const Piece& source, std::span<const Edit> edits);

 private:
  std::vector<int32_t>& ids_;
  std::vector<ByteSpan>* spans_;
  size_t old_ids_;
  size_t old_spans_;
};

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_OFFSETS_H_
