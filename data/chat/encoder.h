// A conversation to token ids and targets, through a model's chat template.

#ifndef SHARDWRIGHT_DATA_CHAT_ENCODER_H_
#define SHARDWRIGHT_DATA_CHAT_ENCODER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/civil_time.h"
#include "shardwright/data/chat/conversation.h"
#include "shardwright/data/chat/template_files.h"
#include "shardwright/data/tokenizer/tokenizer.h"

namespace shardwright::chat {

enum class TrainOn : uint8_t {
  kAssistant,  // Each turn of the assistant, with the token that ends it.
  kLast,       // Only the last such turn.
  kAll,        // Every token that is not in the prompt.
};

struct EncodedChat {
  std::vector<int32_t> ids;
  std::vector<bool> is_target;  // One for each id. There may be no target.
};

// Copies share one state, and every method is safe from many threads.
class Encoder {
 public:
  // `folder` is where `files` came from, for errors. `today` is the date that
  // templates see. The error is kNotFound if `files` hold no template.
  static absl::StatusOr<Encoder> Create(const Files& files,
                                        std::string_view folder,
                                        text::Tokenizer tokenizer,
                                        absl::CivilDay today);

  // The ids are those of transformers' apply_chat_template. A conversation that
  // the template would lose a part of, or whose targets are in doubt, is
  // kInvalidArgument. Move the conversation in, to save a copy.
  absl::StatusOr<EncodedChat> Encode(Conversation conversation,
                                     TrainOn train_on) const;

  // The text of a conversation, which is refused if a part would be lost.
  absl::StatusOr<std::string> Render(Conversation conversation,
                                     bool add_generation_prompt) const;

  // The tokens at which the assistant stops, after an answer and after a tool
  // call. It is empty if the template has no such token.
  std::vector<int32_t> end_of_turn_tokens() const;

  // Whether the text may depend on `today`.
  bool reads_clock() const;

  // All that decides the output, apart from the tokenizer and the date.
  const std::string& identity() const;

 private:
  struct State;

  explicit Encoder(std::shared_ptr<const State> state)
      : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace shardwright::chat

#endif  // SHARDWRIGHT_DATA_CHAT_ENCODER_H_
