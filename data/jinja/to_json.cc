#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "shardwright/data/jinja/collections.h"
#include "shardwright/data/jinja/iteration.h"
#include "shardwright/data/jinja/operators.h"
#include "shardwright/data/jinja/printing.h"
#include "shardwright/data/jinja/unicode.h"

namespace shardwright::jinja {
namespace {

struct JsonStyle {
  bool ensure_ascii;
  bool sort_keys;
  std::optional<std::string_view> indent;
  std::string_view item_separator = ", ";
  std::string_view key_separator = ": ";
};

class JsonWriter {
 public:
  JsonWriter(Context& context, const JsonStyle& style)
      : context_(context), style_(style), out_(context) {}

  void Write(Value value, int depth) {
    const Context::Level level(context_);
    if (value.is(Kind::kString)) return WriteString(value.text());
    if (!value.is(Kind::kDict) && !value.is_list_or_tuple())
      return out_.Add(Scalar(value));
    const bool is_dict = value.is(Kind::kDict);
    const size_t* order =
        is_dict && style_.sort_keys ? SortedOrder(value) : nullptr;
    out_.Add(is_dict ? "{" : "[");
    for (size_t i = 0; i < value.size; ++i) {
      if (i > 0) out_.Add(style_.item_separator);
      BreakLine(depth + 1);
      const size_t index = order != nullptr ? order[i] : i;
      const Value item = ItemAt(context_, value, index);
      if (is_dict) {
        WriteString(item.is(Kind::kString) ? item.text() : Scalar(item));
        out_.Add(style_.key_separator);
      }
      Write(is_dict ? ValueAt(context_, value, index) : item, depth + 1);
    }
    if (value.size > 0) BreakLine(depth);
    out_.Add(is_dict ? "}" : "]");
  }

  Value Finish() { return out_.Finish(); }

 private:
  std::string_view Scalar(Value value) {
    context_.RequireDefined(value);
    if (value.is(Kind::kNone)) return "null";
    if (value.is(Kind::kBool)) return IsTrue(value) ? "true" : "false";
    if (!value.is_number())
      context_.Fail("JSON cannot hold this ", TypeName(value));
    if (std::isnan(value.number())) return "NaN";
    if (std::isinf(value.number()))
      return value.real < 0 ? "-Infinity" : "Infinity";
    return Repr(context_, value).text();
  }

  const size_t* SortedOrder(Value dict) {
    auto* order =
        static_cast<size_t*>(context_.Allocate(dict.size * sizeof(size_t)));
    std::iota(order, order + dict.size, 0);
    std::stable_sort(order, order + dict.size, [&](size_t a, size_t b) {
      return Compare(context_, Operator::kLess, KeyAt(dict, a), KeyAt(dict, b));
    });
    return order;
  }

  void BreakLine(int depth) {
    if (!style_.indent) return;
    out_.Add("\n");
    for (int i = 0; i < depth; ++i) out_.Add(*style_.indent);
  }

  void WriteString(std::string_view text) {
    const auto needs_escape = [this](uint8_t byte) {
      return byte < ' ' || byte == '"' || byte == '\\' ||
             (style_.ensure_ascii && byte > '~');
    };
    out_.Add("\"");
    while (!text.empty()) {
      const size_t plain =
          std::ranges::find_if(text, needs_escape) - text.begin();
      out_.Add(text.substr(0, plain));
      text.remove_prefix(plain);
      if (!text.empty()) WriteEscape(Decode(PopFirst(text)));
    }
    out_.Add("\"");
  }

  void WriteEscape(int32_t code) {
    switch (code) {
      case -1:
        context_.Fail("a string is not valid UTF-8");
      case '"':
        return out_.Add("\\\"");
      case '\\':
        return out_.Add("\\\\");
      case '\b':
        return out_.Add("\\b");
      case '\f':
        return out_.Add("\\f");
      case '\n':
        return out_.Add("\\n");
      case '\r':
        return out_.Add("\\r");
      case '\t':
        return out_.Add("\\t");
      default:
        if (code <= 0xFFFF)
          return out_.Add(
              absl::StrCat("\\u", absl::Hex(code, absl::kZeroPad4)));
        // JSON writes the others as UTF-16 surrogate pairs.
        WriteEscape(0xD800 + ((code - 0x10000) >> 10));
        WriteEscape(0xDC00 + (code & 0x3FF));
    }
  }

  Context& context_;
  JsonStyle style_;
  StringBuilder out_;
};

}  // namespace

Value ToJson(Context& context, Value self, const Arguments& arguments) {
  const auto [ensure_ascii, indent, separators, sort_keys] =
      Bind(context, arguments,
           {"ensure_ascii", "indent", "separators", "sort_keys"});
  JsonStyle style = {.ensure_ascii = IsTrue(ensure_ascii),
                     .sort_keys = IsTrue(sort_keys)};
  if (IsGiven(indent)) {
    style.indent =
        (indent->is(Kind::kString) ? *indent
                                   : Calculate(context, Operator::kMultiply,
                                               Value::String(" "), *indent))
            .text();
    style.item_separator = ",";
  }
  if (IsGiven(separators)) {
    const Value pair = ToList(context, *separators);
    if (pair.size != 2) context.Fail("'separators' must be a pair");
    style.item_separator = RequireString(context, ItemAt(context, pair, 0));
    style.key_separator = RequireString(context, ItemAt(context, pair, 1));
  }
  JsonWriter writer(context, style);
  writer.Write(self, 0);
  return writer.Finish();
}

}  // namespace shardwright::jinja
