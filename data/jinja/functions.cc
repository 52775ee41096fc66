// The global functions of Jinja and of transformers.

#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/time/time.h"
#include "shardwright/data/jinja/builtins.h"
#include "shardwright/data/jinja/collections.h"
#include "shardwright/data/jinja/error.h"
#include "shardwright/data/jinja/iteration.h"
#include "shardwright/data/jinja/printing.h"
#include "shardwright/data/jinja/unicode.h"

namespace shardwright::jinja {
namespace {

Value RangeFunction(Context& context, Value /*self*/,
                    const Arguments& arguments) {
  // This is the limit of Jinja2's sandbox.
  constexpr int64_t kMaxItems = 100'000;
  const auto [first, second, third] = Bind(context, arguments, {"", "", ""}, 1);
  const auto integer = [&](Value value) {
    // With this margin, no sum of these numbers or slice of the range can
    // overflow.
    constexpr int64_t kLargest = int64_t{1} << 60;
    const int64_t number = RequireInteger(context, value);
    if (number < -kLargest || number > kLargest)
      context.Unsupported("a range of numbers of more than 60 bits");
    return number;
  };
  const Range range = {second ? integer(*first) : 0,
                       third ? integer(*third) : 1};
  const int64_t stop = integer(second.value_or(*first));
  if (range.step == 0) context.Fail("the step of a range cannot be zero");
  const int64_t distance =
      range.step > 0 ? stop - range.start : range.start - stop;
  const int64_t count =
      distance > 0 ? (distance - 1) / std::abs(range.step) + 1 : 0;
  if (count > kMaxItems)
    ExceededAt(context.line(), kMaxItems, "items in a range");
  return Value::Of(Kind::kRange, context.New(range), count);
}

Value DictFunction(Context& context, Value /*self*/,
                   const Arguments& arguments) {
  const auto [given] =
      Bind(context, {.positional = arguments.positional}, {""});
  Value source = given.value_or(EmptyDict());
  context.RequireDefined(source);
  if (source.is(Kind::kDict)) source.kind = Kind::kItems;
  Value dict = EmptyDict();
  for (Iterator items(context, source);
       const std::optional<Value> item = items.Next(context);) {
    const Value pair = ToList(context, *item);
    if (pair.size != 2) context.Fail("a dict is made of pairs");
    Store(context, dict, ItemAt(context, pair, 0), ItemAt(context, pair, 1));
  }
  for (const auto& [name, value] : arguments.keywords)
    Store(context, dict, Value::String(name), value);
  return dict;
}

Value NamespaceFunction(Context& context, Value self,
                        const Arguments& arguments) {
  return Value::Of(
      Kind::kNamespace,
      context.New(Namespace{DictFunction(context, self, arguments)}));
}

Value RaiseException(Context& context, Value /*self*/,
                     const Arguments& arguments) {
  constexpr size_t kMaxCharacters = 1000;
  const auto [message] = Bind(context, arguments, {"message"}, 1);
  const std::string_view text = ToString(context, *message).text();
  throw Error{absl::StatusCode::kAborted, context.line(),
              std::string(text.substr(0, OffsetOf(text, kMaxCharacters)))};
}

// Names of days and months are those of the C locale, as they are in Python
// until a program sets another.
Value StrftimeNow(Context& context, Value /*self*/,
                  const Arguments& arguments) {
  const auto [format] = Bind(context, arguments, {"format"}, 1);
  std::string_view rest = RequireString(context, *format);
  if (absl::StrContains(rest, '\0'))
    context.Unsupported("a null character in a time format");
  const absl::TimeZone utc = absl::UTCTimeZone();
  const std::tm now =
      absl::ToTM(absl::FromCivil(context.options().now, utc), utc);
  StringBuilder out(context);
  for (size_t at = 0; (at = rest.find('%')) != std::string_view::npos;) {
    out.Add(rest.substr(0, at));
    const bool flagged = rest.substr(at + 1, 1).find_first_of("-_0^") == 0;
    const std::string directive(rest.substr(at, flagged ? 3 : 2));
    rest.remove_prefix(at + directive.size());
    // Python's now() has no time zone.
    if (directive == "%z" || directive == "%Z") continue;
    if (!absl::StrContains("aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyY%",
                           directive.back())) {
      context.Unsupported("this directive of a time format");
    }
    char buffer[64];
    context.Step(16);
    out.Add({buffer,
             std::strftime(buffer, sizeof(buffer), directive.c_str(), &now)});
  }
  out.Add(rest);
  return out.Finish();
}

constexpr Builtin kFunctions[] = {
    {"cycler"},
    {"dict", DictFunction},
    {"joiner"},
    {"lipsum"},
    {"namespace", NamespaceFunction},
    {"raise_exception", RaiseException},
    {"range", RangeFunction},
    {"strftime_now", StrftimeNow},
};

}  // namespace

absl::Span<const Builtin> Functions() { return kFunctions; }

}  // namespace shardwright::jinja
