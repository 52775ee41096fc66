#include "shardwright/data/jinja/attributes.h"

#include <initializer_list>
#include <optional>
#include <unordered_map>

#include "absl/strings/str_split.h"
#include "shardwright/data/jinja/collections.h"
#include "shardwright/data/jinja/iteration.h"
#include "shardwright/data/jinja/operators.h"

namespace shardwright::jinja {
namespace {

template <Kind kView>
Value ViewOf(Context& /*context*/, Value dict) {
  dict.kind = kView;
  return dict;
}

Value DictGet(Context& context, Value self, const Arguments& arguments) {
  const auto [key, fallback] = Bind(context, arguments, {"", ""}, 1);
  return Lookup(context, self, *key).value_or(fallback.value_or(Value::None()));
}

Value SequenceCount(Context& context, Value self, const Arguments& arguments) {
  const auto [item] = Bind(context, arguments, {""}, 1);
  int64_t count = 0;
  for (size_t i = 0; i < self.size; ++i)
    count += Equal(context, ItemAt(context, self, i), *item) ? 1 : 0;
  return Value::Int(count);
}

Value SequenceIndex(Context& context, Value self, const Arguments& arguments) {
  const auto [item, start, stop] = Bind(context, arguments, {"", "", ""}, 1);
  if (start) context.Unsupported("'index' with bounds");
  for (int64_t i = 0; i < self.size; ++i) {
    if (Equal(context, ItemAt(context, self, i), *item)) return Value::Int(i);
  }
  context.Fail("the ", TypeName(self), " has no such item");
}

Value LoopCycle(Context& context, Value self, const Arguments& arguments) {
  if (arguments.positional.empty() || !arguments.keywords.empty())
    context.Fail("'cycle' needs items, by position");
  return arguments
      .positional[self.as<Loop>()->index0() % arguments.positional.size()];
}

Value LoopChanged(Context& context, Value self, const Arguments& arguments) {
  BindNothing(context, {.keywords = arguments.keywords});
  return Value::Bool(self.as<Loop>()->Changed(
      context, context.NewList(arguments.positional, Kind::kTuple)));
}

template <auto kGet>
Value LoopProperty(Context& context, Value self,
                   const Arguments& /*arguments*/) {
  return kGet(context, *self.as<Loop>());
}

constexpr Builtin kLoopProperties[] = {
    {"index0", LoopProperty<[](Context&, Loop& loop) {
       return Value::Int(loop.index0());
     }>},
    {"index", LoopProperty<[](Context&, Loop& loop) {
       return Value::Int(loop.index0() + 1);
     }>},
    {"first", LoopProperty<[](Context&, Loop& loop) {
       return Value::Bool(loop.index0() == 0);
     }>},
    {"last", LoopProperty<[](Context& c, Loop& loop) {
       return Value::Bool(!loop.Peek(c));
     }>},
    {"length", LoopProperty<[](Context& c, Loop& loop) {
       return Value::Int(loop.Length(c));
     }>},
    {"revindex", LoopProperty<[](Context& c, Loop& loop) {
       return Value::Int(loop.Length(c) - loop.index0());
     }>},
    {"revindex0", LoopProperty<[](Context& c, Loop& loop) {
       return Value::Int(loop.Length(c) - loop.index0() - 1);
     }>},
    {"previtem",
     LoopProperty<[](Context&, Loop& loop) { return loop.previous(); }>},
    {"nextitem", LoopProperty<[](Context& c, Loop& loop) {
       return loop.Peek(c).value_or(Value());
     }>},
    {"depth", LoopProperty<[](Context&, Loop&) { return Value::Int(1); }>},
    {"depth0", LoopProperty<[](Context&, Loop&) { return Value::Int(0); }>},
};

using AttributeTable = std::unordered_map<std::string_view, Attribute>;

AttributeTable MakeAttributes() {
  using enum Kind;
  AttributeTable table;
  // A name may be several names with spaces between them.
  const auto add = [&](std::initializer_list<Kind> kinds, Attribute::Role role,
                       absl::Span<const Builtin> builtins) {
    for (const Builtin& builtin : builtins) {
      for (const std::string_view name : absl::StrSplit(builtin.name, ' ')) {
        Attribute& attribute = table[name];
        attribute.name = name;
        for (const Kind kind : kinds)
          attribute.by_kind[static_cast<size_t>(kind)] = {role,
                                                          builtin.function};
      }
    }
  };
  add({kString}, Attribute::kMethod, StringMethods());
  add({kString}, Attribute::kMethod,
      {{"casefold center encode expandtabs format_map isalnum isalpha isascii "
        "isdecimal isdigit isidentifier isnumeric "
        "isprintable istitle ljust maketrans rjust swapcase translate zfill"}});
  add({kDict}, Attribute::kMethod,
      {{"get", DictGet},
       {"keys", Unary<ViewOf<kKeys>>},
       {"values", Unary<ViewOf<kValues>>},
       {"items", Unary<ViewOf<kItems>>},
       {"copy fromkeys"}});
  add({kDict}, Attribute::kHidden, {{"clear pop popitem setdefault update"}});
  add({kList, kTuple, kRange}, Attribute::kMethod,
      {{"count", SequenceCount}, {"index", SequenceIndex}});
  add({kList}, Attribute::kMethod, {{"copy"}});
  add({kList}, Attribute::kHidden,
      {{"append clear extend insert pop remove reverse sort"}});
  add({kLoop}, Attribute::kMethod,
      {{"cycle", LoopCycle}, {"changed", LoopChanged}});
  add({kLoop}, Attribute::kProperty, kLoopProperties);
  add({kRange}, Attribute::kProperty, {{"start stop step"}});
  add({kKeys, kValues, kItems}, Attribute::kProperty, {{"isdisjoint mapping"}});
  add({kBool, kInt, kFloat}, Attribute::kProperty,
      {{"as_integer_ratio conjugate imag is_integer real"}});
  add({kBool, kInt}, Attribute::kProperty,
      {{"bit_count bit_length denominator from_bytes numerator to_bytes"}});
  add({kFloat}, Attribute::kProperty, {{"fromhex hex"}});
  return table;
}

// Answers for an object that is not a dict, or a dict that has no such item.
Value PythonAttribute(Context& context, Value object, std::string_view name,
                      const Attribute* attribute) {
  const Attribute::Meaning meaning =
      attribute != nullptr ? attribute->of(object) : Attribute::Meaning();
  if (meaning.role == Attribute::kMethod)
    return Value::Of(Kind::kMethod, context.New(Method{object, attribute}));
  if (meaning.role == Attribute::kProperty)
    return Invoke(context, {name, meaning.function}, object, {});
  if (meaning.role == Attribute::kHidden || name.starts_with('_'))
    return Value::Undefined(name);
  if (object.is(Kind::kNamespace)) {
    return Lookup(context, object.as<Namespace>()->attributes,
                  Value::String(name))
        .value_or(Value::Undefined(name));
  }
  const bool of_markup =
      object.markup &&
      (name == "escape" || name == "unescape" || name == "striptags");
  if (of_markup ||
      (object.kind >= Kind::kGenerator && !object.is(Kind::kLoop))) {
    context.Unsupported("this attribute of a ", TypeName(object));
  }
  return Value::Undefined(name);
}

}  // namespace

const Attribute* FindAttribute(std::string_view name) {
  static const auto* const table = new AttributeTable(MakeAttributes());
  const auto found = table->find(name);
  return found == table->end() ? nullptr : &found->second;
}

Value GetAttribute(Context& context, Value object, std::string_view name,
                   const Attribute* attribute) {
  if (name.starts_with("__") && name.ends_with("__"))
    context.Unsupported("a special attribute of Python");
  if (attribute != nullptr &&
      attribute->of(object).role != Attribute::kAbsent) {
    return PythonAttribute(context, object, name, attribute);
  }
  return GetNamedItem(context, object, name, attribute);
}

Value GetNamedItem(Context& context, Value object, std::string_view name,
                   const Attribute* attribute) {
  context.RequireDefined(object);
  if (object.is(Kind::kDict)) {
    if (const std::optional<Value> item =
            Lookup(context, object, Value::String(name)))
      return *item;
  }
  return PythonAttribute(context, object, name, attribute);
}

Value GetItem(Context& context, Value object, Value key) {
  context.RequireDefined(object);
  if (key.is(Kind::kString)) {
    context.Scan(key.size);
    return GetNamedItem(context, object, key.text(), FindAttribute(key.text()));
  }
  if (object.is(Kind::kDict))
    return IsHashable(context, key)
               ? Lookup(context, object, key).value_or(Value())
               : Value();
  return key.is_integer()
             ? Index(context, object, key.integer).value_or(Value())
             : Value();
}

}  // namespace shardwright::jinja
