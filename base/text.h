// Pieces of messages.

#ifndef SHARDWRIGHT_BASE_TEXT_H_
#define SHARDWRIGHT_BASE_TEXT_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace shardwright {

// "512 B", "1.5 KiB", "7.4 GiB".
std::string FormatBytes(int64_t bytes);

// "; did you mean 'clip_norm'?" for the candidate nearest to `word`, or ""
// when none is near enough to be what was meant.
std::string DidYouMean(std::string_view word,
                       std::span<const std::string> candidates);

// "1 sample", "2 samples".
std::string Plural(int64_t count, std::string_view noun);

}  // namespace shardwright

#endif  // SHARDWRIGHT_BASE_TEXT_H_
