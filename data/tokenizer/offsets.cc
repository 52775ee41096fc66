#include "shardwright/data/tokenizer/offsets.h"

#include "shardwright/data/tokenizer/utf8.h"

namespace shardwright::text {
namespace {

// The bytes of the source that the rewritten byte `at` came from. `passed`
// counts the edits that end at or before the last byte that was asked about.
ByteSpan SourceOf(size_t at, std::span<const Edit> edits, size_t& passed) {
  while (passed > 0 && edits[passed - 1].to.end > at) --passed;
  while (passed < edits.size() && edits[passed].to.end <= at) ++passed;
  if (passed < edits.size() && edits[passed].to.begin <= at) {
    return edits[passed].from;
  }
  if (passed > 0) {
    at = edits[passed - 1].from.end + (at - edits[passed - 1].to.end);
  }
  return {at, at + 1};
}

}  // namespace

void TokenSink::MapBack(size_t first, const Piece& source,
                        std::span<const Edit> edits) {
  if (!wants_spans()) return;
  size_t passed = 0;
  for (ByteSpan& span : std::span(*spans_).subspan(first)) {
    const size_t begin = SourceOf(span.begin, edits, passed).begin;
    size_t end = SourceOf(span.end - 1, edits, passed).end;
    if (begin == end) end += CharAt(source.text, begin).size();
    span = {source.offset + begin, source.offset + end};
  }
}

}  // namespace shardwright::text
