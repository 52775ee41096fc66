// Abseil's own tables do not compile under GCC's UndefinedBehaviorSanitizer.

#ifndef SHARDWRIGHT_DATA_TOKENIZER_HASH_MAP_H_
#define SHARDWRIGHT_DATA_TOKENIZER_HASH_MAP_H_

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "absl/hash/hash.h"

namespace shardwright::text {

template <typename Key, typename Value>
using HashMap = std::unordered_map<Key, Value, absl::Hash<Key>>;

struct StringHash : absl::Hash<std::string_view> {
  using is_transparent = void;
};

// A map from strings that can be searched by a string_view, without a copy.
template <typename Value>
using StringMap =
    std::unordered_map<std::string, Value, StringHash, std::equal_to<>>;

}  // namespace shardwright::text

#endif  // SHARDWRIGHT_DATA_TOKENIZER_HASH_MAP_H_
