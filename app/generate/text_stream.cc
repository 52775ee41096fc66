#include "shardwright/app/generate/text_stream.h"

#include "shardwright/data/tokenizer/utf8.h"

namespace shardwright::generate {

std::string TextStream::Add(std::string_view bytes) {
  if (drops_space_ && !bytes.empty()) {
    if (bytes.front() == ' ') bytes.remove_prefix(1);
    drops_space_ = false;
  }
  pending_ += bytes;
  return Take(text::kMaxCharBytes);
}

std::string TextStream::Finish() { return Take(1); }

std::string TextStream::Take(size_t least) {
  std::string characters;
  while (true) {
    const size_t valid = text::ValidUtf8Size(pending_);
    characters.append(pending_, 0, valid);
    pending_.erase(0, valid);
    if (pending_.size() < least) return characters;
    characters += "\uFFFD";
    pending_.erase(0, 1);
  }
}

}  // namespace shardwright::generate
