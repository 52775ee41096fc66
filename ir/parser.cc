#include <algorithm>
#include <charconv>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "shardwright/base/status.h"
#include "shardwright/ir/op.h"
#include "shardwright/ir/text.h"

namespace shardwright {
namespace {

// Reads the tokens of one line. After its first failure it reads nothing.
class Scanner {
 public:
  explicit Scanner(std::string_view line) : rest_(line) {}

  const absl::Status& status() const { return status_; }

  void Fail(std::string_view message) {
    status_.Update(Invalid(message));
    rest_ = "";
  }

  bool AtEnd() { return Peek("//") || rest_.empty(); }

  bool Peek(std::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return rest_.starts_with(token);
  }

  bool Take(std::string_view token) {
    return Peek(token) && absl::ConsumePrefix(&rest_, token);
  }

  void Expect(std::string_view token) {
    if (!Take(token)) Expected(absl::StrCat("'", token, "'"));
  }

  void Expected(std::string_view what) {
    Fail(AtEnd() ? absl::StrCat("expected ", what, " at the end of the line")
                 : absl::StrCat("expected ", what, " at '", rest_, "'"));
  }

  std::string Word() {
    Peek("");
    size_t size = 0;
    while (size < rest_.size() &&
           (absl::ascii_isalnum(rest_[size]) || rest_[size] == '_')) {
      ++size;
    }
    std::string word(rest_.substr(0, size));
    rest_.remove_prefix(size);
    if (word.empty()) Expected("a name");
    return word;
  }

  // Calls `item` for each of a list that is separated by commas.
  template <typename Item>
  void List(const Item& item) {
    do {
      item();
    } while (Take(","));
  }

  template <typename Number>
  void Read(Number& value) {
    Peek("");
    const auto [end, error] =
        std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) return Expected("a number");
    rest_.remove_prefix(end - rest_.data());
  }

  void Read(bool& value) {
    value = Take("true");
    if (!value && !Take("false")) Expected("true or false");
  }

  void Read(std::string& value) {
    Expect("\"");
    size_t size = 0;
    while (size < rest_.size() && rest_[size] != '"') {
      size += rest_[size] == '\\' ? 2 : 1;
    }
    if (size >= rest_.size() ||
        !absl::CUnescape(rest_.substr(0, size), &value)) {
      return Fail("a string is not closed, or has a bad escape");
    }
    rest_.remove_prefix(size + 1);
  }

  template <typename T>
  void Read(std::vector<T>& values) {
    values.clear();
    Expect("[");
    if (!Peek("]")) List([&] { Read(values.emplace_back()); });
    Expect("]");
  }

  void Read(TensorType& type) {
    const std::string name = Word();
    const std::optional<DType> dtype = ParseDType(name);
    if (!dtype) return Fail(absl::StrCat("unknown element type '", name, "'"));
    type.dtype = *dtype;
    Read(type.shape);
  }

  // Reads the name of one of an enum's values up to `last`.
  template <typename Enum>
  Enum Choice(Enum last) {
    const std::string word = Word();
    for (int i = 0; i <= static_cast<int>(last); ++i) {
      if (Name(static_cast<Enum>(i)) == word) return static_cast<Enum>(i);
    }
    Fail(absl::StrCat("unexpected '", word, "'"));
    return last;
  }

