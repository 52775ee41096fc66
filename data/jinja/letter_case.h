// Python's changes of letter case. Each takes a string, and keeps markup as
// markup.
//
// The version of Unicode is that of utf8proc. An older Python differs on the
// few letters that were added or changed since.

#ifndef SHARDWRIGHT_DATA_JINJA_LETTER_CASE_H_
#define SHARDWRIGHT_DATA_JINJA_LETTER_CASE_H_

#include "shardwright/data/jinja/context.h"
#include "shardwright/data/jinja/value.h"

namespace shardwright::jinja {

Value Upper(Context& context, Value string);
Value Lower(Context& context, Value string);
Value Capitalize(Context& context, Value string);
Value Title(Context& context, Value string);

// As str.isupper and str.islower.
bool IsUpper(Context& context, Value string);
bool IsLower(Context& context, Value string);

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_LETTER_CASE_H_
