// Checks of a conversation that hold whatever the template is.

#ifndef SHARDWRIGHT_DATA_CHAT_MESSAGES_H_
#define SHARDWRIGHT_DATA_CHAT_MESSAGES_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "shardwright/data/chat/conversation.h"

namespace shardwright::chat {

// Refuses a conversation that is malformed or is not all text. Afterwards the
// tools are a list or null, tool_calls is never an empty list, and each call
// has a name and arguments. The functions below expect such messages.
absl::Status Normalize(Conversation& conversation);

const std::string& RoleOf(const Json& message);
bool IsAssistant(const Json& message);
bool HasCalls(const Json& message);

// False if the message has "weight": 0 or "train": false.
bool IsTrained(const Json& message);

// Json::empty is false for every string.
bool IsEmptyText(const Json& value);

// Whether `content` is a list of typed parts, and not a tool's own data.
bool IsParts(const Json& content);

// The object with the name, in a tool or a call. It may be wrapped or bare.
template <typename MaybeConstJson>
MaybeConstJson& FunctionOf(MaybeConstJson& tool) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): it is a view.
  return tool.contains("function") ? tool["function"] : tool;
}

// "message 3 (user)", for errors. `index` counts from 0.
std::string NameMessage(const Json& messages, size_t index);

// Parses JSON that a record holds as a string, and keeps the order of keys.
absl::StatusOr<Json> ParseEmbedded(std::string_view text);

// Writes `value` on one line, with the spaces of Python's json.dumps.
std::string ToJsonText(const Json& value);

}  // namespace shardwright::chat

#endif  // SHARDWRIGHT_DATA_CHAT_MESSAGES_H_
