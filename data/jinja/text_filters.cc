#include <string_view>

#include "absl/strings/match.h"
#include "shardwright/data/jinja/builtins.h"
#include "shardwright/data/jinja/collections.h"
#include "shardwright/data/jinja/formatting.h"
#include "shardwright/data/jinja/letter_case.h"
#include "shardwright/data/jinja/operators.h"
#include "shardwright/data/jinja/printing.h"
#include "shardwright/data/jinja/strings.h"
#include "shardwright/data/jinja/unicode.h"

namespace shardwright::jinja {
namespace {

template <auto kFunction>
Value OnString(Context& context, Value self) {
  return kFunction(context, ToString(context, self));
}

Value MarkSafe(Context& context, Value self) {
  self = ToString(context, self);
  self.markup = true;
  return self;
}

Value ForceEscape(Context& context, Value self) {
  return Escape(context, ToPlainString(context, self));
}

Value DefaultFilter(Context& context, Value self, const Arguments& arguments) {
  const auto [fallback, boolean] =
      Bind(context, arguments, {"default_value", "boolean"});
  const bool missing =
      self.is(Kind::kUndefined) || (IsTrue(boolean) && !IsTrue(self));
  return missing ? fallback.value_or(Value::String("")) : self;
}

Value TrimFilter(Context& context, Value self, const Arguments& arguments) {
  const auto [characters] = Bind(context, arguments, {"chars"});
  return Strip(context, ToString(context, self), characters, true, true);
}

Value ReplaceFilter(Context& context, Value self, const Arguments& arguments) {
  const auto [from, to, count] =
      Bind(context, arguments, {"old", "new", "count"}, 2);
  return Replace(context, ToString(context, self).text(),
                 ToString(context, *from).text(), ToString(context, *to).text(),
                 IsGiven(count) ? RequireInteger(context, *count) : -1);
}

// Unlike str.title, this starts a word only after a space, a hyphen or an
// opening bracket.
Value TitleFilter(Context& context, Value string) {
  const auto separates = [](std::string_view character) {
    return IsSpace(character) || absl::StrContains("-({[<", character);
  };
  StringBuilder out(context);
  for (std::string_view rest = string.text(); !rest.empty();) {
    const std::string_view first = PopFirst(rest);
    out.Add(Upper(context, Value::String(first)).text());
    if (separates(first)) continue;
    const std::string_view word = rest;
    for (std::string_view beyond = rest;
         !beyond.empty() && !separates(PopFirst(beyond));)
      rest = beyond;
    out.Add(
        Lower(context, Value::String(word.substr(0, word.size() - rest.size())))
            .text());
  }
  return out.Finish();
}

Value IndentFilter(Context& context, Value self, const Arguments& arguments) {
  const auto [given_width, first, blank] =
      Bind(context, arguments, {"width", "first", "blank"});
  const Value width = given_width.value_or(Value::Int(4));
  const Value indent =
      width.is(Kind::kString)
          ? width
          : Calculate(context, Operator::kMultiply, Value::String(" "), width);
  if (indent.markup) context.Unsupported("indenting with markup");
  // Jinja2 adds a line break, so that one at the end of the text survives.
  const Value lines =
      SplitLines(context, Add(context, self, Value::String("\n")), false);
  StringBuilder out(context);
  for (size_t i = 0; i < lines.size; ++i) {
    const Value line = ItemAt(context, lines, i);
    if (i > 0) out.Add("\n");
    if (i == 0 ? IsTrue(first) : IsTrue(blank) || line.size > 0)
      out.Add(indent.text());
    out.Add(line.text());
  }
  return out.Finish(self.markup);
}

Value FormatFilter(Context& context, Value self, const Arguments& arguments) {
  if (!arguments.keywords.empty() && !arguments.positional.empty())
    context.Fail("'format' takes arguments by position or by name, not both");
  Value values = arguments.keywords.empty()
                     ? context.NewList(arguments.positional, Kind::kTuple)
                     : EmptyDict();
  for (const auto& [name, value] : arguments.keywords)
    Store(context, values, Value::String(name), value);
  return FormatWithPercent(context, ToString(context, self), values);
}

constexpr Builtin kTextFilters[] = {
    {"capitalize", Unary<OnString<Capitalize>>},
    {"center"},
    {"d", DefaultFilter},
    {"default", DefaultFilter},
    {"e", Unary<Escape>},
    {"escape", Unary<Escape>},
    {"forceescape", Unary<ForceEscape>},
    {"format", FormatFilter},
    {"indent", IndentFilter},
    {"lower", Unary<OnString<Lower>>},
    {"pprint"},
    {"replace", ReplaceFilter},
    {"safe", Unary<MarkSafe>},
    {"string", Unary<ToString>},
    {"striptags"},
    {"title", Unary<OnString<TitleFilter>>},
    {"tojson", ToJson},
    {"trim", TrimFilter},
    {"truncate"},
    {"upper", Unary<OnString<Upper>>},
    {"urlencode"},
    {"urlize"},
    {"wordcount"},
    {"wordwrap"},
    {"xmlattr"},
};

}  // namespace

absl::Span<const Builtin> TextFilters() { return kTextFilters; }

}  // namespace shardwright::jinja
