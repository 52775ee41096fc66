#include "shardwright/data/chat/targets.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "shardwright/base/status.h"
#include "shardwright/data/chat/messages.h"
#include "shardwright/data/chat/turns.h"

namespace shardwright::chat {
namespace {

constexpr std::string_view kRewritesText =
    "what the chat template writes depends on the messages' exact text";

absl::Status InDoubt(std::string_view reason) {
  return Invalid("cannot tell which tokens are the assistant's: ", reason,
                 "; put {% generation %} and {% endgeneration %} round its "
                 "turns in a copy of the template and set data.chat_template "
                 "to that, or set data.train_on=all");
}

// Whether each message is to be trained on.
std::vector<bool> ChooseMessages(const Json& messages, const TargetRule& rule) {
  size_t first = rule.prompt_messages;
  if (rule.train_on == TrainOn::kLast) {
    for (size_t i = first; i < messages.size(); ++i) {
      if (IsAssistant(messages[i])) first = i;
    }
  }
  std::vector<bool> chosen(messages.size());
  for (size_t i = first; i < messages.size(); ++i) {
    chosen[i] = IsTrained(messages[i]);
  }
  return chosen;
}

// `by_message` says that the caller needs to know each turn's message.
absl::StatusOr<std::vector<Turn>> FindTurns(const RenderedChat& chat,
                                            bool tagged, bool by_message) {
  const std::optional<Delimiters>& delimiters = chat.profile->delimiters;
  if (tagged) {
    if (!chat.marks && by_message) {
      return Invalid("cannot tell one of the assistant's turns from another: ",
                     kRewritesText, "; train on all of its turns");
    }
    return TaggedTurns(chat.rendering, chat.messages,
                       chat.marks.value_or(Marks()),
                       delimiters.value_or(Delimiters()));
  }
  if (!chat.marks) return InDoubt(kRewritesText);
  if (!delimiters) {
    return InDoubt("the chat template fails on a plain question and answer");
  }
  auto turns =
      InferTurns(chat.rendering.text, chat.messages, *chat.marks, *delimiters);
  if (!turns.ok()) return InDoubt(turns.status().message());
  return turns;
}

class Labeller {
 public:
  Labeller(const RenderedChat& chat, const TargetRule& rule)
      : chat_(&chat),
        rule_(rule),
        chosen_(ChooseMessages(chat.messages, rule)) {}

  absl::StatusOr<EncodedChat> Encode(const text::Tokenizer& tokenizer) {
    SW_RETURN_IF_ERROR(tokenizer.EncodeWithOffsets(chat_->rendering.text,
                                                   encoded_.ids, spans_));
    encoded_.is_target.resize(encoded_.ids.size());
    SW_ASSIGN_OR_RETURN(const std::optional<size_t> start,
                        CompletionStart(tokenizer));
    const Json& messages = chat_->messages;
    const bool one_answer = rule_.prompt_messages + 1 == messages.size() &&
                            IsAssistant(messages.back()) && chosen_.back();
    if (start && (rule_.train_on == TrainOn::kAll ||
                  (one_answer && rule_.prompt_messages > 0))) {
      for (size_t i = *start; i < spans_.size(); ++i) {
        encoded_.is_target[i] = true;
      }
      SW_RETURN_IF_ERROR(RemoveUntrained());
    } else {
      SW_RETURN_IF_ERROR(AddTurns());
    }
    return std::move(encoded_);
  }

 private:
  // The first token in which the prompt alone differs from the whole, as in
  // TRL. It is empty if that is inside one of the prompt's messages, which the
  // template has then rewritten.
  absl::StatusOr<std::optional<size_t>> CompletionStart(
      const text::Tokenizer& tokenizer) const {
    if (!chat_->prompt) return 0;
    std::vector<int32_t> prompt;
    SW_RETURN_IF_ERROR(tokenizer.Encode(*chat_->prompt, prompt));
    const size_t start =
        std::ranges::mismatch(prompt, encoded_.ids).in1 - prompt.begin();
    if (start == prompt.size() || start == spans_.size()) return start;
    if (!chat_->marks) return std::nullopt;
    for (const Mark& mark : *chat_->marks) {
      if (mark.message < rule_.prompt_messages &&
          mark.end > spans_[start].end) {
        return std::nullopt;
      }
    }
    return start;
  }

  void Set(size_t begin, size_t end, bool is_target) {
    if (begin >= end) return;
    for (size_t i =
             std::ranges::upper_bound(spans_, begin, {}, &text::ByteSpan::end) -
             spans_.begin();
         i < spans_.size() && spans_[i].begin < end; ++i) {
      encoded_.is_target[i] = is_target;
    }
  }

  absl::Status AddTurns() {
    bool all_chosen = true;
    for (size_t i = 0; i < chosen_.size(); ++i) {
      all_chosen &= chosen_[i] || !IsAssistant(chat_->messages[i]);
    }
    SW_ASSIGN_OR_RETURN(const std::vector<Turn> turns,
                        FindTurns(*chat_, rule_.tagged, !all_chosen));
    for (const Turn& turn : turns) {
      if (all_chosen || chosen_[turn.message]) Set(turn.begin, turn.end, true);
    }
    if (rule_.train_on == TrainOn::kAll) SetTexts(true);
    return absl::OkStatus();
  }

  absl::Status RemoveUntrained() {
    if (std::ranges::all_of(chat_->messages, IsTrained))
      return absl::OkStatus();
    if (!chat_->marks) {
      return Invalid("cannot leave out a message for its weight: ",
                     kRewritesText);
    }
    SW_ASSIGN_OR_RETURN(const std::vector<Turn> turns,
                        FindTurns(*chat_, rule_.tagged, true));
    for (const Turn& turn : turns) {
      if (!IsTrained(chat_->messages[turn.message])) {
        Set(turn.begin, turn.end, false);
      }
    }
    SetTexts(false);
    return absl::OkStatus();
  }

  // Adds the own texts of the chosen messages, or removes those of the others.
  void SetTexts(bool is_target) {
    if (!chat_->marks) return;
    for (const Mark& mark : *chat_->marks) {
      if (chosen_[mark.message] == is_target) {
        Set(mark.begin, mark.end, is_target);
      }
    }
  }

  const RenderedChat* chat_;
  TargetRule rule_;
  std::vector<bool> chosen_;
  EncodedChat encoded_;
  std::vector<text::ByteSpan> spans_;  // One for each id.
};

}  // namespace

absl::StatusOr<EncodedChat> EncodeWithTargets(
    const RenderedChat& chat, const TargetRule& rule,
    const text::Tokenizer& tokenizer) {
  return Labeller(chat, rule).Encode(tokenizer);
}

}  // namespace shardwright::chat
