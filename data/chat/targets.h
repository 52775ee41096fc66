// Which tokens of a rendered conversation are trained on.

#ifndef SHARDWRIGHT_DATA_CHAT_TARGETS_H_
#define SHARDWRIGHT_DATA_CHAT_TARGETS_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "shardwright/data/chat/chat_template.h"
#include "shardwright/data/chat/encoder.h"
#include "shardwright/data/tokenizer/tokenizer.h"

namespace shardwright::chat {

struct TargetRule {
  TrainOn train_on = TrainOn::kAssistant;
  size_t prompt_messages = 0;
  bool tagged = false;  // Whether the template has generation tags.
};

// A token is a target if any byte of it is, as in transformers' mask.
absl::StatusOr<EncodedChat> EncodeWithTargets(const RenderedChat& chat,
                                              const TargetRule& rule,
                                              const text::Tokenizer& tokenizer);

}  // namespace shardwright::chat

#endif  // SHARDWRIGHT_DATA_CHAT_TARGETS_H_
