// A conversation in the form of OpenAI's API, which chat templates read.

#ifndef SHARDWRIGHT_DATA_CHAT_CONVERSATION_H_
#define SHARDWRIGHT_DATA_CHAT_CONVERSATION_H_

#include <cstddef>

#include "nlohmann/json.hpp"

namespace shardwright::chat {

using Json = nlohmann::ordered_json;

struct Conversation {
  // A list of objects with a role and content. An assistant's message may have
  // tool_calls in place of content, and "weight": 0 or "train": false.
  Json messages;
  // A list of JSON schemas, that list as JSON text, or null.
  Json tools;
  // More variables for the template, as in chat_template_kwargs, or null.
  Json variables;
  // If it is not 0, this many messages are a prompt and have no targets.
  size_t prompt_messages = 0;
};

}  // namespace shardwright::chat

#endif  // SHARDWRIGHT_DATA_CHAT_CONVERSATION_H_
