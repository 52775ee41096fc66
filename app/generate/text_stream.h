#ifndef SHARDWRIGHT_APP_GENERATE_TEXT_STREAM_H_
#define SHARDWRIGHT_APP_GENERATE_TEXT_STREAM_H_

#include <string>
#include <string_view>

namespace shardwright::generate {

// Turns the bytes of tokens into whole characters as they come. A byte that is
// part of no character becomes U+FFFD.
class TextStream {
 public:
  // `drops_space` is for the start of a text whose tokenizer puts a space
  // there, which is no part of the text.
  explicit TextStream(bool drops_space = false) : drops_space_(drops_space) {}

  // Returns the characters that `bytes` complete.
  std::string Add(std::string_view bytes);
  // Returns what was held back, now that no more will come.
  std::string Finish();

 private:
  // Leaves fewer than `least` bytes.
  std::string Take(size_t least);

  bool drops_space_;
  std::string pending_;
};

}  // namespace shardwright::generate

#endif  // SHARDWRIGHT_APP_GENERATE_TEXT_STREAM_H_
