#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "shardwright/data/jinja/attributes.h"
#include "shardwright/data/jinja/collections.h"
#include "shardwright/data/jinja/formatting.h"
#include "shardwright/data/jinja/iteration.h"
#include "shardwright/data/jinja/letter_case.h"
#include "shardwright/data/jinja/strings.h"
#include "shardwright/data/jinja/unicode.h"

namespace shardwright::jinja {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

size_t FindLastText(Context& context, std::string_view text,
                    std::string_view part) {
  if (part.size() > text.size()) return kNotFound;
  // Each comparison is charged for as it is made, because this search is
  // quadratic at worst.
  for (size_t at = text.size() - part.size() + 1; at-- > 0;) {
    if (!part.empty()) {
      const size_t from = std::exchange(at, text.rfind(part[0], at));
      context.Scan(from - at + part.size());
    }
    if (at == kNotFound || text.substr(at).starts_with(part)) return at;
  }
  return kNotFound;
}

// Returns the one argument of a method that Python also lets take a start and
// an end.
Value BindWithoutBounds(Context& context, const Arguments& arguments) {
  const auto [part, start, end] = Bind(context, arguments, {"", "", ""}, 1);
  if (start) context.Unsupported("a start or an end in this method");
  return *part;
}

template <bool kLeading, bool kTrailing>
Value StripMethod(Context& context, Value self, const Arguments& arguments) {
  const auto [characters] = Bind(context, arguments, {""});
  return Strip(context, self, characters, kLeading, kTrailing);
}

template <bool kAtEnd>
bool HasAffix(Context& context, Value self, Value affix) {
  const std::string_view text = RequireString(context, affix);
  context.Scan(text.size());
  return kAtEnd ? self.text().ends_with(text) : self.text().starts_with(text);
}

template <bool kAtEnd>
Value AffixMethod(Context& context, Value self, const Arguments& arguments) {
  const Value affix = BindWithoutBounds(context, arguments);
  if (!affix.is(Kind::kTuple))
    return Value::Bool(HasAffix<kAtEnd>(context, self, affix));
  for (size_t i = 0; i < affix.size; ++i) {
    if (HasAffix<kAtEnd>(context, self, ItemAt(context, affix, i)))
      return Value::Bool(true);
  }
  return Value::Bool(false);
}

template <bool kAtEnd>
Value RemoveAffixMethod(Context& context, Value self,
                        const Arguments& arguments) {
  const auto [affix] = Bind(context, arguments, {""}, 1);
  if (!HasAffix<kAtEnd>(context, self, *affix)) return self;
  return Value::String(
      self.text().substr(kAtEnd ? 0 : affix->size, self.size - affix->size),
      self.markup);
}

// Removes a piece and its separator from one end of `rest`, and returns the
// piece. If there is no separator, it returns nothing and removes nothing.
template <bool kFromEnd>
std::optional<std::string_view> CutAt(Context& context, std::string_view& rest,
                                      std::string_view separator) {
  const size_t at = kFromEnd ? FindLastText(context, rest, separator)
                             : FindText(context, rest, separator);
  if (at == kNotFound) return std::nullopt;
  const std::string_view before = rest.substr(0, at);
  const std::string_view after = rest.substr(at + separator.size());
  rest = kFromEnd ? before : after;
  return kFromEnd ? after : before;
}

// As CutAt, with a run of whitespace for the separator.
template <bool kFromEnd>
std::optional<std::string_view> CutWord(std::string_view& rest) {
  for (std::string_view beyond = rest; !beyond.empty();) {
    const size_t size = rest.size() - beyond.size();
    if (!IsSpace(kFromEnd ? PopLast(beyond) : PopFirst(beyond))) continue;
    const std::string_view word =
        rest.substr(kFromEnd ? rest.size() - size : 0, size);
    rest = kFromEnd ? StripTrailingSpace(beyond) : StripLeadingSpace(beyond);
    return word;
  }
  return std::nullopt;
}

std::string_view RequireSeparator(Context& context, Value separator) {
  if (RequireString(context, separator).empty())
    context.Fail("the separator is empty");
  return separator.text();
}

template <bool kFromEnd>
Value SplitMethod(Context& context, Value self, const Arguments& arguments) {
  const auto [sep, maxsplit] = Bind(context, arguments, {"sep", "maxsplit"});
  const int64_t limit = maxsplit ? RequireInteger(context, *maxsplit) : -1;
  const std::string_view separator =
      IsGiven(sep) ? RequireSeparator(context, *sep) : "";
  std::string_view rest = self.text();
  if (separator.empty()) {
    context.Step(rest.size() / 4);
    rest = kFromEnd ? StripTrailingSpace(rest) : StripLeadingSpace(rest);
  }
  ListBuilder pieces(context);
  for (int64_t done = 0; done != limit; ++done) {
    const auto piece = separator.empty()
                           ? CutWord<kFromEnd>(rest)
                           : CutAt<kFromEnd>(context, rest, separator);
    if (!piece) break;
    pieces.Add(Value::String(*piece, self.markup));
  }
  if (!separator.empty() || !rest.empty())
    pieces.Add(Value::String(rest, self.markup));
  const Value list = pieces.Finish();
  if (kFromEnd) std::reverse(list.as<Value>(), list.as<Value>() + list.size);
  return list;
}

template <bool kFromEnd>
Value PartitionMethod(Context& context, Value self,
                      const Arguments& arguments) {
  const auto [sep] = Bind(context, arguments, {""}, 1);
  std::string_view rest = self.text();
  const auto piece =
      CutAt<kFromEnd>(context, rest, RequireSeparator(context, *sep));
  const Value near = Value::String(piece.value_or(rest), self.markup);
  const Value middle = Value::String(piece ? sep->text() : "", self.markup);
  const Value far = Value::String(piece ? rest : "", self.markup);
  return context.NewList({kFromEnd ? far : near, middle, kFromEnd ? near : far},
                         Kind::kTuple);
}

template <bool kFromEnd, bool kMustFind>
Value FindMethod(Context& context, Value self, const Arguments& arguments) {
  const std::string_view part =
      RequireString(context, BindWithoutBounds(context, arguments));
  const size_t at = kFromEnd ? FindLastText(context, self.text(), part)
                             : FindText(context, self.text(), part);
  if (at == kNotFound && kMustFind) context.Fail("the string has no such part");
  return Value::Int(
      at == kNotFound
          ? -1
          : Length(context, Value::String(self.text().substr(0, at))));
}

Value CountMethod(Context& context, Value self, const Arguments& arguments) {
  const std::string_view part =
      RequireString(context, BindWithoutBounds(context, arguments));
  if (part.empty()) return Value::Int(Length(context, self) + 1);
  int64_t count = 0;
  for (std::string_view rest = self.text(); CutAt<false>(context, rest, part);)
    ++count;
  return Value::Int(count);
}

Value ReplaceMethod(Context& context, Value self, const Arguments& arguments) {
  const auto [from, to, count] = Bind(context, arguments, {"", "", ""}, 2);
  if (self.markup) context.Unsupported("the method 'replace' of markup");
  return Replace(context, self.text(), RequireString(context, *from),
                 RequireString(context, *to),
                 count ? RequireInteger(context, *count) : -1);
}

Value JoinMethod(Context& context, Value self, const Arguments& arguments) {
  const auto [iterable] = Bind(context, arguments, {""}, 1);
  if (self.markup) context.Unsupported("the method 'join' of markup");
  StringBuilder out(context);
  std::string_view separator;
  for (Iterator items(context, *iterable);
       const std::optional<Value> item = items.Next(context);
       separator = self.text()) {
    out.Add(separator);
    out.Add(RequireString(context, *item));
  }
  return out.Finish();
}

Value SplitLinesMethod(Context& context, Value self,
                       const Arguments& arguments) {
  const auto [keep_ends] = Bind(context, arguments, {"keepends"});
  return SplitLines(context, self, IsTrue(keep_ends));
}

Value IsSpaceMethod(Context& context, Value self) {
  return Value::Bool(self.size > 0 &&
                     Strip(context, self, std::nullopt, true, false).size == 0);
}

constexpr Builtin kStringMethods[] = {
    {"capitalize", Unary<Capitalize>},
    {"count", CountMethod},
    {"endswith", AffixMethod<true>},
    {"find", FindMethod<false, false>},
    {"format", FormatWithBraces},
    {"index", FindMethod<false, true>},
    {"islower", Unary<[](Context& c, Value self) {
       return Value::Bool(IsLower(c, self));
     }>},
    {"isspace", Unary<IsSpaceMethod>},
    {"isupper", Unary<[](Context& c, Value self) {
       return Value::Bool(IsUpper(c, self));
     }>},
    {"join", JoinMethod},
    {"lower", Unary<Lower>},
    {"lstrip", StripMethod<true, false>},
    {"partition", PartitionMethod<false>},
    {"removeprefix", RemoveAffixMethod<false>},
    {"removesuffix", RemoveAffixMethod<true>},
    {"replace", ReplaceMethod},
    {"rfind", FindMethod<true, false>},
    {"rindex", FindMethod<true, true>},
    {"rpartition", PartitionMethod<true>},
    {"rsplit", SplitMethod<true>},
    {"rstrip", StripMethod<false, true>},
    {"split", SplitMethod<false>},
    {"splitlines", SplitLinesMethod},
    {"startswith", AffixMethod<false>},
    {"strip", StripMethod<true, true>},
    {"title", Unary<Title>},
    {"upper", Unary<Upper>},
};

}  // namespace

absl::Span<const Builtin> StringMethods() { return kStringMethods; }

}  // namespace shardwright::jinja
