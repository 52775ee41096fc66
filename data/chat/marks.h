// Where the messages' own texts lie in a rendered conversation.

#ifndef SHARDWRIGHT_DATA_CHAT_MARKS_H_
#define SHARDWRIGHT_DATA_CHAT_MARKS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "shardwright/data/chat/conversation.h"
#include "shardwright/data/chat/renderer.h"

namespace shardwright::chat {

inline constexpr std::string_view kThinkOpen = "<think>";
inline constexpr std::string_view kThinkClose = "</think>";

// The bytes [begin, end) of a rendering, which came from a message.
struct Mark {
  enum class Kind : uint8_t { kContent, kReasoning, kFunctionName };

  size_t begin = 0;
  size_t end = 0;
  size_t message = 0;
  Kind kind = Kind::kContent;
};

// In the order of the text. What lies between two marks is the template's own
// text, or the arguments of a tool call.
using Marks = std::vector<Mark>;

// `text` is the rendering of `inputs`. This renders them once more, with each
// message's texts between markers that `text` does not hold, so no user's text
// can pass for the template's. A text whose markers vanish was dropped, which
// is an error unless it is the reasoning of an earlier turn.
//
// The result is empty if the markers changed anything else. They stay in
// `inputs`.
absl::StatusOr<std::optional<Marks>> FindMarks(const Renderer& renderer,
                                               Json& inputs,
                                               std::string_view text);

// The length of the tag that `text` starts with, such as <|end|> or [/INST],
// or 0.
size_t TagLength(std::string_view text);

}  // namespace shardwright::chat

#endif  // SHARDWRIGHT_DATA_CHAT_MARKS_H_
