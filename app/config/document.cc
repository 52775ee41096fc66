#include "shardwright/app/config/document.h"

#include <algorithm>
#include <map>
#include <sstream>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "shardwright/app/config/tree.h"
#include "shardwright/base/status.h"
#include "shardwright/io/input.h"
#include "yaml-cpp/depthguard.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/exceptions.h"
#include "yaml-cpp/mark.h"
#include "yaml-cpp/parser.h"

namespace shardwright::config {
namespace {

using Kind = Node::Kind;

// Builds the tree from the parser's events, because YAML::Node keeps neither
// the line of an empty value nor a bound on what aliases expand to. After the
// first error it ignores the rest.
class TreeBuilder : public YAML::EventHandler {
 public:
  explicit TreeBuilder(const Source& source)
      : root_{.source = std::make_shared<Source>(source), .line = 1} {}

  absl::StatusOr<Node> Finish() && {
    SW_RETURN_IF_ERROR(status_);
    return std::move(root_);
  }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Add(Make(Kind::kNull, mark, ""), anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag,
                YAML::anchor_t anchor, const std::string& value) override {
    Node node = Make(Kind::kScalar, mark, tag);
    node.text = value;
    node.quoted = tag == "!" || tag.ends_with(":str");
    Add(std::move(node), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!status_.ok()) return;
    const std::string origin = root_.source->Origin(mark.line + 1);
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      status_ = Invalid(origin, ": an alias refers to the value that holds it");
      return;
    }
    Count(found->second, open_.size(), origin);
    if (status_.ok()) Attach(found->second);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag,
                       YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    Open(Make(Kind::kList, mark, tag), anchor);
  }
  void OnSequenceEnd() override { Close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag,
                  YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    Open(Make(Kind::kMap, mark, tag), anchor);
  }
  void OnMapEnd() override { Close(); }

 private:
  Node Make(Kind kind, const YAML::Mark& mark, const std::string& tag) {
    Node node{.kind = kind, .source = root_.source, .line = mark.line + 1};
    if (tag.size() > 1 && !tag.starts_with("tag:yaml.org,")) {
      status_.Update(Invalid(node.Origin(), ": the tag '", tag,
                             "' means nothing here; write the value itself"));
    }
    return node;
  }

  void Count(const Node& node, size_t depth, const std::string& origin) {
    bytes_ += std::ssize(node.key) + std::ssize(node.text);
    if (depth > kMaxDepth) status_.Update(TooDeep(origin));
    if (++values_ > kMaxValues || bytes_ > kMaxExpandedBytes) {
      status_.Update(Invalid(
          origin, ": with its aliases written out, the config has over ",
          kMaxValues, " values or ", kMaxExpandedBytes, " bytes"));
    }
    for (const Node& child : node.children) {
      if (status_.ok()) Count(child, depth + 1, origin);
    }
  }

  void Open(Node node, YAML::anchor_t anchor) {
    if (status_.ok()) Count(node, open_.size(), node.Origin());
    if (status_.ok()) open_.emplace_back(std::move(node), anchor);
  }

  void Close() {
    if (!status_.ok()) return;
    auto [node, anchor] = std::move(open_.back());
    open_.pop_back();
    if (node.kind == Kind::kMap) status_ = PairUp(node);
    if (anchor != YAML::NullAnchor) {
      anchors_[anchor] = node;
      node.anchored = true;
    }
    if (status_.ok()) Attach(std::move(node));
  }

  void Add(Node leaf, YAML::anchor_t anchor) {
    Open(std::move(leaf), anchor);
    Close();
  }

  void Attach(Node node) {
    if (!open_.empty()) {
      open_.back().first.children.push_back(std::move(node));
    } else if (root_.kind == Kind::kNull) {
      root_ = std::move(node);
    } else if (node.kind != Kind::kNull) {
      status_ = Invalid(node.Origin(),
                        ": a second document begins here; look above for a "
                        "'---', or a bracket closed too early");
    }
  }

