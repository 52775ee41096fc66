#include "shardwright/data/jinja/builtins.h"

#include <algorithm>

namespace shardwright::jinja {
namespace {

const Builtin* FindIn(absl::Span<const Builtin> table, std::string_view name) {
  const auto* found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : found;
}

}  // namespace

const Builtin* FindFilter(std::string_view name) {
  for (const auto table : {TextFilters(), SequenceFilters(), NumberFilters()}) {
    if (const Builtin* filter = FindIn(table, name)) return filter;
  }
  return nullptr;
}

const Builtin* FindTest(std::string_view name) { return FindIn(Tests(), name); }

const Builtin* FindFunction(std::string_view name) {
  return FindIn(Functions(), name);
}

void BindArguments(Context& context, const Arguments& arguments,
                   absl::Span<const std::string_view> names, size_t required,
                   std::optional<Value>* values) {
  if (arguments.positional.size() > names.size())
    context.Fail("the call takes at most ", names.size(), " arguments");
  std::ranges::copy(arguments.positional, values);
  for (const auto& [name, value] : arguments.keywords) {
    const size_t i = std::ranges::find(names, name) - names.begin();
    if (name.empty() || i == names.size() || values[i])
      context.Fail("the call cannot take the argument '", name, "'");
    values[i] = value;
  }
  for (size_t i = 0; i < required; ++i) {
    if (!values[i]) context.Fail("the call needs ", required, " arguments");
  }
}

std::string_view RequireString(Context& context, Value value) {
  context.RequireDefined(value);
  if (!value.is(Kind::kString))
    context.Fail("expected a string, but found ", TypeName(value));
  return value.text();
}

int64_t RequireInteger(Context& context, Value value) {
  context.RequireDefined(value);
  if (!value.is_integer())
    context.Fail("expected an integer, but found ", TypeName(value));
  return value.integer;
}

}  // namespace shardwright::jinja
