// Filters, tests and global functions, and how they take their arguments.

#ifndef SHARDWRIGHT_DATA_JINJA_BUILTINS_H_
#define SHARDWRIGHT_DATA_JINJA_BUILTINS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/types/span.h"
#include "shardwright/data/jinja/context.h"
#include "shardwright/data/jinja/value.h"

namespace shardwright::jinja {

struct Keyword {
  std::string_view name;
  Value value;
};

struct Arguments {
  absl::Span<const Value> positional;
  absl::Span<const Keyword> keywords;
};

// `self` is the subject of a filter or test, or the object of a method.
using Function = Value (*)(Context& context, Value self,
                           const Arguments& arguments);

struct Builtin {
  std::string_view name;
  // Null if Jinja has it and we do not.
  Function function = nullptr;
};

// These return null if Jinja has no such name.
const Builtin* FindFilter(std::string_view name);
const Builtin* FindTest(std::string_view name);
const Builtin* FindFunction(std::string_view name);

// The tables that the functions above search, each in the file of its name.
absl::Span<const Builtin> TextFilters();
absl::Span<const Builtin> NumberFilters();
absl::Span<const Builtin> SequenceFilters();
absl::Span<const Builtin> Tests();
absl::Span<const Builtin> Functions();

inline Value Invoke(Context& context, const Builtin& builtin, Value self,
                    const Arguments& arguments) {
  if (builtin.function == nullptr) context.Unsupported("'", builtin.name, "'");
  return builtin.function(context, self, arguments);
}

void BindArguments(Context& context, const Arguments& arguments,
                   absl::Span<const std::string_view> names, size_t required,
                   std::optional<Value>* values);

// Matches arguments to parameters as Python does. A parameter with an empty
// name can be given only by position. The first `required` are sure to have
// values.
template <size_t kCount>
std::array<std::optional<Value>, kCount> Bind(
    Context& context, const Arguments& arguments,
    const std::string_view (&names)[kCount], size_t required = 0) {
  std::array<std::optional<Value>, kCount> values;
  BindArguments(context, arguments, names, required, values.data());
  return values;
}

inline void BindNothing(Context& context, const Arguments& arguments) {
  if (!arguments.positional.empty() || !arguments.keywords.empty())
    context.Fail("the call takes no arguments");
}

// Makes a Function of `kFunction(context, self)`.
template <auto kFunction>
Value Unary(Context& context, Value self, const Arguments& arguments) {
  BindNothing(context, arguments);
  return kFunction(context, self);
}

// Tests on an optional argument.
inline bool IsTrue(const std::optional<Value>& value) {
  return value && IsTrue(*value);
}
inline bool IsGiven(const std::optional<Value>& value) {
  return value && !value->is(Kind::kNone);
}

std::string_view RequireString(Context& context, Value value);
int64_t RequireInteger(Context& context, Value value);

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_BUILTINS_H_
