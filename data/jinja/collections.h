// Lists, tuples, ranges and dicts, whether the template made them or they view
// JSON.

#ifndef SHARDWRIGHT_DATA_JINJA_COLLECTIONS_H_
#define SHARDWRIGHT_DATA_JINJA_COLLECTIONS_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "shardwright/data/jinja/context.h"
#include "shardwright/data/jinja/value.h"

namespace shardwright::jinja {

// The item that iterating over a collection gives at `index`, which is in
// range.
Value ItemAt(Context& context, Value collection, size_t index);

Value KeyAt(Value dict, size_t index);
Value ValueAt(Context& context, Value dict, size_t index);

inline Value EmptyDict() { return Value::Of(Kind::kDict, nullptr); }

// Fails unless `key` can be a key of a dict.
void RequireHashable(Context& context, Value key);
bool IsHashable(Context& context, Value key);

std::optional<Value> Lookup(Context& context, Value dict, Value key);

// Changes `dict` in place, so it must be one that is being built, or a
// namespace's.
void Store(Context& context, Value& dict, Value key, Value value);

// Python's len(), which counts the characters of a string.
int64_t Length(Context& context, Value value);

// Python's `sequence[index]`. Empty if it is no sequence, or has no such item.
std::optional<Value> Index(Context& context, Value sequence, int64_t index);

// Python's `sequence[start:stop:step]`.
Value Slice(Context& context, Value sequence, Value start, Value stop,
            Value step);

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_COLLECTIONS_H_