 private:
  std::string_view rest_;
  absl::Status status_;
};

std::vector<std::string> ReadValueNames(Scanner& in) {
  std::vector<std::string> names;
  if (in.Peek("%")) {
    in.List([&] {
      in.Expect("%");
      names.push_back(in.Word());
    });
  }
  return names;
}

// The definition gives each attribute's type, so `scale=2` is a float.
void ReadAttribute(Scanner& in, const OpDef& op, Attributes& attributes) {
  const std::string name = in.Word();
  const auto spec =
      std::ranges::find(op.attributes, name, &AttributeSpec::name);
  if (spec == op.attributes.end()) {
    return in.Fail(absl::StrCat(op.name, " has no attribute '", name, "'"));
  }
  if (attributes.Find(name) != nullptr) {
    return in.Fail(absl::StrCat("attribute '", name, "' is given twice"));
  }
  in.Expect("=");
  Attribute value = spec->value;
  std::visit([&](auto& alternative) { in.Read(alternative); }, value);
  attributes.Set(name, std::move(value));
}

std::string ReadString(Scanner& in) {
  std::string text;
  in.Read(text);
  return text;
}

void ReadMetadataField(Scanner& in, Metadata& metadata) {
  const std::string name = in.Word();
  in.Expect("=");
  if (name == "module") {
    metadata.module = ReadString(in);
  } else if (name == "location") {
    metadata.location = ReadString(in);
  } else if (name == "phase") {
    metadata.phase = in.Choice(Phase::kUpdate);
  } else if (name == "stream") {
    metadata.stream = in.Choice(static_cast<StreamId>(kStreamCount - 1));
  } else {
    in.Fail(absl::StrCat("unknown metadata '", name, "'"));
  }
}

class Parser {
 public:
  absl::Status ReadLine(std::string_view line) {
    Scanner in(line);
    if (in.AtEnd()) return absl::OkStatus();
    Scanner label(line);
    const Section section = label.Choice(Section::kUpdate);
    if (label.Take(":") && label.AtEnd()) {
      section_ = section;
      return absl::OkStatus();
    }
    return ReadNode(in);
  }

  Graph Finish() { return std::move(graph_); }

 private:
  absl::Status ReadNode(Scanner& in) {
    const std::vector<std::string> results = ReadValueNames(in);
    if (!results.empty()) in.Expect("=");
    const std::string op = in.Word();
    SW_RETURN_IF_ERROR(in.status());
    Node node{.op = FindOp(op), .metadata = {.section = section_}};
    if (node.op == nullptr) return Invalid("unknown op '", op, "'");
    for (const std::string& name : ReadValueNames(in)) {
      SW_RETURN_IF_ERROR(in.status());
      if (!values_.contains(name)) return Invalid("%", name, " is not defined");
      node.inputs.push_back(values_[name]);
    }
    if (in.Take("{")) {
      in.List([&] { ReadAttribute(in, *node.op, node.attributes); });
      in.Expect("}");
    }
    Types written;
    if (in.Take(":")) in.List([&] { in.Read(written.emplace_back()); });
    if (in.Take("@{")) {
      in.List([&] { ReadMetadataField(in, node.metadata); });
      in.Expect("}");
    }
    if (!in.AtEnd()) in.Expected("the end of the line");
    SW_RETURN_IF_ERROR(in.status());
    return WithContext(Append(std::move(node), results, written), op);
  }

  absl::Status Append(Node node, const std::vector<std::string>& results,
                      const Types& written) {
    Signature signature{graph_.types(node.inputs), written, node.attributes};
    SW_RETURN_IF_ERROR(InferTypes(*node.op, signature));
    const Types& types = signature.outputs;
    if (results.size() != types.size() ||
        (!written.empty() && written.size() != types.size())) {
      return Invalid("has ", types.size(), " results");
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (!written.empty() && written[i] != types[i]) {
        return Invalid("gives ", ToString(types[i]), ", not ",
                       ToString(written[i]));
      }
      if (!values_.emplace(results[i], graph_.value_count() + i).second) {
        return Invalid("%", results[i], " is defined twice");
      }
    }
    node.attributes = std::move(signature.attributes);
    graph_.Append(std::move(node), types);
    return absl::OkStatus();
  }

  Graph graph_;
  std::map<std::string, ValueId> values_;
  Section section_ = Section::kFirst;
};

}  // namespace

absl::StatusOr<Graph> ParseGraph(std::string_view text) {
  Parser parser;
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    SW_RETURN_IF_ERROR(
        WithContext(parser.ReadLine(line), absl::StrCat("line ", ++number)));
  }
  return parser.Finish();
}

}  // namespace shardwright
