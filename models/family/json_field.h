// JSON as a model family sees it. No JSON library is part of the public API.

#ifndef SHARDWRIGHT_MODELS_FAMILY_JSON_FIELD_H_
#define SHARDWRIGHT_MODELS_FAMILY_JSON_FIELD_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace shardwright {

namespace hf {
class ConfigDocument;
}  // namespace hf

// A JSON value that a family writes or compares with. It converts from the C++
// value of the same kind.
class JsonValue {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  JsonValue(std::nullptr_t = nullptr) : text_("null") {}
  JsonValue(bool flag) : text_(flag ? "true" : "false") {}
  template <std::integral T>
  JsonValue(T integer) : text_(std::to_string(integer)) {}
  JsonValue(double number);
  JsonValue(const std::string& text);
  JsonValue(const char* text) : JsonValue(std::string(text)) {}
  template <typename T>
  JsonValue(const std::optional<T>& value)
      : JsonValue(value ? JsonValue(*value) : JsonValue()) {}
  template <typename T>
  JsonValue(const std::vector<T>& list) : text_("[") {
    for (const T& item : list) {
      if (text_.size() > 1) text_ += ',';
      text_ += JsonValue(item).text_;
    }
    text_ += ']';
  }
  JsonValue(const std::map<std::string, JsonValue>& object);
  // NOLINTEND(google-explicit-constructor)

  // The value as compact JSON.
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// A field of a config.json, or a value nested in one, that knows where it was
// given. It must not outlive the ModelFields that it came from.
//
// Each reader gives nothing for a value that is null or absent. It also gives
// nothing for a value of another kind or out of range, and then reports it:
//
//   run.yaml:4: model.config.mixer.sizes[2] is "x", and must be an integer ...
class JsonField {
 public:
  enum class Kind : uint8_t { kNull, kFlag, kNumber, kText, kList, kObject };

  Kind kind() const;
  bool is_null() const { return kind() == Kind::kNull; }
  bool Is(const JsonValue& value) const;

  // These two take a number in quotes too.
  std::optional<int64_t> Integer(int64_t min, int64_t max) const;
  std::optional<double> Number(double min, double max) const;
  std::optional<bool> Flag() const;
  std::optional<std::string> Text() const;
  // The items of a list.
  std::vector<JsonField> Items() const;
  // The keys of an object, in sorted order, and its member of one key.
  std::vector<std::string> Keys() const;
  JsonField operator[](const std::string& key) const;

  // The message is "<place>: <path> is <value>, " and then `problem`.
  void Refuse(std::string_view problem) const;

 private:
  friend class ModelFields;

  JsonField(hf::ConfigDocument& document, std::string field, std::string path,
            std::string json)
      : document_(&document),
        field_(std::move(field)),
        path_(std::move(path)),
        json_(std::move(json)) {}

  // Whether the value is of that kind. Any other but null is refused.
  bool Expect(Kind wanted, std::string_view problem) const;

  hf::ConfigDocument* document_;
  std::string field_;  // The field at the top of the config that holds it.
  std::string path_;   // The way from there, such as ".sizes[2]".
  std::string json_;
};

}  // namespace shardwright

#endif  // SHARDWRIGHT_MODELS_FAMILY_JSON_FIELD_H_
