// The forms in which data sets hold a chat. docs/data.md lists them.

#ifndef SHARDWRIGHT_DATA_ENCODING_CONVERSATIONS_H_
#define SHARDWRIGHT_DATA_ENCODING_CONVERSATIONS_H_

#include "absl/status/statusor.h"
#include "shardwright/data/chat/conversation.h"
#include "shardwright/data/encoding/columns.h"
#include "shardwright/data/encoding/encoding.h"

namespace shardwright::data {

// Each of these reads the row's `system`, `tools` and `chat_template_kwargs`
// too. `names` may rename the role and the content of a message.

// Reads a list of messages, in OpenAI's form or in ShareGPT's.
absl::StatusOr<chat::Conversation> ReadMessages(Columns& row,
                                                std::string_view column,
                                                const ColumnNames& names,
                                                ColumnUsage& usage);

// Reads `prompt` and `completion`, of which at least one is a list of messages.
absl::StatusOr<chat::Conversation> ReadPromptMessages(Columns& row,
                                                      const ColumnNames& names,
                                                      ColumnUsage& usage);

// Reads Alpaca's or Dolly's form, whose answer is in `answer_column`.
absl::StatusOr<chat::Conversation> ReadInstruction(
    Columns& row, std::string_view answer_column);

// The parts of the readers above, for a form that has several conversations.

// Returns the messages of a column, of which there is at least one. A string is
// a message from `role`.
absl::StatusOr<RowJson> ReadTurns(Columns& row, std::string_view column,
                                  std::string_view role,
                                  const ColumnNames& names, ColumnUsage& usage);
// Returns the messages of Alpaca's or Dolly's form that precede the answer.
absl::StatusOr<RowJson> ReadQuestion(Columns& row);
// Adds the row's `system`, `tools` and `chat_template_kwargs` to messages.
absl::StatusOr<chat::Conversation> ToConversation(Columns& row,
                                                  RowJson messages);

}  // namespace shardwright::data

#endif  // SHARDWRIGHT_DATA_ENCODING_CONVERSATIONS_H_
