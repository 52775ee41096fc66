#include "shardwright/data/jinja/printing.h"

#include <charconv>
#include <cmath>
#include <iterator>
#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "shardwright/data/jinja/collections.h"
#include "shardwright/data/jinja/unicode.h"

namespace shardwright::jinja {
namespace {

// The shortest digits that read back as `real`, in the notation that Python
// picks.
std::string FloatRepr(double real) {
  if (std::isnan(real)) return "nan";
  const double magnitude = std::abs(real);
  const bool fixed = magnitude == 0 || (magnitude >= 1e-4 && magnitude < 1e16);
  char buffer[32];
  const auto format =
      fixed ? std::chars_format::fixed : std::chars_format::scientific;
  std::string text(buffer,
                   std::to_chars(buffer, std::end(buffer), real, format).ptr);
  if (fixed && !absl::StrContains(text, '.')) text += ".0";
  return text;
}

// Empty if the character stands for itself.
std::string ReprEscape(int32_t code, char quote) {
  if (code == quote || code == '\\') return {'\\', static_cast<char>(code)};
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  if (code < 0 || IsPrintable(code)) return "";
  if (code <= 0xFF)
    return absl::StrCat("\\x", absl::Hex(code, absl::kZeroPad2));
  if (code <= 0xFFFF)
    return absl::StrCat("\\u", absl::Hex(code, absl::kZeroPad4));
  return absl::StrCat("\\U", absl::Hex(code, absl::kZeroPad8));
}

void AddQuoted(std::string_view text, StringBuilder& out) {
  const std::string_view quote =
      absl::StrContains(text, '\'') && !absl::StrContains(text, '"') ? "\""
                                                                     : "'";
  out.Add(quote);
  while (!text.empty()) {
    const std::string_view character = PopFirst(text);
    const std::string escape = ReprEscape(Decode(character), quote[0]);
    out.Add(escape.empty() ? character : escape);
  }
  out.Add(quote);
}

void AddRepr(Context& context, Value value, StringBuilder& out) {
  const Context::Level level(context);
  const auto add_items = [&](std::string_view open, Value items,
                             std::string_view close) {
    out.Add(open);
    for (size_t i = 0; i < items.size; ++i) {
      if (i > 0) out.Add(", ");
      AddRepr(context, ItemAt(context, items, i), out);
      if (!items.is(Kind::kDict)) continue;
      out.Add(": ");
      AddRepr(context, ValueAt(context, items, i), out);
    }
    out.Add(close);
  };
  switch (value.kind) {
    case Kind::kUndefined:
      return out.Add("Undefined");
    case Kind::kNone:
      return out.Add("None");
    case Kind::kBool:
      return out.Add(IsTrue(value) ? "True" : "False");
    case Kind::kInt:
      return out.Add(absl::StrCat(value.integer));
    case Kind::kFloat:
      return out.Add(FloatRepr(value.real));
    case Kind::kString:
      if (value.markup) out.Add("Markup(");
      AddQuoted(value.text(), out);
      if (value.markup) out.Add(")");
      return;
    case Kind::kList:
      return add_items("[", value, "]");
    case Kind::kTuple:
      return add_items("(", value, value.size == 1 ? ",)" : ")");
    case Kind::kDict:
      return add_items("{", value, "}");
    case Kind::kKeys:
    case Kind::kValues:
    case Kind::kItems:
      out.Add(TypeName(value));
      return add_items("([", value, "])");
    case Kind::kNamespace:
      return add_items("<Namespace {", value.as<Namespace>()->attributes, "}>");
    default:
      // Python prints most of these with their address.
      context.Unsupported("printing a ", TypeName(value));
  }
}

}  // namespace

Value Repr(Context& context, Value value) {
  StringBuilder out(context);
  AddRepr(context, value, out);
  return out.Finish();
}

}  // namespace shardwright::jinja
