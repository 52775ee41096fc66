#include "shardwright/data/encoding/row_json.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "shardwright/base/status.h"
#include "shardwright/data/tokenizer/tokenizer.h"
#include "shardwright/io/json.h"

namespace shardwright::data {
namespace {

// Builds a tree of bounded depth, in one pass and in linear time. The library's
// own builder has no limit, and searches an object for each key that it adds.
class TreeBuilder : public RowJson::json_sax_t {
 public:
  explicit TreeBuilder(RowJson& root) : root_(root) {}

  bool null() override { return Put(nullptr); }
  bool boolean(bool value) override { return Put(value); }
  bool number_integer(number_integer_t value) override { return Put(value); }
  bool number_unsigned(number_unsigned_t value) override { return Put(value); }
  bool number_float(number_float_t value, const string_t& text) override {
    // The parser gives an integer that overflows as a float, which prints
    // otherwise.
    return text.find_first_of(".eE") != std::string::npos && Put(value);
  }
  bool string(string_t& value) override { return Put(value); }
  bool binary(binary_t&) override { return false; }
  bool start_object(size_t) override { return Enter(RowJson::object()); }
  bool start_array(size_t) override { return Enter(RowJson::array()); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }
  bool parse_error(size_t, const std::string&,
                   const RowJson::exception&) override {
    return false;
  }

  bool key(string_t& name) override {
    // No real row has a repeated key beyond these, and a search must stay
    // short.
    constexpr ptrdiff_t kSearched = 256;
    auto& members = open_.back()->get_ref<RowJson::object_t&>();
    const auto end = members.begin() + std::min(kSearched, std::ssize(members));
    const auto same = std::ranges::find(members.begin(), end, name,
                                        &RowJson::object_t::value_type::first);
    if (same != end) {
      member_ =
          &same->second;  // Inside a column the last counts, as in Python.
      return open_.size() > 1;
    }
    Grow(members);
    member_ = &members.emplace_back(name, nullptr).second;
    return true;
  }

 private:
  // A vector of constant keys would copy every value as it grows.
  static void Grow(RowJson::object_t& members) {
    if (members.size() < members.capacity()) return;
    RowJson::object_t larger;
    larger.reserve(std::max<size_t>(4, 2 * members.size()));
    for (auto& [name, value] : members)
      larger.emplace_back(name, std::move(value));
    members.swap(larger);
  }

  RowJson& Place() {
    if (open_.empty()) return root_;
    return open_.back()->is_array() ? open_.back()->emplace_back() : *member_;
  }

  bool Put(RowJson value) {
    Place() = std::move(value);
    return true;
  }

  bool Enter(RowJson container) {
    open_.push_back(&(Place() = std::move(container)));
    return std::ssize(open_) <= kMaxRowDepth;
  }

  bool Leave() {
    open_.pop_back();
    return true;
  }

  RowJson& root_;
  std::vector<RowJson*> open_;
  RowJson* member_ = nullptr;
};

// Returns the code unit of a \uXXXX at `at`, or 0.
uint32_t EscapedUnit(std::string_view text, size_t at) {
  uint32_t unit = 0;
  const bool is_escape = at + 6 <= text.size() && text.substr(at, 2) == "\\u" &&
                         absl::SimpleHexAtoi(text.substr(at + 2, 4), &unit);
  return is_escape ? unit : 0;
}

// Replaces what JSON does not allow with something harmless of the same width,
// so that the place of any other error stays right.
class Tamer {
 public:
  Tamer(std::string& text, ParsedRow& row) : text_(text), row_(row) {}

  void Run() {
    int depth = 0;
    bool expects_key = true;
    for (size_t i = 0; i < text_.size(); ++i) {
      const char c = text_[i];
      if (c == '{' || c == '[') ++depth;
      if (c == '}' || c == ']') --depth;
      if (c == ',' && depth == 1) expects_key = true;
      if (c != '"') {
        TameNumber(i);
        continue;
      }
      const size_t begin = std::exchange(i, TameString(i));
      if (!std::exchange(expects_key, false)) continue;
      const RowJson key =
          ParseCell(std::string_view(text_).substr(begin, i + 1 - begin));
      column_ = key.is_string() ? key.get<std::string>() : "";
    }
  }

