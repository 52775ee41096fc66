#include "shardwright/data/chat/delimiters.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "shardwright/data/chat/marks.h"

namespace shardwright::chat {
namespace {

using text::ByteSpan;
using MaybeText = std::optional<std::string>;

// What `text` has after `from`, up to `to` or else to its end.
MaybeText Between(const MaybeText& text, std::string_view from,
                  std::string_view to = {}) {
  if (!text) return std::nullopt;
  size_t begin = text->rfind(from);
  if (begin == std::string::npos) return std::nullopt;
  begin += from.size();
  const size_t end = to.empty() ? text->size() : text->find(to, begin);
  if (end == std::string::npos) return std::nullopt;
  return text->substr(begin, end - begin);
}

std::string_view BeforeThinking(std::string_view text) {
  return text.substr(0,
                     std::min(text.find(kThinkOpen), text.find(kThinkClose)));
}

std::string_view WithoutEndSpaces(std::string_view text) {
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

class DelimiterLearner {
 public:
  DelimiterLearner(const Probe& probe, const Forms& forms,
                   const text::Tokenizer& tokenizer)
      : probe_(&probe),
        tokenizer_(&tokenizer),
        question_(forms.Adapted(Probe::Message("user", Probe::kQuestion))),
        answer_(forms.Adapted(Probe::Message("assistant", Probe::kAnswer))),
        next_question_(
            forms.Adapted(Probe::Message("user", Probe::kNextQuestion))),
        next_answer_(
            forms.Adapted(Probe::Message("assistant", Probe::kNextAnswer))),
        call_(forms.Adapted(Probe::Call())),
        result_(forms.Adapted(Probe::Result(Probe::kResult))) {}

  std::optional<Delimiters> Learn() {
    const MaybeText one_turn = probe_->Render({question_, answer_});
    const MaybeText two_turns =
        probe_->Render({question_, answer_, next_question_, next_answer_});
    const MaybeText lead = Between(one_turn, Probe::kQuestion, Probe::kAnswer);
    const MaybeText tail = Between(one_turn, Probe::kAnswer);
    if (!lead || !tail) return std::nullopt;
    LearnHeader(*lead, two_turns);
    LearnStop(*tail, Between(two_turns, Probe::kAnswer, Probe::kNextQuestion)
                         .value_or(*tail));
    LearnToolUse();
    return found_;
  }

 private:
  // The added tokens in `text`, and what looks like one, in order.
  std::vector<ByteSpan> Tags(std::string_view text) const {
    std::vector<int32_t> ids;
    tokenizer_->Encode(text, ids).IgnoreError();
    std::vector<std::string> added;
    for (const int32_t id : ids) {
      std::string token = tokenizer_->Decode(id);
      if (tokenizer_->Find(token) == id &&
          !absl::StripAsciiWhitespace(token).empty()) {
        added.push_back(std::move(token));
      }
    }
    std::vector<ByteSpan> tags;
    auto next = added.begin();
    for (size_t at = 0; at < text.size();) {
      const std::string_view rest = text.substr(at);
      const size_t length = next != added.end() && rest.starts_with(*next)
                                ? (next++)->size()
                                : TagLength(rest);
      if (length > 0) tags.push_back({at, at + length});
      at += std::max<size_t>(length, 1);
    }
    return tags;
  }

  std::string FirstTag(std::string_view text) const {
    const std::vector<ByteSpan> tags = Tags(text);
    if (tags.empty()) return "";
    return std::string(text.substr(tags[0].begin, tags[0].end - tags[0].begin));
  }

  // All of `text` if it has no tag.
  std::string FromLastTag(std::string_view text) const {
    const std::vector<ByteSpan> tags = Tags(text);
    return std::string(text.substr(tags.empty() ? 0 : tags.back().begin));
  }

  // The start that both have, without a part of a tag at its end.
  std::string_view Shared(std::string_view a, std::string_view b) const {
    size_t size = std::ranges::mismatch(a, b).in1 - a.begin();
    for (const std::string_view text : {a, b}) {
      for (const ByteSpan tag : Tags(text)) {
        if (tag.begin < size && size < tag.end) size = tag.begin;
      }
    }
    return a.substr(0, size);
  }

  // The header is what the generation prompt shares with every kind of turn.
  // `lead` lies between a question and the last answer.
  void LearnHeader(const std::string& lead, const MaybeText& two_turns) {
    const std::vector<Json> asked(1, question_);
    const std::string closed =
        Between(probe_->Render(asked), Probe::kQuestion).value_or("");
    const std::string prompted =
        Between(probe_->Render(asked, true), Probe::kQuestion).value_or(closed);
    const bool has_prompt = prompted != closed;

    std::string_view shared = BeforeThinking(lead);
    for (const MaybeText& other :
         {Between(two_turns, Probe::kQuestion, Probe::kAnswer),
          Between(probe_->Render({question_, call_}), Probe::kQuestion,
                  Probe::kArgument)}) {
      if (other) shared = Shared(shared, *other);
    }
    // A space before the answer is part of its first token.
    shared = WithoutEndSpaces(has_prompt ? Shared(shared, prompted) : shared);
    if (has_prompt) found_.opening = prompted.substr(shared.size());

    // The end of the question is left out, as other roles may end otherwise.
    std::string_view header = absl::StripLeadingAsciiWhitespace(
        shared.substr(Shared(shared, closed).size()));
    if (header.empty()) header = absl::StripLeadingAsciiWhitespace(shared);
    found_.header = header.empty() ? shared : header;
    if (found_.opening == " ") found_.opening.clear();
  }

  // `tail` follows the last answer, and `gap` lies between an answer and the
  // next question.
  void LearnStop(std::string_view tail, std::string_view gap) {
    const std::string_view ending = absl::StripAsciiWhitespace(tail);
    if (ending.empty()) {
      // A tag with a role's name after it also starts the assistant's turns, so
      // it is no place to stop.
      const std::string tag = FirstTag(gap);
      if (absl::StripAsciiWhitespace(gap) == tag) found_.stop = tag;
      found_.last_stop = found_.stop;
      found_.stops_at_next_role = !found_.stop.empty();
      return;
    }
    const bool ends_alike =
        absl::StripLeadingAsciiWhitespace(gap).starts_with(ending);
    found_.stop = ends_alike ? FromLastTag(ending) : FirstTag(gap);
    found_.always_prompts = !ends_alike && !found_.header.empty() &&
                            absl::StrContains(tail, found_.header);
    found_.last_stop = ends_alike ? found_.stop : FirstTag(ending);
    if (found_.stop.empty()) return;
    const std::string_view turn_end = ends_alike ? Shared(tail, gap) : gap;
    const size_t stop = turn_end.find(found_.stop);
    if (stop == std::string_view::npos) return;
    const std::string_view rest = turn_end.substr(stop + found_.stop.size());
    found_.trailer = rest.substr(0, rest.find_first_not_of('\n'));
  }

  void LearnToolUse() {
    found_.call_stop = found_.stop;
    const MaybeText used =
        probe_->Render({question_, call_, result_, next_answer_});
    if (const MaybeText lead =
            Between(used, Probe::kResult, Probe::kNextAnswer)) {
      found_.result_end = FromLastTag(WithoutEndSpaces(BeforeThinking(*lead)));
    }
    const MaybeText gap = Between(used, Probe::kArgument, Probe::kResult);
    const MaybeText tail =
        Between(probe_->Render({question_, call_}), Probe::kArgument);
    if (!gap || !tail) return;
    const std::string_view ending = absl::StripTrailingAsciiWhitespace(*tail);
    if (!gap->starts_with(ending)) return;
    if (found_.stops_at_next_role) {
      found_.call_stop = FirstTag(gap->substr(ending.size()));
    } else if (!Tags(ending).empty()) {
      found_.call_stop = FromLastTag(ending);
    }
  }

  const Probe* probe_;
  const text::Tokenizer* tokenizer_;
  Json question_, answer_, next_question_, next_answer_, call_, result_;
  Delimiters found_;
};

}  // namespace

std::optional<Delimiters> LearnDelimiters(const Probe& probe,
                                          const Forms& forms,
                                          const text::Tokenizer& tokenizer) {
  return DelimiterLearner(probe, forms, tokenizer).Learn();
}

}  // namespace shardwright::chat
