#include "shardwright/data/jinja/collections.h"

#include <algorithm>
#include <string_view>

#include "shardwright/data/jinja/builtins.h"
#include "shardwright/data/jinja/iteration.h"
#include "shardwright/data/jinja/operators.h"
#include "shardwright/data/jinja/unicode.h"

namespace shardwright::jinja {
namespace {

using JsonMember = const Json::object_t::value_type;

// Returns the size of `dict` if it has no such key.
size_t FindKey(Context& context, Value dict, Value key) {
  size_t i = 0;
  if (dict.json && key.is(Kind::kString)) {
    while (i < dict.size && dict.as<JsonMember>()[i].first != key.text()) ++i;
    context.Step((i + 1) * (1 + key.size / 64));
    return i;
  }
  RequireHashable(context, key);
  while (i < dict.size && !Equal(context, KeyAt(dict, i), key)) ++i;
  return i;
}

struct Selection {
  int64_t first;
  int64_t count;
  int64_t step;
};

Selection Select(Context& context, int64_t length, Value start, Value stop,
                 Value stride) {
  const int64_t step = stride.is(Kind::kNone)
                           ? 1
                           : std::clamp(RequireInteger(context, stride),
                                        -length - 1, length + 1);
  if (step == 0) context.Fail("the step of a slice cannot be zero");
  const int64_t lowest = step < 0 ? -1 : 0;
  const int64_t highest = length + lowest;
  const auto bound = [&](Value value, int64_t fallback) {
    if (value.is(Kind::kNone)) return fallback;
    const int64_t index = RequireInteger(context, value);
    return std::clamp(index < 0 ? index + length : index, lowest, highest);
  };
  const int64_t first = bound(start, step < 0 ? highest : lowest);
  const int64_t last = bound(stop, step < 0 ? lowest : highest);
  const int64_t distance = step < 0 ? first - last : last - first;
  return {first, distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0, step};
}

Value SliceString(Context& context, Value string, Selection selection) {
  if (selection.step == 1) {
    const std::string_view rest =
        string.text().substr(OffsetOf(string.text(), selection.first));
    return Value::String(rest.substr(0, OffsetOf(rest, selection.count)),
                         string.markup);
  }
  const Value characters = ToList(context, string);
  StringBuilder text(context);
  for (int64_t i = 0; i < selection.count; ++i) {
    text.Add(ItemAt(context, characters, selection.first + i * selection.step)
                 .text());
  }
  return text.Finish(string.markup);
}

}  // namespace

Value ItemAt(Context& context, Value collection, size_t index) {
  switch (collection.kind) {
    case Kind::kRange: {
      const Range& range = *collection.as<Range>();
      return Value::Int(range.start + static_cast<int64_t>(index) * range.step);
    }
    case Kind::kDict:
    case Kind::kKeys:
      return KeyAt(collection, index);
    case Kind::kValues:
      return ValueAt(context, collection, index);
    case Kind::kItems:
      return context.NewList(
          {KeyAt(collection, index), ValueAt(context, collection, index)},
          Kind::kTuple);
    default:
      return collection.json ? context.View(collection.as<const Json>()[index])
                             : collection.as<Value>()[index];
  }
}

Value KeyAt(Value dict, size_t index) {
  return dict.json ? Value::String(dict.as<JsonMember>()[index].first)
                   : dict.as<Value>()[2 * index];
}

Value ValueAt(Context& context, Value dict, size_t index) {
  return dict.json ? context.View(dict.as<JsonMember>()[index].second)
                   : dict.as<Value>()[2 * index + 1];
}

bool IsHashable(Context& context, Value key) {
  if (!key.is(Kind::kTuple))
    return !key.is(Kind::kList) && !key.is(Kind::kDict) &&
           !key.is(Kind::kKeys) && !key.is(Kind::kItems);
  const Context::Level level(context);
  context.Step(key.size);
  for (size_t i = 0; i < key.size; ++i) {
    if (!IsHashable(context, ItemAt(context, key, i))) return false;
  }
  return true;
}

void RequireHashable(Context& context, Value key) {
  if (!IsHashable(context, key))
    context.Fail("this ", TypeName(key),
                 " cannot be a key, as it is not hashable");
}

std::optional<Value> Lookup(Context& context, Value dict, Value key) {
  const size_t index = FindKey(context, dict, key);
  if (index == dict.size) return std::nullopt;
  return ValueAt(context, dict, index);
}

void Store(Context& context, Value& dict, Value key, Value value) {
  if (const size_t index = FindKey(context, dict, key); index < dict.size) {
    dict.as<Value>()[2 * index + 1] = value;
    return;
  }
  const Value entry[] = {key, value};
  dict = context.Concatenate(dict, entry, 1, sizeof(entry));
}

int64_t Length(Context& context, Value value) {
  if (value.is_collection()) return value.size;
  if (value.is(Kind::kUndefined)) return 0;
  if (value.is(Kind::kLoop)) return value.as<Loop>()->Length(context);
  if (!value.is(Kind::kString))
    context.Fail("a value of type ", TypeName(value), " has no length");
  context.Scan(value.size);
  return static_cast<int64_t>(CountCharacters(value.text()));
}

std::optional<Value> Index(Context& context, Value sequence, int64_t index) {
  if (sequence.is(Kind::kString)) {
    std::string_view rest = sequence.text();
    for (int64_t skip = index < 0 ? -(index + 1) : index; !rest.empty();
         --skip) {
      context.Step();
      const std::string_view character =
          index < 0 ? PopLast(rest) : PopFirst(rest);
      if (skip == 0) return Value::String(character, sequence.markup);
    }
    return std::nullopt;
  }
  if (!sequence.is_list_or_tuple() && !sequence.is(Kind::kRange))
    return std::nullopt;
  if (index < 0) index += sequence.size;
  if (index < 0 || index >= sequence.size) return std::nullopt;
  return ItemAt(context, sequence, index);
}

Value Slice(Context& context, Value sequence, Value start, Value stop,
            Value step) {
  context.RequireDefined(sequence);
  if (!sequence.is(Kind::kString) && !sequence.is_list_or_tuple() &&
      !sequence.is(Kind::kRange)) {
    context.Fail("a value of type ", TypeName(sequence), " cannot be sliced");
  }
  const Selection selection =
      Select(context, Length(context, sequence), start, stop, step);
  if (sequence.is(Kind::kString))
    return SliceString(context, sequence, selection);
  if (sequence.is(Kind::kRange)) {
    const Range range = {
        selection.count > 0 ? ItemAt(context, sequence, selection.first).integer
                            : 0,
        selection.count > 1 ? sequence.as<Range>()->step * selection.step : 1};
    return Value::Of(Kind::kRange, context.New(range), selection.count);
  }
  if (selection.step == 1) {
    const size_t width = sequence.json ? sizeof(Json) : sizeof(Value);
    Value view =
        Value::Of(sequence.kind, sequence.as<char>() + selection.first * width,
                  selection.count);
    view.json = sequence.json;
    return view;
  }
  ListBuilder items(context);
  for (int64_t i = 0; i < selection.count; ++i)
    items.Add(ItemAt(context, sequence, selection.first + i * selection.step));
  return items.Finish(sequence.kind);
}

}  // namespace shardwright::jinja
