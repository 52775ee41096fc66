#ifndef SHARDWRIGHT_DATA_TOKENIZER_BYTE_SPAN_H_
#define SHARDWRIGHT_DATA_TOKENIZER_BYTE_SPAN_H_

#include <cstddef>

namespace shardwright::text {

// The bytes [begin, end) of a text.
struct ByteSpan {
  size_t begin = 0;
  size_t end = 0;

  bool operator==(const ByteSpan&) const = default;
};

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_BYTE_SPAN_H_
