#include "shardwright/data/files/arrow/row_writer.h"

#include <array>
#include <charconv>
#include <cmath>
#include <string_view>
#include <utility>

#include "arrow/array.h"
#include "arrow/extension_type.h"
#include "arrow/scalar.h"
#include "arrow/util/float16.h"
#include "shardwright/data/files/json_string.h"
#include "shardwright/data/files/limits.h"

namespace shardwright::data {
namespace {

using arrow::Type;

// Appends one element of an array to `json`. It gives up once `json` is too
// long, since a few bytes of a file can stand for a list of any length.
class ValueWriter {
 public:
  ValueWriter(const arrow::Array& array, int64_t index, std::string& json)
      : array_(array), index_(index), json_(json) {}

  void Write() {
    if (array_.IsNull(index_)) return Raw("null");
    switch (array_.type_id()) {
      case Type::BOOL:
        return Raw(View<arrow::BooleanArray>() ? "true" : "false");
      case Type::INT8:
        return Digits(View<arrow::Int8Array>());
      case Type::INT16:
        return Digits(View<arrow::Int16Array>());
      case Type::INT32:
        return Digits(View<arrow::Int32Array>());
      case Type::INT64:
        return Digits(View<arrow::Int64Array>());
      case Type::UINT8:
        return Digits(View<arrow::UInt8Array>());
      case Type::UINT16:
        return Digits(View<arrow::UInt16Array>());
      case Type::UINT32:
        return Digits(View<arrow::UInt32Array>());
      case Type::UINT64:
        return Digits(View<arrow::UInt64Array>());
      case Type::HALF_FLOAT:
        return Float(
            arrow::util::Float16::FromBits(View<arrow::HalfFloatArray>())
                .ToDouble());
      case Type::FLOAT:
        return Float(View<arrow::FloatArray>());
      case Type::DOUBLE:
        return Float(View<arrow::DoubleArray>());
      case Type::STRING:
      case Type::LARGE_STRING:
      case Type::STRING_VIEW:
        return String(Text());
      case Type::LIST:
        return List(As<arrow::ListArray>());
      case Type::LARGE_LIST:
        return List(As<arrow::LargeListArray>());
      case Type::LIST_VIEW:
        return List(As<arrow::ListViewArray>());
      case Type::LARGE_LIST_VIEW:
        return List(As<arrow::LargeListViewArray>());
      case Type::FIXED_SIZE_LIST:
        return List(As<arrow::FixedSizeListArray>());
      case Type::MAP:
        return Map(As<arrow::MapArray>());
      case Type::STRUCT:
        return Struct(As<arrow::StructArray>(), /*is_row=*/false);
      case Type::DICTIONARY:
        return Nested(*As<arrow::DictionaryArray>().dictionary(),
                      As<arrow::DictionaryArray>().GetValueIndex(index_));
      case Type::EXTENSION:
        return Extension(As<arrow::ExtensionArray>());
      default:
        return Other();
    }
  }

  void WriteAsRow() { Struct(As<arrow::StructArray>(), /*is_row=*/true); }

  bool Fits() const { return std::ssize(json_) <= kMaxRowBytes; }

 private:
  template <typename Array>
  const Array& As() const {
    return static_cast<const Array&>(array_);
  }

  template <typename Array>
  auto View() const -> decltype(As<Array>().GetView(0)) {
    return As<Array>().GetView(index_);
  }

  std::string_view Text() const {
    if (array_.type_id() == Type::STRING) return View<arrow::StringArray>();
    return array_.type_id() == Type::LARGE_STRING
               ? View<arrow::LargeStringArray>()
               : View<arrow::StringViewArray>();
  }

  void Nested(const arrow::Array& array, int64_t index) {
    ValueWriter(array, index, json_).Write();
  }

  void Raw(std::string_view text) { json_ += text.substr(0, kMaxRowBytes); }

  void String(std::string_view text) {
    AppendJsonString(text.substr(0, kMaxRowBytes), json_);
  }

  template <typename Number>
  void Digits(Number value) {
    std::array<char, 32> digits{};
    json_.append(digits.data(),
                 std::to_chars(digits.begin(), digits.end(), value).ptr);
  }

  void Float(double value) {
    if (!std::isfinite(value)) return Raw("null");
    const size_t begin = json_.size();
    Digits(value);
    if (json_.find_first_of(".e", begin) == std::string::npos) Raw(".0");
  }

  template <typename Array>
  void List(const Array& list) {
    const int64_t first = list.value_offset(index_);
    Raw("[");
    for (int64_t i = 0; i < list.value_length(index_) && Fits(); ++i) {
      if (i > 0) Raw(",");
      Nested(*list.values(), first + i);
    }
    Raw("]");
  }

  void Map(const arrow::MapArray& map) {
    const auto& entries = static_cast<const arrow::StructArray&>(*map.values());
    const int64_t first = map.value_offset(index_);
    Raw("{");
    for (int64_t i = 0; i < map.value_length(index_) && Fits(); ++i) {
      if (i > 0) Raw(",");
      std::string key;
      ValueWriter(*entries.field(0), first + i, key).Write();
      if (key.starts_with('"')) {
        Raw(key);
      } else {
        String(key);
      }
      Raw(":");
      Nested(*entries.field(1), first + i);
    }
    Raw("}");
  }

  // A column of objects has every key that any of them has, and fills in null.
  // A template would print those keys, so they are left out.
  void Struct(const arrow::StructArray& members, bool is_row) {
    Raw("{");
    bool is_first = true;
    for (int i = 0; i < members.num_fields() && Fits(); ++i) {
      if (!is_row && members.field(i)->IsNull(index_)) continue;
      if (!std::exchange(is_first, false)) Raw(",");
      String(members.type()->field(i)->name());
      Raw(":");
      Nested(*members.field(i), index_);
    }
    Raw("}");
  }

  void Extension(const arrow::ExtensionArray& values) {
    ValueWriter stored(*values.storage(), index_, json_);
    if (values.extension_type()->extension_name() != "arrow.json") {
      return stored.Write();
    }
    Raw(stored.Text());
  }

  // A placeholder is no string, so that it cannot be trained on by mistake.
  void Other() {
    const Type::type id = array_.type_id();
    if (arrow::is_temporal(id) || arrow::is_decimal(id)) {
      const auto scalar = array_.GetScalar(index_);
      if (scalar.ok()) return String((*scalar)->ToString());
    }
    Raw(R"({"unread":)");
    String(array_.type()->name());
    Raw("}");
  }

  const arrow::Array& array_;
  int64_t index_;
  std::string& json_;
};

}  // namespace

bool WriteRow(const arrow::StructArray& rows, int64_t index,
              std::string& json) {
  json.clear();
  ValueWriter writer(rows, index, json);
  writer.WriteAsRow();
  return writer.Fits();
}

}  // namespace shardwright::data
