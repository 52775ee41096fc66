// The values of a running template, which stand for Python's objects.
//
// A Value owns nothing. It points into the template, the JSON variables, or the
// arena of its Context. So a copy costs nothing, threads share no counts, and a
// cycle can neither leak nor overflow the stack when it is freed.

#ifndef SHARDWRIGHT_DATA_JINJA_VALUE_H_
#define SHARDWRIGHT_DATA_JINJA_VALUE_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace shardwright::jinja {

enum class Kind : uint8_t {
  kUndefined,  // The text is the name that was missing, if that is known.
  kNone,
  kBool,
  kInt,
  kFloat,
  kString,
  kList,
  kTuple,
  kRange,  // The data is a Range.
  kDict,   // The data is keys and values in turn.
  kKeys,   // The three views have the data of their dict.
  kValues,
  kItems,
  kNamespace,  // From here on, the data is the struct of the same name.
  kGenerator,
  kLoop,
  kMacro,
  kBuiltin,
  kMethod,
};

struct Value {
  static Value Of(Kind kind, const void* data, size_t size = 0) {
    return {.kind = kind,
            .size = static_cast<uint32_t>(size),
            .data = const_cast<void*>(data)};
  }
  static Value Undefined(std::string_view name = {}) {
    return Of(Kind::kUndefined, name.data(), name.size());
  }
  static Value None() { return {.kind = Kind::kNone}; }
  static Value Bool(bool truth) {
    return {.kind = Kind::kBool, .integer = truth ? 1 : 0};
  }
  static Value Int(int64_t integer) {
    return {.kind = Kind::kInt, .integer = integer};
  }
  static Value Float(double real) {
    return {.kind = Kind::kFloat, .real = real};
  }
  // `text` must outlive the rendering.
  static Value String(std::string_view text, bool markup = false) {
    Value value =
        Of(Kind::kString, text.empty() ? "" : text.data(), text.size());
    value.markup = markup;
    return value;
  }

  bool is(Kind other) const { return kind == other; }
  bool is_integer() const { return is(Kind::kBool) || is(Kind::kInt); }
  bool is_number() const { return is_integer() || is(Kind::kFloat); }
  bool is_list_or_tuple() const { return is(Kind::kList) || is(Kind::kTuple); }
  bool is_view() const { return kind >= Kind::kKeys && kind <= Kind::kItems; }
  // Whether `size` counts items.
  bool is_collection() const {
    return kind >= Kind::kList && kind <= Kind::kItems;
  }

  std::string_view text() const {
    return {static_cast<const char*>(data), size};
  }
  double number() const {
    return is(Kind::kFloat) ? real : static_cast<double>(integer);
  }
  template <typename T>
  T* as() const {
    return static_cast<T*>(data);
  }

  Kind kind = Kind::kUndefined;
  // The string is a markupsafe.Markup, which escapes what is added to it.
  bool markup = false;
  // The items of the list or dict are those of a Json array or object.
  bool json = false;
  // Context::Concatenate made the data, and may have left room after it.
  bool growable = false;
  uint32_t size = 0;
  union {
    void* data = nullptr;
    int64_t integer;
    double real;
  };
};

struct Range {
  int64_t start;
  int64_t step;
};

struct Namespace {
  // A dict that no other value shares, so its values may change in place.
  Value attributes;
};

inline bool IsTrue(Value value) {
  if (value.is_integer()) return value.integer != 0;
  if (value.is(Kind::kFloat)) return value.real != 0;
  if (value.is(Kind::kString) || value.is_collection()) return value.size != 0;
  return value.kind >= Kind::kNamespace;
}

// Python's name for the type.
inline const char* TypeName(Value value) {
  static constexpr const char* kNames[] = {
      "Undefined",   "NoneType",    "bool",       "int",       "float",
      "str",         "list",        "tuple",      "range",     "dict",
      "dict_keys",   "dict_values", "dict_items", "Namespace", "generator",
      "LoopContext", "Macro",       "function",   "method"};
  return kNames[static_cast<int>(value.kind)];
}

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_VALUE_H_
