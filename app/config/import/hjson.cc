#include "shardwright/app/config/import/hjson.h"

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "nlohmann/json.hpp"
#include "shardwright/app/config/document.h"
#include "shardwright/app/config/tree.h"
#include "shardwright/base/status.h"
#include "shardwright/engine/schema/values.h"

namespace shardwright::config {
namespace {

using Kind = Node::Kind;

class Parser {
 public:
  Parser(std::string_view text, const Source& source)
      : rest_(text), source_(std::make_shared<Source>(source)) {}

  absl::StatusOr<Node> Document() {
    SW_RETURN_IF_ERROR(SkipBlank());
    Node root = Make(Kind::kMap);
    if (rest_.empty()) return Error("the file is empty");
    if (rest_.starts_with('['))
      return Error("the file holds a list, and must hold a map");
    // The outer braces are optional.
    SW_RETURN_IF_ERROR(Members(root, Take("{") ? "}" : "", 1));
    SW_RETURN_IF_ERROR(SkipBlank());
    if (!rest_.empty())
      return Error(
          "there is text after the last '}'; look above for a brace closed too "
          "early");
    return root;
  }

 private:
  Node Make(Kind kind) const {
    return {.kind = kind, .source = source_, .line = line_};
  }

  template <typename... Parts>
  absl::Status Error(const Parts&... parts) const {
    return Invalid(source_->Origin(line_), ": ", parts...);
  }

  std::string_view Advance(size_t count) {
    const std::string_view passed = rest_.substr(0, count);
    line_ += static_cast<int>(std::ranges::count(passed, '\n'));
    rest_.remove_prefix(passed.size());
    return passed;
  }

  bool Take(std::string_view token) {
    return absl::ConsumePrefix(&rest_, token);
  }

  // Skips the text up to and including `end`.
  absl::StatusOr<std::string_view> Until(std::string_view end,
                                         std::string_view what) {
    const size_t size = rest_.find(end);
    if (size == std::string_view::npos) return Error(what, " is never closed");
    return Advance(size + end.size()).substr(0, size);
  }

  absl::Status SkipBlank() {
    while (true) {
      Advance(rest_.find_first_not_of(" \t\n"));
      if (rest_.starts_with('#') || rest_.starts_with("//")) {
        Advance(rest_.find('\n'));
      } else if (Take("/*")) {
        SW_RETURN_IF_ERROR(Until("*/", "a comment").status());
      } else if (!Take("\u00a0")) {
        return absl::OkStatus();
      }
    }
  }

  // Skips the separators after an item, and returns whether its list or map
  // ends there.
  absl::StatusOr<bool> Ends(const Node& parent, std::string_view closer) {
    SW_RETURN_IF_ERROR(SkipBlank());
    if (!parent.children.empty() && Take(",")) SW_RETURN_IF_ERROR(SkipBlank());
    if (closer.empty()) return rest_.empty();
    if (rest_.empty())
      return Invalid(parent.Origin(), ": a '", closer,
                     "' is missing for the bracket here");
    return Take(closer);
  }

  absl::Status Members(Node& map, std::string_view closer, int depth) {
    std::map<std::string, std::string> origins;
    while (true) {
      SW_ASSIGN_OR_RETURN(const bool ends, Ends(map, closer));
      if (ends) return absl::OkStatus();
      if (map.children.size() == kMaxMembers)
        return Error("a map has over ", kMaxMembers, " keys");
      const int line = line_;
      SW_ASSIGN_OR_RETURN(std::string key, Key(map));
      if (const auto [first, fresh] =
              origins.emplace(key, source_->Origin(line));
          !fresh) {
        return Error("duplicate key '", key, "', first given at ",
                     first->second, "; remove one");
      }
      SW_ASSIGN_OR_RETURN(Node value, Value(depth));
      value.key = std::move(key);
      value.line = line;
      map.children.push_back(std::move(value));
    }
  }

  absl::Status Items(Node& list, int depth) {
    while (true) {
      SW_ASSIGN_OR_RETURN(const bool ends, Ends(list, "]"));
      if (ends) return absl::OkStatus();
      SW_ASSIGN_OR_RETURN(list.children.emplace_back(), Value(depth));
    }
  }

