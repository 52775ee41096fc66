#include "shardwright/data/chat/turns.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "shardwright/base/status.h"
#include "shardwright/data/chat/messages.h"

namespace shardwright::chat {
namespace {

// Where the first `part` that lies in text[from, to) ends.
std::optional<size_t> EndOf(std::string_view part, std::string_view text,
                            size_t from, size_t to) {
  if (part.empty()) return std::nullopt;
  const size_t at = text.substr(0, to).find(part, from);
  if (at == std::string_view::npos) return std::nullopt;
  return at + part.size();
}

// Passes what the generation prompt has after its header, if that is at `at`.
size_t SkipOpening(std::string_view text, size_t at, std::string_view opening) {
  if (!text.substr(at).starts_with(opening)) return at;
  at += opening.size();
  if (!opening.ends_with('\n')) return at;
  // More line breaks are one token with the prompt's.
  return std::min(text.find_first_not_of('\n', at), text.size());
}

// Where the model starts to write, after a header that ends at `at`. The
// message's own text starts at `own`, and `text` ends where the turn does.
size_t TurnStart(std::string_view text, size_t at, size_t own,
                 const Delimiters& delimiters) {
  const std::string& opening = delimiters.opening;
  if (const size_t after = SkipOpening(text, at, opening); after > at) {
    return after;
  }
  // With thinking turned off, the prompt closes the reasoning. As in TRL, any
  // that the turn has all the same is then part of the prompt.
  if (opening == kThinkClose && text.substr(at).starts_with(kThinkOpen)) {
    return EndOf(kThinkClose, text, at, text.size()).value_or(at);
  }
  // This is left where a template has dropped a turn's reasoning. TRL takes it
  // for a part of the header, except in GLM's templates.
  if (!delimiters.stops_at_next_role &&
      text.substr(0, at).ends_with(delimiters.header) &&
      at + kThinkClose.size() <= own &&
      text.substr(at).starts_with(kThinkClose)) {
    return at + kThinkClose.size();
  }
  return at;
}

size_t SkipTrailer(std::string_view text, size_t at,
                   const Delimiters& delimiters) {
  return text.substr(at).starts_with(delimiters.trailer)
             ? at + delimiters.trailer.size()
             : at;
}

// Looks at the gaps before and after each run of one message's marks.
class TurnFinder {
 public:
  TurnFinder(std::string_view text, const Json& messages, const Marks& marks,
             const Delimiters& delimiters)
      : text_(text),
        messages_(&messages),
        marks_(&marks),
        delimiters_(&delimiters) {}

  absl::StatusOr<std::vector<Turn>> Find() {
    for (size_t first = 0, last = 0; first < marks_->size(); first = ++last) {
      const size_t message = mark(first).message;
      while (last + 1 < marks_->size() && mark(last + 1).message == message) {
        ++last;
      }
      if (!FromAssistant(first)) continue;
      const std::optional<size_t> begin = Begin(first);
      const std::optional<size_t> end = End(last);
      if (!begin || !end) {
        return Invalid("the chat template does not show where ",
                       NameMessage(*messages_, message),
                       begin ? " ends" : " starts");
      }
      turns_.push_back({TurnStart(text_.substr(0, *end), std::min(*begin, *end),
                                  mark(first).begin, *delimiters_),
                        *end, message});
    }
    return std::move(turns_);
  }

 private:
  const Mark& mark(size_t index) const { return (*marks_)[index]; }
  const Json& message(size_t index) const {
    return (*messages_)[mark(index).message];
  }
  bool FromAssistant(size_t index) const {
    return index < marks_->size() && IsAssistant(message(index));
  }

  // Where the header ends.
  std::optional<size_t> Begin(size_t first) const {
    const size_t own = mark(first).begin;
    const size_t from = first == 0 ? 0 : mark(first - 1).end;
    const size_t index = mark(first).message;
    // Gemma 4 writes a message's text after the results of its calls.
    if (!turns_.empty() && turns_.back().message == index) return own;
    const bool goes_on = first > 0 && FromAssistant(first - 1);
    // A header may start with the stop of the turn before it.
    const size_t stop = delimiters_->stop.size() + delimiters_->trailer.size();
    const size_t after =
        goes_on ? std::max(from + stop, turns_.back().end) - stop : from;
    std::optional<size_t> begin = EndOf(delimiters_->header, text_, after, own);
    // After a call there may be a result that has no text to mark.
    if (!begin && goes_on &&
        (mark(first - 1).message + 1 == index ||
         mark(first - 1).kind != Mark::Kind::kFunctionName)) {
      return turns_.back().end;
    }
    if (!begin && first > 0 &&
        (goes_on || RoleOf(message(first - 1)) == "tool")) {
      begin = EndOf(delimiters_->result_end, text_, after, own);
    }
    if (!begin && from == own && first > 0) begin = own;
    return begin;
  }

  // The end of the stop after the last call, whose arguments may hold stops.
  std::optional<size_t> CallEnd(std::string_view stop, size_t last,
                                size_t limit) const {
    const std::string arguments =
        ToJsonText(FunctionOf(message(last)["tool_calls"].back())["arguments"]);
    std::optional<size_t> end = EndOf(stop, text_, mark(last).end, limit);
    size_t at = 0;
    while (end) {
      const auto inner = EndOf(stop, arguments, at, arguments.size());
      const auto next = inner ? EndOf(stop, text_, *end, limit) : std::nullopt;
      if (!inner || !next) break;
      at = *inner;
      end = next;
    }
    return end;
  }

