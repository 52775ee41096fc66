// `object.name` and `object[key]`, as Jinja2's immutable sandbox answers them.
//
// The first prefers a Python attribute to an item, and the second an item, and
// each falls back on the other. So `schema.items` is a method even if the
// schema has such a key, and we must know every attribute of Python's types by
// name.

#ifndef SHARDWRIGHT_DATA_JINJA_ATTRIBUTES_H_
#define SHARDWRIGHT_DATA_JINJA_ATTRIBUTES_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "absl/types/span.h"
#include "shardwright/data/jinja/builtins.h"
#include "shardwright/data/jinja/context.h"
#include "shardwright/data/jinja/value.h"

namespace shardwright::jinja {

// What one name means for each kind of value.
struct Attribute {
  enum Role : uint8_t {
    kAbsent,
    kMethod,    // The function is null if we lack the method.
    kProperty,  // The function gives the value, and is null if we lack it.
    kHidden,    // The sandbox hides it, because it changes its object.
  };
  struct Meaning {
    Role role = kAbsent;
    Function function = nullptr;
  };

  const Meaning& of(Value object) const {
    return by_kind[static_cast<size_t>(object.kind)];
  }

  std::string_view name;
  std::array<Meaning, static_cast<size_t>(Kind::kMethod) + 1> by_kind;
};

struct Method {
  Value self;
  const Attribute* attribute;
};

// Null if no type has such an attribute. The parser asks once for each name.
const Attribute* FindAttribute(std::string_view name);

// `attribute` is FindAttribute(name).
Value GetAttribute(Context& context, Value object, std::string_view name,
                   const Attribute* attribute);
Value GetNamedItem(Context& context, Value object, std::string_view name,
                   const Attribute* attribute);
Value GetItem(Context& context, Value object, Value key);

inline bool IsMethodOf(const Attribute* attribute, Value object) {
  return attribute != nullptr &&
         attribute->of(object).role == Attribute::kMethod;
}

inline Value CallMethod(Context& context, const Method& method,
                        const Arguments& arguments) {
  return Invoke(
      context,
      {method.attribute->name, method.attribute->of(method.self).function},
      method.self, arguments);
}

// The methods of `str` that we have, in string_methods.cc.
absl::Span<const Builtin> StringMethods();

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_ATTRIBUTES_H_
