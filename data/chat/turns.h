// The spans of a rendered conversation that the assistant wrote.

#ifndef SHARDWRIGHT_DATA_CHAT_TURNS_H_
#define SHARDWRIGHT_DATA_CHAT_TURNS_H_

#include <cstddef>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/data/chat/conversation.h"
#include "shardwright/data/chat/delimiters.h"
#include "shardwright/data/chat/marks.h"
#include "shardwright/data/chat/renderer.h"

namespace shardwright::chat {

// The bytes [begin, end), from after the generation prompt through the token
// that ends the turn. A message may have several.
struct Turn {
  size_t begin = 0;
  size_t end = 0;
  size_t message = 0;
};

// For a template without generation tags. Delimiters are looked for only
// between marks. An error says what is in doubt.
absl::StatusOr<std::vector<Turn>> InferTurns(std::string_view text,
                                             const Json& messages,
                                             const Marks& marks,
                                             const Delimiters& delimiters);

// For a template with generation tags. A block loses a generation prompt that
// it starts with, and gains the stop that follows it. With no marks, each
// turn's message is 0.
std::vector<Turn> TaggedTurns(const Rendering& rendering, const Json& messages,
                              const Marks& marks, const Delimiters& delimiters);

}  // namespace shardwright::chat

#endif  // SHARDWRIGHT_DATA_CHAT_TURNS_H_