  std::optional<size_t> End(size_t last) const {
    const Delimiters& d = *delimiters_;
    const size_t own = mark(last).end;
    const bool final = last + 1 == marks_->size();
    const size_t limit = final ? text_.size() : mark(last + 1).begin;
    if (final && mark(last).message + 1 == messages_->size() &&
        !d.always_prompts) {
      return std::max(own, text_.find_last_not_of(' ') + 1);
    }
    const bool calls = mark(last).kind == Mark::Kind::kFunctionName;
    std::optional<size_t> end;
    if (calls) end = CallEnd(d.call_stop, last, limit);
    if (!end) {
      end = calls ? CallEnd(d.stop, last, limit)
                  : EndOf(d.stop, text_, own, limit);
    }
    if (end) return SkipTrailer(text_.substr(0, limit), *end, d);
    if (FromAssistant(last + 1)) {
      const std::optional<size_t> header = EndOf(d.header, text_, own, limit);
      return header ? *header - d.header.size() : limit;
    }
    if (calls) return std::nullopt;
    if (d.stops_at_next_role) return own + TagLength(text_.substr(own));
    if (d.stop.empty()) return own;
    return std::nullopt;
  }

  std::string_view text_;
  const Json* messages_;
  const Marks* marks_;
  const Delimiters* delimiters_;
  std::vector<Turn> turns_;
};

// The end of a block, or of the stop or line break that the template left
// outside it. text[own, limit) is the template's own, and the block ends in it.
size_t EndWithStop(std::string_view text, size_t own, size_t end, size_t limit,
                   const Delimiters& delimiters) {
  const std::string_view inside =
      absl::StripTrailingAsciiWhitespace(text.substr(own, end - own));
  const std::string_view outside =
      absl::StripLeadingAsciiWhitespace(text.substr(end, limit - end));
  const auto stops = {&delimiters.stop, &delimiters.call_stop,
                      &delimiters.last_stop};
  for (const std::string* stop : stops) {
    if (!stop->empty() && inside.ends_with(*stop)) {
      const bool is_bare = own + inside.size() == end;
      return is_bare ? SkipTrailer(text.substr(0, limit), end, delimiters)
                     : end;
    }
  }
  // Only closing tags may come between the block and its stop.
  for (std::string_view rest = outside; !rest.empty();) {
    for (const std::string* stop : stops) {
      if (!stop->empty() && rest.starts_with(*stop)) {
        return SkipTrailer(text.substr(0, limit),
                           limit - rest.size() + stop->size(), delimiters);
      }
    }
    const size_t tag = TagLength(rest);
    if (tag == 0) break;
    rest = absl::StripLeadingAsciiWhitespace(rest.substr(tag));
  }
  return end;
}

// Where the model starts to write in a block that starts at `at`.
size_t SkipPrompt(std::string_view text, size_t at, size_t own,
                  const Delimiters& delimiters) {
  const std::string& header = delimiters.header;
  if (header.empty()) return at;
  if (at + header.size() <= own && text.substr(at).starts_with(header)) {
    return TurnStart(text, at + header.size(), own, delimiters);
  }
  return text.substr(0, at).ends_with(header)
             ? SkipOpening(text, at, delimiters.opening)
             : at;
}

}  // namespace

absl::StatusOr<std::vector<Turn>> InferTurns(std::string_view text,
                                             const Json& messages,
                                             const Marks& marks,
                                             const Delimiters& delimiters) {
  return TurnFinder(text, messages, marks, delimiters).Find();
}

std::vector<Turn> TaggedTurns(const Rendering& rendering, const Json& messages,
                              const Marks& marks,
                              const Delimiters& delimiters) {
  const std::string_view text = rendering.text;
  const std::vector<text::ByteSpan>& blocks = rendering.generation;
  std::vector<Turn> turns;
  for (size_t i = 0; i < blocks.size(); ++i) {
    Turn turn{.begin = blocks[i].begin, .end = blocks[i].end};
    // The first mark that ends after the block's start, and the first that
    // starts after the block.
    const auto first =
        std::ranges::upper_bound(marks, turn.begin, {}, &Mark::end);
    const auto next =
        std::ranges::lower_bound(marks, turn.end, {}, &Mark::begin);
    size_t own = turn.begin;
    if (next != marks.begin()) {
      const Mark& before = *(next - 1);
      own = std::clamp(before.end, turn.begin, turn.end);
      // A block with no mark belongs to the assistant's message next to it.
      const bool ahead = before.end <= turn.begin && next != marks.end() &&
                         !IsAssistant(messages[before.message]);
      turn.message = ahead ? next->message : before.message;
    } else if (next != marks.end()) {
      turn.message = next->message;
    }

    size_t limit = i + 1 < blocks.size() ? blocks[i + 1].begin : text.size();
    if (next != marks.end()) limit = std::min(limit, next->begin);
    turn.end =
        EndWithStop(text, own, turn.end, std::max(limit, turn.end), delimiters);

    const size_t first_text =
        std::min(first == marks.end() ? turn.end : first->begin, turn.end);
    turn.begin = SkipPrompt(text.substr(0, turn.end), turn.begin, first_text,
                            delimiters);
    turns.push_back(turn);
  }
  return turns;
}

}  // namespace shardwright::chat
