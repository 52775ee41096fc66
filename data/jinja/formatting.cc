#include "shardwright/data/jinja/formatting.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "shardwright/data/jinja/collections.h"
#include "shardwright/data/jinja/printing.h"

namespace shardwright::jinja {
namespace {

// Consumes a conversion, which follows a "%", and returns `value` as it says.
Value Convert(Context& context, std::string_view& rest, Value value) {
  if (absl::ConsumePrefix(&rest, "s")) return ToString(context, value);
  if (absl::ConsumePrefix(&rest, "r")) return Repr(context, value);
  if (value.is_integer() &&
      (absl::ConsumePrefix(&rest, "d") || absl::ConsumePrefix(&rest, "i"))) {
    return Repr(context, Value::Int(value.integer));
  }
  int precision = 6;
  if (rest.size() > 2 && rest[0] == '.' && absl::ascii_isdigit(rest[1])) {
    precision = rest[1] - '0';
    rest.remove_prefix(2);
  }
  if (!value.is_number() || std::isnan(value.number()) ||
      !absl::ConsumePrefix(&rest, "f")) {
    context.Unsupported("this '%' conversion of a ", TypeName(value));
  }
  return context.NewString(absl::StrFormat("%.*f", precision, value.number()));
}

// Consumes `name` and `closer`, and returns the name.
std::string_view ConsumeField(Context& context, std::string_view& rest,
                              char closer) {
  const std::string_view name = rest.substr(0, rest.find(closer));
  if (name.size() == rest.size())
    context.Fail("a field of the format has no end");
  context.Scan(name.size());
  if (!std::ranges::all_of(
          name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; })) {
    context.Unsupported(
        "a field of a format that holds more than a name or a number");
  }
  rest.remove_prefix(name.size() + 1);
  return name;
}

}  // namespace

Value FormatWithPercent(Context& context, Value format, Value values) {
  if (format.markup) context.Unsupported("formatting with markup");
  const Value items =
      values.is(Kind::kTuple) ? values : context.NewList({values});
  size_t used = 0;
  StringBuilder out(context);
  std::string_view rest = format.text();
  for (size_t at = 0; (at = rest.find('%')) != std::string_view::npos;) {
    out.Add(rest.substr(0, at));
    rest.remove_prefix(at + 1);
    if (absl::ConsumePrefix(&rest, "%")) {
      out.Add("%");
      continue;
    }
    std::optional<Value> value;
    if (absl::ConsumePrefix(&rest, "(")) {
      if (values.is(Kind::kDict))
        value = Lookup(context, values,
                       Value::String(ConsumeField(context, rest, ')')));
      used = items.size;
    } else if (used < items.size) {
      value = ItemAt(context, items, used++);
    }
    if (!value) context.Fail("the format has a field with no value");
    out.Add(Convert(context, rest, *value).text());
  }
  // Python lets a value go unused if it takes subscripts, as a mapping does.
  const bool like_mapping = values.is(Kind::kDict) || values.is(Kind::kList) ||
                            values.is(Kind::kRange) ||
                            values.is(Kind::kUndefined);
  if (used < items.size && !like_mapping)
    context.Fail("the format has fewer fields than values");
  out.Add(rest);
  return out.Finish();
}

Value FormatWithBraces(Context& context, Value self,
                       const Arguments& arguments) {
  if (self.markup) context.Unsupported("formatting with markup");
  size_t automatic = 0;
  bool numbered = false;
  const auto find = [&](std::string_view name) {
    size_t index = 0;
    if (!std::ranges::all_of(name, absl::ascii_isdigit)) {
      for (const Keyword& keyword : arguments.keywords) {
        context.Scan(name.size());
        if (keyword.name == name) return keyword.value;
      }
    } else if (name.empty() || absl::SimpleAtoi(name, &index)) {
      if (name.empty()) index = automatic++;
      numbered |= !name.empty();
      if (numbered && automatic > 0)
        context.Fail("the format mixes {} with numbered fields");
      if (index < arguments.positional.size())
        return arguments.positional[index];
    }
    context.Fail("the format has a field with no value");
  };
  StringBuilder out(context);
  std::string_view rest = self.text();
  for (size_t at = 0;
       (at = rest.find_first_of("{}")) != std::string_view::npos;) {
    out.Add(rest.substr(0, at));
    const std::string_view brace = rest.substr(at, 1);
    rest.remove_prefix(at + 1);
    if (absl::ConsumePrefix(&rest, brace)) {
      out.Add(brace);
    } else if (brace == "{") {
      out.Add(ToString(context, find(ConsumeField(context, rest, '}'))).text());
    } else {
      context.Fail("the format has a single '}'");
    }
  }
  out.Add(rest);
  return out.Finish();
}

}  // namespace shardwright::jinja
