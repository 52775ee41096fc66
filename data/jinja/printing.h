// Values as text: Python's str() and repr(), and json.dumps.

#ifndef SHARDWRIGHT_DATA_JINJA_PRINTING_H_
#define SHARDWRIGHT_DATA_JINJA_PRINTING_H_

#include "shardwright/data/jinja/builtins.h"
#include "shardwright/data/jinja/context.h"
#include "shardwright/data/jinja/value.h"

namespace shardwright::jinja {

Value Repr(Context& context, Value value);

// Python's str(), except that markup stays markup.
inline Value ToString(Context& context, Value value) {
  if (value.is(Kind::kString)) return value;
  return value.is(Kind::kUndefined) ? Value::String("") : Repr(context, value);
}

inline Value ToPlainString(Context& context, Value value) {
  value = ToString(context, value);
  value.markup = false;
  return value;
}

// transformers' `tojson` filter, in to_json.cc.
Value ToJson(Context& context, Value self, const Arguments& arguments);

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_PRINTING_H_
