// The texts that a template writes before and after the assistant's turns.

#ifndef SHARDWRIGHT_DATA_CHAT_DELIMITERS_H_
#define SHARDWRIGHT_DATA_CHAT_DELIMITERS_H_

#include <optional>
#include <string>

#include "shardwright/data/chat/forms.h"
#include "shardwright/data/chat/renderer.h"
#include "shardwright/data/tokenizer/tokenizer.h"

namespace shardwright::chat {

// Any of the strings may be empty, if the template has no such thing.
struct Delimiters {
  // What comes before a turn: "<|im_start|>assistant\n", or "[/INST]".
  std::string header;
  // What a generation prompt has after the header, such as "<think>\n".
  std::string opening;
  // What ends a tool's result, where the assistant goes on with no header.
  std::string result_end;

  // What ends an answer, and a turn of tool calls: "<|im_end|>".
  std::string stop;
  std::string call_stop;
  // What ends the last answer of a conversation, which may differ.
  std::string last_stop;
  // The line breaks after a stop, which TRL counts as part of the turn.
  std::string trailer;

  // Whether a turn has no end of its own, so the next role's token is its stop.
  bool stops_at_next_role = false;
  // Whether every conversation ends with a header, asked for or not.
  bool always_prompts = false;
};

// It is empty if the template does not show a plain question and answer.
std::optional<Delimiters> LearnDelimiters(const Probe& probe,
                                          const Forms& forms,
                                          const text::Tokenizer& tokenizer);

}  // namespace shardwright::chat

#endif  // SHARDWRIGHT_DATA_CHAT_DELIMITERS_H_