  // Reads a key, and skips the colon after it.
  absl::StatusOr<std::string> Key(const Node& map) {
    if (rest_.starts_with("\u201c"))
      return Error("a key is in curly quotes; use plain ones");
    std::string key;
    if (AtQuote()) {
      SW_ASSIGN_OR_RETURN(key, Quoted());
    } else {
      key = Advance(rest_.find_first_of(" \t\n:,{}[]"));
    }
    const std::string origin = source_->Origin(line_);
    SW_RETURN_IF_ERROR(SkipBlank());
    if (!key.empty() && Take(":")) return key;
    if (!map.children.empty() && absl::ascii_isdigit(key[0])) {
      return Invalid(origin, ": the number of '", map.children.back().key,
                     "' has a comma", kCommaAdvice);
    }
    return Invalid(
        origin,
        key.empty() ? ": expected a key" : ": expected a ':' after a key",
        "; check the commas, brackets and quotes up to here");
  }

  absl::StatusOr<Node> Value(int depth) {
    SW_RETURN_IF_ERROR(SkipBlank());
    if (depth > kMaxDepth) return TooDeep(source_->Origin(line_));
    if (++values_ > kMaxValues)
      return Error("the config has over ", kMaxValues, " values");
    Node node = Make(Kind::kScalar);
    if (Take("{")) {
      node.kind = Kind::kMap;
      SW_RETURN_IF_ERROR(Members(node, "}", depth + 1));
    } else if (Take("[")) {
      node.kind = Kind::kList;
      SW_RETURN_IF_ERROR(Items(node, depth + 1));
    } else if (Take("'''")) {
      SW_ASSIGN_OR_RETURN(const std::string_view text, Until("'''", "a quote"));
      node.text = absl::StripAsciiWhitespace(text);
      node.quoted = true;
    } else if (AtQuote()) {
      SW_ASSIGN_OR_RETURN(node.text, Quoted());
      node.quoted = true;
    } else if (rest_.empty() || absl::StrContains(",:]}", rest_[0])) {
      return Error("a value is missing");
    } else {
      Bare(node);
    }
    return node;
  }

  // A number or a known word ends at punctuation, and other text with its line.
  void Bare(Node& node) {
    const size_t word = rest_.find_first_of(",]}#/\n");
    node.text = absl::StripAsciiWhitespace(rest_.substr(0, word));
    const std::string_view after = rest_.substr(std::min(word, rest_.size()));
    const bool is_path = after.starts_with('/') && !after.starts_with("//") &&
                         !after.starts_with("/*");
    if (!is_path && (LooksNumeric(node) ||
                     MatchSpelling(node, {"true|false|null|none|auto"}))) {
      Advance(word);
      if (Is(node, "null") || node.text == "None") node = Make(Kind::kNull);
    } else {
      node.text = absl::StripAsciiWhitespace(Advance(rest_.find('\n')));
    }
  }

  bool AtQuote() const {
    return rest_.starts_with('"') || rest_.starts_with('\'');
  }

  // Respells the string as JSON's, whose escapes it has.
  absl::StatusOr<std::string> Quoted() {
    const std::string_view quote = Advance(1);
    std::string json = "\"";
    while (!Take(quote)) {
      if (rest_.empty() || rest_.starts_with('\n'))
        return Error("a quote is never closed");
      if (Take("\\'")) {
        json += '\'';
      } else if (Take("\"")) {
        json += "\\\"";
      } else if (Take("\t")) {
        json += "\\t";
      } else {
        json += Advance(rest_.starts_with('\\') ? 2 : 1);
      }
    }
    const auto parsed =
        nlohmann::json::parse(json + '"', nullptr, /*allow_exceptions=*/false);
    if (!parsed.is_string())
      return Error(
          "a string has a bad escape or character; write a backslash as \\\\");
    return parsed.get<std::string>();
  }

  std::string_view rest_;
  std::shared_ptr<const Source> source_;
  int line_ = 1;
  int64_t values_ = 0;
};

}  // namespace

absl::StatusOr<Node> ParseHjson(std::string_view text, const Source& source) {
  const std::string lines =
      absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  return Parser(lines, source).Document();
}

}  // namespace shardwright::config
