#include "shardwright/models/family/json_field.h"

#include "absl/strings/str_cat.h"
#include "shardwright/io/json.h"
#include "shardwright/models/family/config_document.h"

namespace shardwright {

JsonValue::JsonValue(double number) : text_(io::Json(number).dump()) {}

JsonValue::JsonValue(const std::string& text)
    : text_(io::Json(text).dump(-1, ' ', false,
                                io::Json::error_handler_t::replace)) {}

JsonValue::JsonValue(const std::map<std::string, JsonValue>& object)
    : text_("{") {
  for (const auto& [key, value] : object) {
    absl::StrAppend(&text_, text_.size() > 1 ? "," : "", JsonValue(key).text_,
                    ":", value.text_);
  }
  text_ += '}';
}

JsonField::Kind JsonField::kind() const {
  const io::Json value = io::Json::parse(json_);
  if (value.is_boolean()) return Kind::kFlag;
  if (value.is_number()) return Kind::kNumber;
  if (value.is_string()) return Kind::kText;
  if (value.is_array()) return Kind::kList;
  return value.is_object() ? Kind::kObject : Kind::kNull;
}

bool JsonField::Is(const JsonValue& value) const {
  return io::Json::parse(json_) == io::Json::parse(value.text());
}

std::optional<int64_t> JsonField::Integer(int64_t min, int64_t max) const {
  if (is_null()) return std::nullopt;
  const absl::StatusOr<int64_t> integer =
      hf::IntegerWithin(io::Json::parse(json_), min, max);
  if (integer.ok()) return *integer;
  Refuse(integer.status().message());
  return std::nullopt;
}

std::optional<double> JsonField::Number(double min, double max) const {
  if (is_null()) return std::nullopt;
  const absl::StatusOr<double> number =
      hf::NumberWithin(io::Json::parse(json_), min, max);
  if (number.ok()) return *number;
  Refuse(number.status().message());
  return std::nullopt;
}

std::optional<bool> JsonField::Flag() const {
  if (!Expect(Kind::kFlag, "and must be true or false")) return std::nullopt;
  return Is(true);
}

std::optional<std::string> JsonField::Text() const {
  if (!Expect(Kind::kText, "and must be a string")) return std::nullopt;
  return io::Json::parse(json_).get<std::string>();
}

std::vector<JsonField> JsonField::Items() const {
  std::vector<JsonField> items;
  if (!Expect(Kind::kList, "and must be a list")) return items;
  for (const io::Json& item : io::Json::parse(json_)) {
    items.push_back({*document_, field_,
                     absl::StrCat(path_, "[", items.size(), "]"), item.dump()});
  }
  return items;
}

std::vector<std::string> JsonField::Keys() const {
  std::vector<std::string> keys;
  if (!Expect(Kind::kObject, "and must be a map")) return keys;
  const io::Json object = io::Json::parse(json_);
  for (const auto& member : object.items()) keys.push_back(member.key());
  return keys;
}

JsonField JsonField::operator[](const std::string& key) const {
  Expect(Kind::kObject, "and must be a map");
  return {*document_, field_, absl::StrCat(path_, ".", key),
          io::Member(io::Json::parse(json_), key).dump()};
}

void JsonField::Refuse(std::string_view problem) const {
  document_->FailInside(field_, path_, io::Json::parse(json_), problem);
}

bool JsonField::Expect(Kind wanted, std::string_view problem) const {
  const Kind found = kind();
  if (found != wanted && found != Kind::kNull) Refuse(problem);
  return found == wanted;
}

}  // namespace shardwright