 private:
  // Returns the offset of the closing quote.
  size_t TameString(size_t i) {
    constexpr uint32_t kHalfMask = 0xFC00;
    constexpr uint32_t kFirstHalf = 0xD800;
    constexpr uint32_t kSecondHalf = 0xDC00;
    for (++i; i < text_.size() && text_[i] != '"'; ++i) {
      if (text_[i] != '\\') continue;
      const uint32_t half = EscapedUnit(text_, i) & kHalfMask;
      if (half == kFirstHalf &&
          (EscapedUnit(text_, i + 6) & kHalfMask) == kSecondHalf) {
        i += 6;
      } else if (half == kFirstHalf || half == kSecondHalf) {
        text_[i + 2] = '0';
        row_.flaws[column_] = "half of a surrogate pair, which is no character";
      }
      ++i;
    }
    return i;
  }

  void TameNumber(size_t at) {
    for (const std::string_view word : {"NaN", "Infinity"}) {
      if (text_.compare(at, word.size(), word) != 0) continue;
      text_.replace(at, word.size(), word.size(), '0');
      text_[at + 1] = '.';
      row_.flaws[column_] = "NaN or Infinity, which JSON does not allow";
    }
    if (absl::ascii_isdigit(text_[at]) && at > 0 &&
        !absl::ascii_isdigit(text_[at - 1]) && text_[at - 1] != '.')
      TameInteger(at);
    if (absl::ascii_tolower(text_[at]) != 'e') return;
    const size_t begin = at + (text_[at + 1] == '+' ? 2 : 1);
    size_t end = begin;
    while (absl::ascii_isdigit(text_[end])) ++end;
    if (end - begin < 3) return;
    text_.replace(begin, end - begin, end - begin, '0');
    row_.flaws[column_] = "a number that is too large";
  }

  void TameInteger(size_t at) {
    size_t end = at;
    while (absl::ascii_isdigit(text_[end])) ++end;
    const size_t begin = text_[at - 1] == '-' ? at - 1 : at;
    constexpr size_t kSafeDigits = 18;
    if (end - at <= kSafeDigits || text_[end] == '.' ||
        absl::ascii_tolower(text_[end]) == 'e' ||
        !ParseCell(std::string_view(text_).substr(begin, end - begin))
             .is_discarded()) {
      return;
    }
    text_[at + 1] = '.';
    row_.flaws[column_] = "a number that is too large";
  }

  std::string& text_;
  ParsedRow& row_;
  std::string column_;
};

absl::Status ExplainBadRow(std::string_view text) {
  if (const size_t bad = text::FindInvalidUtf8(text);
      bad != std::string_view::npos) {
    return Invalid("byte ", bad + 1,
                   " of the row is not valid UTF-8; save the file as UTF-8");
  }
  const absl::Status status = io::ParseJson(text, kMaxRowDepth, 1).status();
  return Invalid(absl::StrReplaceAll(status.message(), {{"line 1, ", ""}}),
                 absl::StripAsciiWhitespace(text) == "{"
                     ? "; an object cannot span lines"
                     : "");
}

}  // namespace

RowJson ParseCell(std::string_view text) {
  RowJson value;
  TreeBuilder builder(value);
  // The parser would take a zero byte for the end of the text.
  if (text.find('\0') != std::string_view::npos ||
      !RowJson::sax_parse(text, &builder)) {
    value = RowJson::value_t::discarded;
  }
  return value;
}

absl::StatusOr<ParsedRow> ParseRow(std::string_view text) {
  ParsedRow row;
  row.object = ParseCell(text);
  if (row.object.is_discarded()) {
    std::string tamed(text);
    Tamer(tamed, row).Run();
    row.object = ParseCell(tamed);
    if (row.object.is_discarded()) return ExplainBadRow(tamed);
  }
  if (row.object.is_object()) return row;
  return Invalid(
      "this is ",
      row.object.is_array() ? "a JSON array" : ShowValue(row.object),
      ", and each row must be one object, such as {\"messages\": [...]}");
}

std::string ShowValue(const RowJson& value) {
  constexpr size_t kMaxLength = 160;
  std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true,
                                RowJson::error_handler_t::replace);
  if (text.size() > kMaxLength) text.replace(kMaxLength, text.size(), "...");
  return text;
}

}  // namespace shardwright::data
