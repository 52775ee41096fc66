// The common forms of Python's two ways to format a string. The rest are
// unsupported.

#ifndef SHARDWRIGHT_DATA_JINJA_FORMATTING_H_
#define SHARDWRIGHT_DATA_JINJA_FORMATTING_H_

#include "shardwright/data/jinja/builtins.h"
#include "shardwright/data/jinja/context.h"
#include "shardwright/data/jinja/value.h"

namespace shardwright::jinja {

// `format % values`, with %s, %r, %d, %i, %f, %.2f and the like, and %(name)s.
Value FormatWithPercent(Context& context, Value format, Value values);

// `self.format(...)`, with {}, {0} and {name}.
Value FormatWithBraces(Context& context, Value self,
                       const Arguments& arguments);

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_FORMATTING_H_
