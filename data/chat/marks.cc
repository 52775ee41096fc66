#include "shardwright/data/chat/marks.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "shardwright/base/status.h"
#include "shardwright/data/chat/messages.h"

namespace shardwright::chat {
namespace {

// A marker is a key, the number of a slot, and one of these. All are ASCII
// with no letters, so JSON's escapes and a change of case leave them alone.
constexpr char kOpens = '(';
constexpr char kCloses = ')';

constexpr size_t kMaxTagBytes = 64;

// A key that `text` does not hold. Its first character occurs once in a
// marker, so no text can join a part of a marker to make another.
std::string ChooseKey(std::string_view text) {
  std::string key = "~0^";
  for (size_t salt = 0; absl::StrContains(text, key); ++salt) {
    key = absl::StrCat("~", std::hash<std::string_view>()(text) + salt, "^");
  }
  return key;
}

// The length of the white space that `text` starts or ends with. It is
// Python's white space, which a template's `trim` removes.
size_t SpaceLength(std::string_view text, bool at_end) {
  static constexpr std::string_view kWide[] = {
      "\u0085", "\u00a0", "\u1680", "\u2000", "\u2001", "\u2002", "\u2003",
      "\u2004", "\u2005", "\u2006", "\u2007", "\u2008", "\u2009", "\u200a",
      "\u2028", "\u2029", "\u202f", "\u205f", "\u3000"};
  if (text.empty()) return 0;
  const unsigned char c = at_end ? text.back() : text.front();
  if (c < 0x80)
    return absl::ascii_isspace(c) || (c >= 0x1c && c < 0x20) ? 1 : 0;
  for (const std::string_view space : kWide) {
    if (at_end ? text.ends_with(space) : text.starts_with(space)) {
      return space.size();
    }
  }
  return 0;
}

std::string_view Trim(std::string_view text) {
  while (const size_t n = SpaceLength(text, false)) text.remove_prefix(n);
  while (const size_t n = SpaceLength(text, true)) text.remove_suffix(n);
  return text;
}

// Templates cut an answer at these tags and trim the pieces.
std::string_view InsideThinkTags(std::string_view text) {
  while (absl::ConsumePrefix(&text, kThinkOpen) ||
         absl::ConsumePrefix(&text, kThinkClose) ||
         absl::ConsumeSuffix(&text, kThinkClose)) {
    text = Trim(text);
  }
  return text;
}

// Templates ask whether a user's text starts or ends with a tag, such as
// <tool_response>, or ends with a switch, such as /nothink.
std::string_view InsideOuterTags(std::string_view text) {
  text.remove_prefix(TagLength(text));
  size_t last = text.rfind('<');
  if (last == std::string_view::npos ||
      TagLength(text.substr(last)) != text.size() - last) {
    last = text.find_last_not_of("abcdefghijklmnopqrstuvwxyz_");
    if (last == std::string_view::npos || text[last] != '/') return text;
  }
  return text.substr(0, last);
}

// One text of a message, which has been put between markers.
struct Slot {
  size_t message = 0;
  Mark::Kind kind = Mark::Kind::kContent;
  bool from_assistant = false;
  bool blank = false;
  // What was left outside the markers, apart from white space at the ends.
  std::string before;
  std::string after;
  // What the rendering showed.
  std::optional<size_t> opened_at;
  bool opened = false;
  bool closed = false;
};

class Marking {
 public:
  explicit Marking(std::string key) : key_(std::move(key)) {}

  void Insert(Json& messages) {
    for (size_t i = 0; i < messages.size(); ++i)
      InsertInMessage(messages[i], i);
  }

  // Takes the markers out of `marked`. It is empty unless that leaves `text`.
  std::optional<Marks> Read(std::string_view marked, std::string_view text);

  const std::vector<Slot>& slots() const { return slots_; }

  std::string Marker(size_t slot, char side) const {
    return absl::StrCat(key_, slot, std::string_view(&side, 1));
  }

 private:
  void InsertInMessage(Json& message, size_t index);
  void InsertInStrings(Json& value, const Slot& like, bool even_blank);
  void InsertInString(std::string& text, Slot slot, bool even_blank);

