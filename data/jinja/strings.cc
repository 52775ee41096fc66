#include "shardwright/data/jinja/strings.h"

#include <cstring>

#include "shardwright/data/jinja/builtins.h"
#include "shardwright/data/jinja/printing.h"
#include "shardwright/data/jinja/unicode.h"

namespace shardwright::jinja {

size_t FindText(Context& context, std::string_view text,
                std::string_view part) {
  if (part.empty()) return 0;
  if (part.size() > text.size()) return std::string_view::npos;
  const auto* found = static_cast<const char*>(
      memmem(text.data(), text.size(), part.data(), part.size()));
  context.Scan(found == nullptr ? text.size()
                                : found - text.data() + part.size());
  return found == nullptr ? std::string_view::npos : found - text.data();
}

Value Escape(Context& context, Value value) {
  constexpr std::string_view kSpecial = "&<>'\"";
  constexpr std::string_view kEntities[] = {"&amp;", "&lt;", "&gt;", "&#39;",
                                            "&#34;"};
  if (value.markup) return value;
  StringBuilder out(context);
  std::string_view rest = ToString(context, value).text();
  for (size_t at = 0;
       (at = rest.find_first_of(kSpecial)) != std::string_view::npos;
       rest.remove_prefix(at + 1)) {
    out.Add(rest.substr(0, at));
    out.Add(kEntities[kSpecial.find(rest[at])]);
  }
  out.Add(rest);
  return out.Finish(/*markup=*/true);
}

Value Strip(Context& context, Value string,
            const std::optional<Value>& characters, bool leading,
            bool trailing) {
  const bool whitespace = !IsGiven(characters);
  const std::string_view set =
      whitespace ? "" : RequireString(context, *characters);
  const auto strips = [&](std::string_view character) {
    context.Step();
    return whitespace
               ? IsSpace(character)
               : FindText(context, set, character) != std::string_view::npos;
  };
  std::string_view text = string.text();
  for (std::string_view rest = text;
       leading && !rest.empty() && strips(PopFirst(rest));)
    text = rest;
  for (std::string_view rest = text;
       trailing && !rest.empty() && strips(PopLast(rest));)
    text = rest;
  return Value::String(text, string.markup);
}

Value Replace(Context& context, std::string_view text, std::string_view from,
              std::string_view to, int64_t count) {
  StringBuilder out(context);
  int64_t done = 0;
  for (; done != count; ++done) {
    const size_t at = FindText(context, text, from);
    if (at == std::string_view::npos) break;
    out.Add(text.substr(0, at));
    out.Add(to);
    text.remove_prefix(at + from.size());
    // The empty string occurs once before each character, and once at the end.
    if (!from.empty()) continue;
    if (text.empty()) return out.Finish();
    out.Add(PopFirst(text));
  }
  if (done == 0) return Value::String(text);
  out.Add(text);
  return out.Finish();
}

Value SplitLines(Context& context, Value string, bool keep_ends) {
  context.Step(string.size / 4);
  ListBuilder lines(context);
  for (std::string_view rest = string.text(); !rest.empty();) {
    const std::string_view line = rest;
    size_t size = 0;
    while (!rest.empty() && !IsLineBreak(PopFirst(rest)))
      size = line.size() - rest.size();
    if (line.substr(size).starts_with("\r\n")) rest = line.substr(size + 2);
    lines.Add(Value::String(
        line.substr(0, keep_ends ? line.size() - rest.size() : size),
        string.markup));
  }
  return lines.Finish();
}

}  // namespace shardwright::jinja
