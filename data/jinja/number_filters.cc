#include <utf8proc.h>

#include <cmath>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "shardwright/data/jinja/builtins.h"
#include "shardwright/data/jinja/operators.h"
#include "shardwright/data/jinja/unicode.h"

namespace shardwright::jinja {
namespace {

// Removes what Python allows in a number and C++ does not: space around it, and
// underscores between digits. Returns "" for text that cannot be a number.
std::string PlainNumber(Context& context, std::string_view text) {
  context.Step(text.size());
  if (text.find_first_of("\x1C\x1D\x1E\x1F(xX") != std::string_view::npos)
    return "";
  std::string plain;
  for (text = StripTrailingSpace(StripLeadingSpace(text)); !text.empty();) {
    const int32_t code = Decode(PopFirst(text));
    if (code >= 0x80 && utf8proc_category(code) == UTF8PROC_CATEGORY_ND)
      context.Unsupported("a digit outside ASCII");
    if (code >= 0x80 || code < 0) return "";
    const bool between_digits = !plain.empty() &&
                                absl::ascii_isdigit(plain.back()) &&
                                !text.empty() && absl::ascii_isdigit(text[0]);
    if (code != '_' || !between_digits) plain += static_cast<char>(code);
  }
  return plain;
}

// Python's float(), or nothing where that raises an error that the filters
// catch.
std::optional<double> AsFloat(Context& context, Value value) {
  context.RequireDefined(value);
  if (value.is_number()) return value.number();
  double real = 0;
  if (value.is(Kind::kString) &&
      absl::SimpleAtod(PlainNumber(context, value.text()), &real))
    return real;
  return std::nullopt;
}

Value FloatFilter(Context& context, Value self, const Arguments& arguments) {
  const auto [fallback] = Bind(context, arguments, {"default"});
  const std::optional<double> real = AsFloat(context, self);
  return real ? Value::Float(*real) : fallback.value_or(Value::Float(0));
}

Value IntFilter(Context& context, Value self, const Arguments& arguments) {
  const auto [fallback, base] = Bind(context, arguments, {"default", "base"});
  if (base && !Equal(context, *base, Value::Int(10)))
    context.Unsupported("a base other than 10");
  if (self.is_integer()) return Value::Int(self.integer);
  if (int64_t integer = 0;
      self.is(Kind::kString) &&
      absl::SimpleAtoi(PlainNumber(context, self.text()), &integer)) {
    return Value::Int(integer);
  }
  const std::optional<double> real = AsFloat(context, self);
  if (!real || std::isnan(*real)) return fallback.value_or(Value::Int(0));
  if (std::abs(*real) >= 0x1p63)
    context.Unsupported("an integer of more than 63 bits");
  return Value::Int(static_cast<int64_t>(*real));
}

void RequireNumber(Context& context, Value value) {
  context.RequireDefined(value);
  if (!value.is_number())
    context.Fail("expected a number, but found ", TypeName(value));
}

Value AbsFilter(Context& context, Value self) {
  RequireNumber(context, self);
  return ApplySign(context, self, std::signbit(self.number()));
}

Value RoundFilter(Context& context, Value self, const Arguments& arguments) {
  const auto [precision, given_method] =
      Bind(context, arguments, {"precision", "method"});
  RequireNumber(context, self);
  if (precision && !precision->is_integer())
    context.Unsupported("a precision that is not an integer");
  const int64_t digits = precision ? precision->integer : 0;
  if (digits < 0 || digits > 15)
    context.Unsupported("a precision outside 0 to 15");
  const std::string_view method =
      given_method ? RequireString(context, *given_method) : "common";
  if (method == "common") {
    if (self.is_integer()) return Value::Int(self.integer);
    // Printing rounds the exact value half to even, as Python does.
    return Value::Float(*AsFloat(
        context, Value::String(absl::StrFormat("%.*f", digits, self.real))));
  }
  if (method != "ceil" && method != "floor")
    context.Fail("the method must be common, ceil or floor");
  const double scale = std::pow(10.0, digits);
  const double scaled = self.number() * scale;
  if (!std::isless(std::abs(scaled), 0x1p53))
    context.Unsupported("rounding a number of more than 53 bits");
  // Python goes through an integer, which has no negative zero.
  const auto rounded = static_cast<int64_t>(
      method == "ceil" ? std::ceil(scaled) : std::floor(scaled));
  return Value::Float(static_cast<double>(rounded) / scale);
}

constexpr Builtin kNumberFilters[] = {
    {"abs", Unary<AbsFilter>}, {"filesizeformat"},     {"float", FloatFilter},
    {"int", IntFilter},        {"round", RoundFilter},
};

}  // namespace

absl::Span<const Builtin> NumberFilters() { return kNumberFilters; }

}  // namespace shardwright::jinja