  std::string key_;
  std::vector<Slot> slots_;
};

void Marking::InsertInString(std::string& text, Slot slot, bool even_blank) {
  const std::string_view trimmed = Trim(text);
  std::string_view inner = trimmed;
  if (slot.kind == Mark::Kind::kContent) {
    inner =
        slot.from_assistant ? InsideThinkTags(inner) : InsideOuterTags(inner);
  }
  slot.blank = slot.from_assistant ? inner.empty() : trimmed.empty();
  if (slot.blank && !even_blank) return;
  if (inner.empty()) inner = trimmed;
  const size_t begin = inner.data() - text.data();
  const size_t lead = inner.data() - trimmed.data();
  slot.before = trimmed.substr(0, lead);
  slot.after = trimmed.substr(lead + inner.size());
  const std::string_view whole = text;
  text = absl::StrCat(whole.substr(0, begin), Marker(slots_.size(), kOpens),
                      inner, Marker(slots_.size(), kCloses),
                      whole.substr(begin + inner.size()));
  slots_.push_back(std::move(slot));
}

void Marking::InsertInStrings(Json& value, const Slot& like, bool even_blank) {
  if (value.is_string()) {
    InsertInString(value.get_ref<std::string&>(), like, even_blank);
  } else if (value.is_structured()) {
    for (Json& member : value) InsertInStrings(member, like, false);
  }
}

void Marking::InsertInMessage(Json& message, size_t index) {
  Slot slot{.message = index, .from_assistant = IsAssistant(message)};
  // Templates leave out an empty system message, or empty text beside calls.
  const bool even_blank = !HasCalls(message) && RoleOf(message) != "system";
  if (const auto content = message.find("content"); content != message.end()) {
    if (IsParts(*content)) {
      for (Json& part : *content) {
        InsertInStrings(part["text"], slot, even_blank && content->size() == 1);
      }
    } else {
      InsertInStrings(*content, slot, even_blank);
    }
  }
  if (!slot.from_assistant) return;
  slot.kind = Mark::Kind::kReasoning;
  for (const char* name : {"reasoning_content", "reasoning", "thinking"}) {
    if (const auto reasoning = message.find(name);
        reasoning != message.end() && reasoning->is_string()) {
      InsertInStrings(*reasoning, slot, false);
    }
  }
  if (!HasCalls(message)) return;
  slot.kind = Mark::Kind::kFunctionName;
  for (Json& call : message["tool_calls"]) {
    InsertInStrings(FunctionOf(call)["name"], slot, true);
  }
}

std::optional<Marks> Marking::Read(std::string_view marked,
                                   std::string_view text) {
  Marks marks;
  bool same = true;
  size_t position = 0;  // In `text`, as long as the two are the same.
  while (true) {
    const std::string_view plain = marked.substr(0, marked.find(key_));
    same = same && text.substr(position).starts_with(plain);
    position += plain.size();
    if (plain.size() == marked.size()) break;
    marked.remove_prefix(plain.size() + key_.size());
    size_t index = slots_.size();
    marked.remove_prefix(
        std::from_chars(marked.data(), marked.data() + marked.size(), index)
            .ptr -
        marked.data());
    if (index >= slots_.size() || marked.empty()) {
      same = false;
      continue;
    }
    Slot& slot = slots_[index];
    const bool opens = marked.front() == kOpens;
    marked.remove_prefix(1);
    if (opens) {
      slot.opened = true;
      slot.opened_at = position;
      continue;
    }
    // The name of a function may come again, in the header of its result.
    if (std::exchange(slot.closed, true) && slot.from_assistant) continue;
    if (!same) continue;
    Mark mark{.begin = slot.opened_at.value_or(position),
              .end = position,
              .message = slot.message,
              .kind = slot.kind};
    slot.opened_at.reset();
    if (text.substr(0, mark.begin).ends_with(slot.before)) {
      mark.begin -= slot.before.size();
    }
    if (text.substr(mark.end).starts_with(slot.after)) {
      mark.end += slot.after.size();
    }
    if (!marks.empty()) mark.begin = std::max(mark.begin, marks.back().end);
    mark.end = std::max(mark.begin, mark.end);
    marks.push_back(mark);
  }
  if (!same || position != text.size()) return std::nullopt;
  return marks;
}

// Whether the template shows a slot when its message is the last one.
bool ShowsWhenLast(const Renderer& renderer, Json inputs,
                   const Marking& marking, size_t slot) {
  Json& messages = inputs["messages"];
  messages.get_ref<Json::array_t&>().resize(marking.slots()[slot].message + 1);
  const absl::StatusOr<Rendering> rendering = renderer.Render(inputs);
  return rendering.ok() &&
         absl::StrContains(rendering->text, marking.Marker(slot, kCloses));
}

// A template may drop the reasoning of earlier turns, as the model does not
// see it when it chats. That of the last turn is there to be learned.
absl::Status CheckLastReasoning(const Json& messages,
                                const std::vector<Slot>& slots) {
  bool has_member = false;
  bool shows_member = false;  // The same text may be under several names.
  bool cuts_content = false;
  for (const Slot& slot : slots) {
    if (slot.message + 1 != messages.size() || slot.blank) continue;
    if (slot.kind == Mark::Kind::kReasoning) {
      has_member = true;
      shows_member |= slot.closed;
    } else {
      cuts_content |= !slot.opened;
    }
  }
  if (has_member == shows_member && !cuts_content) return absl::OkStatus();
  return Invalid(NameMessage(messages, messages.size() - 1),
                 ": the chat template drops its reasoning, even in the last "
                 "turn; remove it, or set data.chat_template to a template "
                 "that keeps it");
}

absl::Status CheckNothingDropped(const Renderer& renderer, const Json& inputs,
                                 const Marking& marking) {
  const Json& messages = inputs["messages"];
  bool text_is_reasoning = false;
  for (size_t i = 0; i < marking.slots().size(); ++i) {
    const Slot& slot = marking.slots()[i];
    if (slot.blank || slot.kind == Mark::Kind::kReasoning ||
        (slot.closed && (slot.opened || slot.from_assistant))) {
      continue;
    }
    const Json& message = messages[slot.message];
    std::string_view what = "it";
    if (slot.kind == Mark::Kind::kFunctionName) {
      what = "a tool call of it";
    } else if (HasCalls(message)) {
      // Some templates take the text beside a call for reasoning.
      text_is_reasoning =
          text_is_reasoning || ShowsWhenLast(renderer, inputs, marking, i);
      if (text_is_reasoning) continue;
      what = "the text beside its tool calls";
    } else if (slot.opened || slot.closed) {
      what = "a part of it";
    }
    const std::string& role = RoleOf(message);
    const bool usual = role == "system" || role == "user" ||
                       role == "assistant" || role == "tool";
    return Invalid(
        NameMessage(messages, slot.message), ": the chat template drops ", what,
        "; ",
        usual ? "remove it" : "use the role system, user, assistant or tool",
        ", or set data.chat_template to a template that keeps it");
  }
  return CheckLastReasoning(messages, marking.slots());
}

}  // namespace

absl::StatusOr<std::optional<Marks>> FindMarks(const Renderer& renderer,
                                               Json& inputs,
                                               std::string_view text) {
  Marking marking(ChooseKey(text));
  marking.Insert(inputs["messages"]);
  const absl::StatusOr<Rendering> marked = renderer.Render(inputs);
  if (!marked.ok()) {
    return WithContext(marked.status(),
                       "cannot check that the chat template keeps every "
                       "message, as it fails when their texts change");
  }
  std::optional<Marks> marks = marking.Read(marked->text, text);
  SW_RETURN_IF_ERROR(CheckNothingDropped(renderer, inputs, marking));
  return marks;
}

size_t TagLength(std::string_view text) {
  text = text.substr(0, kMaxTagBytes);
  size_t end = std::string_view::npos;
  if (text.starts_with('<')) {
    end = text.find_first_of("<> \t\r\n\"\\", 1);
    if (end != std::string_view::npos && text[end] != '>') return 0;
  } else if (text.starts_with('[')) {
    end = text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_/", 1);
    if (end != std::string_view::npos && text[end] != ']') return 0;
  }
  return end == std::string_view::npos || end == 1 ? 0 : end + 1;
}

}  // namespace shardwright::chat
