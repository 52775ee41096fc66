// The operations on strings that filters and methods share.

#ifndef SHARDWRIGHT_DATA_JINJA_STRINGS_H_
#define SHARDWRIGHT_DATA_JINJA_STRINGS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "shardwright/data/jinja/context.h"
#include "shardwright/data/jinja/value.h"

namespace shardwright::jinja {

// As string_view::find, in linear time.
size_t FindText(Context& context, std::string_view text, std::string_view part);

// markupsafe's escape(), which gives markup and leaves markup as it is.
Value Escape(Context& context, Value value);

// Strips `characters`, or whitespace if that is absent or none.
Value Strip(Context& context, Value string,
            const std::optional<Value>& characters, bool leading,
            bool trailing);

// A negative `count` replaces all.
Value Replace(Context& context, std::string_view text, std::string_view from,
              std::string_view to, int64_t count);

Value SplitLines(Context& context, Value string, bool keep_ends);

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_STRINGS_H_