  Node root_;
  std::vector<std::pair<Node, YAML::anchor_t>> open_;
  std::map<YAML::anchor_t, Node> anchors_;
  int64_t values_ = 0;
  int64_t bytes_ = 0;
  absl::Status status_;
};

// The text in a form that yaml-cpp reads as its author meant it, with the same
// line numbers. It refuses characters that would be misread.
absl::StatusOr<std::string> Normalize(std::string_view text,
                                      const Source& source) {
  // yaml-cpp lets a final line break close an open quote.
  const std::string lines = absl::StrReplaceAll(
      absl::StripTrailingAsciiWhitespace(text), {{"\r\n", "\n"}, {"\r", "\n"}});
  const bool json = text.starts_with('{');
  std::string result;
  int number = 0;
  for (const std::string_view line : absl::StrSplit(lines, '\n')) {
    if (number++ > 0) result += '\n';
    const auto refuse = [&](std::string_view cause) {
      return Invalid(source.Origin(number), ": ", cause);
    };
    if (std::ranges::any_of(
            line, [](char c) { return absl::ascii_iscntrl(c) && c != '\t'; })) {
      return refuse("this is not YAML text: it has a control character");
    }
    const std::string_view code = line.substr(0, line.find('#'));
    const size_t indent = code.find_first_not_of(" \t");
    if (indent == std::string_view::npos) {
      // Spaces stay, as the line may be in a block of text.
      result += absl::StrContains(code, '\t') ? line.substr(code.size()) : line;
      continue;
    }
    if (!json && absl::StrContains(code.substr(0, indent), '\t')) {
      return refuse("the line is indented with a tab; YAML needs spaces");
    }
    if (code.substr(indent).starts_with("\u00a0") ||
        absl::StrContains(code, ":\u00a0")) {
      return refuse("the line has a no-break space; use a plain one");
    }
    result += line;
  }
  return result;
}

std::string_view Advice(const std::string& complaint) {
  if (complaint.starts_with(YAML::ErrorMsg::UNKNOWN_ANCHOR)) {
    return "put a value that begins with '*' in quotes";
  }
  if (complaint == YAML::ErrorMsg::EOF_IN_SCALAR) {
    return "a quote is never closed";
  }
  return "check the indentation, brackets and quotes up to here";
}

}  // namespace

absl::StatusOr<Node> ParseDocument(std::string_view text,
                                   const Source& source) {
  SW_ASSIGN_OR_RETURN(const std::string lines, Normalize(text, source));
  TreeBuilder builder(source);
  try {
    std::istringstream stream(lines);
    YAML::Parser parser(stream);
    // At a stray comma, yaml-cpp reports empty documents for ever.
    constexpr int kMaxDocuments = 8;
    for (int i = 0; parser.HandleNextDocument(builder); ++i) {
      if (i == kMaxDocuments) {
        return Invalid(source.name, ": not valid YAML; look for a stray comma");
      }
    }
  } catch (const YAML::DeepRecursion& error) {
    return TooDeep(source.Origin(error.mark.line + 1));
  } catch (const YAML::Exception& error) {
    return Invalid(source.Origin(error.mark.line + 1), ": not valid YAML (",
                   error.msg, "); ", Advice(error.msg));
  }
  return std::move(builder).Finish();
}

absl::StatusOr<Node> ReadDocument(const std::filesystem::path& path,
                                  const std::string& name,
                                  decltype(ParseDocument) parse) {
  SW_ASSIGN_OR_RETURN(const std::string text,
                      io::ReadText(path, kMaxFileBytes));
  std::error_code error;
  const std::filesystem::path folder =
      std::filesystem::canonical(path.parent_path(), error);
  if (error) return Invalid(path.parent_path().string(), ": ", error.message());
  return parse(text, {name, folder});
}

absl::Status ApplyOverride(std::string_view assignment,
                           const std::filesystem::path& folder, Node& root) {
  const Source source{absl::StrCat("argument '", assignment, "'"), folder,
                      /*has_lines=*/false};
  const std::pair<std::string_view, std::string_view> sides =
      absl::StrSplit(assignment, absl::MaxSplits('=', 1));
  const std::string_view key = absl::StripAsciiWhitespace(sides.first);
  const std::string_view text = absl::StripAsciiWhitespace(sides.second);
  if (key.empty() || text.empty()) {
    return Invalid(source.name,
                   ": expected key=value, such as optimizer.lr=1e-4");
  }
  // A bare value is taken whole, so that a path may hold '*', '#' or ': '.
  Node value{.kind = Kind::kScalar,
             .text = std::string(text),
             .source = std::make_shared<Source>(source)};
  if (absl::StrContains("[{\"'", text[0]) || text == "~" ||
      absl::EqualsIgnoreCase(text, "null")) {
    SW_ASSIGN_OR_RETURN(value, ParseDocument(text, source));
  }
  value.key = key;
  return Override(std::move(value), root);
}

void DocumentWriter::Add(std::string_view name, std::string_view value) {
  std::string indent;
  size_t begin = 0;
  for (size_t dot = name.find('.'); dot != std::string_view::npos;
       dot = name.find('.', begin)) {
    if (!previous_.starts_with(name.substr(0, dot + 1))) {
      absl::StrAppend(&text_, indent, name.substr(begin, dot - begin), ":\n");
    }
    indent += "  ";
    begin = dot + 1;
  }
  absl::StrAppend(&text_, indent, name.substr(begin), ": ", value, "\n");
  previous_ = name;
}

}  // namespace shardwright::config
