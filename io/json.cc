#include "shardwright/io/json.h"

#include <cstddef>
#include <limits>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "shardwright/base/status.h"
#include "shardwright/io/input.h"

namespace shardwright::io {
namespace {

// Finds what is wrong with a text before any tree is built from it.
class Checker : public Json::json_sax_t {
 public:
  Checker(int max_depth, int unique_depth)
      : max_depth_(max_depth), unique_depth_(unique_depth) {}

  const std::string& problem() const { return problem_; }

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool start_object(size_t) override { return Enter(); }
  bool start_array(size_t) override { return Enter(); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }

  bool key(string_t& name) override {
    if (std::ssize(keys_) > unique_depth_ || keys_.back().insert(name).second)
      return true;
    problem_ = absl::StrCat("the key ", Show(name), " appears twice");
    return false;
  }

  bool parse_error(size_t, const std::string&,
                   const Json::exception& error) override {
    // Without the library's error id, and the raw input that it quotes.
    std::string_view message = error.what();
    message.remove_prefix(message.find(' ') + 1);
    message = message.substr(0, message.find("; last read"));
    problem_ = absl::StrCat("not valid JSON: ", message.substr(0, 200));
    return false;
  }

 private:
  bool Enter() {
    keys_.emplace_back();
    if (std::ssize(keys_) <= max_depth_) return true;
    problem_ = absl::StrCat("nested more than ", max_depth_, " deep");
    return false;
  }

  bool Leave() {
    keys_.pop_back();
    return true;
  }

  int max_depth_;
  int unique_depth_;
  std::vector<std::set<std::string>> keys_;  // Of each open object or array.
  std::string problem_;
};

}  // namespace

absl::StatusOr<Json> ParseJson(std::string_view text, int max_depth,
                               int unique_depth) {
  // The parser would take a zero byte for the end of the text.
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    return Invalid("not valid JSON: byte ", zero + 1, " is zero");
  }
  Checker checker(max_depth, unique_depth);
  if (!Json::sax_parse(text, &checker)) return Invalid(checker.problem());
  return Json::parse(text);
}

absl::StatusOr<Json> ReadJsonObject(const std::string& path) {
  SW_ASSIGN_OR_RETURN(const std::string text, ReadText(path, kMaxJsonBytes));
  absl::StatusOr<Json> json = ParseJson(text);
  if (!json.ok()) return WithContext(json.status(), path);
  if (!json->is_object()) {
    return Invalid(path, ": must hold a JSON object, not ", Show(*json));
  }
  return json;
}

const Json& Member(const Json& object, std::string_view key) {
  static const Json absent;
  const auto member = object.find(key);
  return member == object.end() ? absent : *member;
}

std::optional<int64_t> AsInteger(const Json& value) {
  if (!value.is_number_integer() ||
      (value.is_number_unsigned() &&
       value.get<uint64_t>() > uint64_t{std::numeric_limits<int64_t>::max()})) {
    return std::nullopt;
  }
  return value.get<int64_t>();
}

std::string Show(const Json& value) {
  constexpr size_t kMaxLength = 160;
  std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true,
                                Json::error_handler_t::replace);
  if (text.size() > kMaxLength) text.replace(kMaxLength, text.size(), "...");
  return text;
}

}  // namespace shardwright::io
