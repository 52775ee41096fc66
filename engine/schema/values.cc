#include "shardwright/engine/schema/values.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace shardwright::config {
namespace {

using Kind = Node::Kind;

// Above this, a double no longer holds every whole number.
constexpr double kMaxExact = 0x1p53;

std::string WithoutUnderscores(std::string_view text) {
  if (text.starts_with('_')) return std::string(text);
  return absl::StrReplaceAll(text, {{"_", ""}});
}

std::optional<double> ParseReal(std::string_view text) {
  double value = 0;
  if (absl::SimpleAtod(WithoutUnderscores(text), &value) &&
      std::isfinite(value)) {
    return value;
  }
  return std::nullopt;
}

absl::Status NotANumber(const Node& node, std::string_view expected) {
  const bool comma = absl::StrContains(node.text, ',');
  return Mismatch(node, absl::StrCat(expected, comma ? kCommaAdvice : ""));
}

// The shortest exact form, with the point that YAML 1.1 readers need.
std::string FormatReal(double value) {
  std::array<char, 32> buffer{};
  std::string text(buffer.data(),
                   std::to_chars(buffer.begin(), buffer.end(), value).ptr);
  if (!absl::StrContains(text, '.')) {
    text.insert(std::min(text.find('e'), text.size()), ".0");
  }
  return text;
}

// "1.5 GB" is 1.5e9. Without a unit, the number must be whole.
std::optional<double> ParseBytes(std::string_view text) {
  static constexpr std::array<std::pair<std::string_view, double>, 10> kUnits =
      {{{"KiB", 0x1p10},
        {"MiB", 0x1p20},
        {"GiB", 0x1p30},
        {"TiB", 0x1p40},
        {"KB", 1e3},
        {"MB", 1e6},
        {"GB", 1e9},
        {"TB", 1e12},
        {"B", 1},
        {"", 1}}};
  text = absl::StripAsciiWhitespace(text);
  const auto& [unit, scale] = *std::ranges::find_if(kUnits, [&](const auto& u) {
    return absl::EndsWithIgnoreCase(text, u.first);
  });
  const auto count = ParseReal(text.substr(0, text.size() - unit.size()));
  if (!count || (scale == 1 && *count != std::floor(*count))) {
    return std::nullopt;
  }
  return *count * scale;
}

absl::StatusOr<int64_t> ReadSize(const Node& node) {
  const std::optional<double> bytes = ParseBytes(node.text);
  if (!bytes) {
    return NotANumber(node, "a size: bytes, or such as 512MiB or 80GB");
  }
  if (*bytes < 0 || *bytes > kMaxExact) {
    return Mismatch(node, "a size from 0 to 8192TiB");
  }
  return std::llround(*bytes);
}

absl::StatusOr<double> ReadRate(const Node& node) {
  std::string_view text = absl::StripAsciiWhitespace(node.text);
  if (absl::EndsWithIgnoreCase(text, "/s")) text.remove_suffix(2);
  // Networks are sold in bits, and units are otherwise read in any case.
  for (const char* bits : {"Kb", "Mb", "Gb", "Tb", "bit", "bps"}) {
    if (text.ends_with(bits)) {
      return Mismatch(node, "in bytes a second, not bits: 8Gb/s is 1GB/s");
    }
  }
  if (const std::optional<double> rate = ParseReal(text)) return *rate;
  if (const std::optional<double> rate = ParseBytes(text)) return *rate;
  return NotANumber(node, "a rate: bytes a second, or such as 200MB/s");
}

absl::StatusOr<std::string> ScalarToJson(const Node& node) {
  if (node.quoted) return Quote(node.text);
  if (node.text == "None") return "null";
  if (const absl::StatusOr<bool> flag = Boolean().read(node);
      flag.ok() && !LooksNumeric(node)) {
    return *flag ? "true" : "false";
  }
  if (!LooksNumeric(node)) return Quote(node.text);
  if (const auto whole = Integer<int64_t>().read(node);
      whole.ok() && !absl::StrContains(node.text, '.')) {
    return absl::StrCat(*whole);
  }
  SW_ASSIGN_OR_RETURN(const double real, Real().read(node));
  return FormatReal(real);
}

}  // namespace

std::string Describe(const Node& node) {
  constexpr size_t kMaxShown = 80;
  switch (node.kind) {
    case Kind::kNull:
      return "empty";
    case Kind::kScalar:
      return absl::StrCat("'", node.text.substr(0, kMaxShown),
                          node.text.size() > kMaxShown ? "...'" : "'");
    case Kind::kList:
      return absl::StrCat("a list of ", node.children.size());
    case Kind::kMap:
      break;
  }
  return "a map";
}

absl::Status WithKeyName(const Node& node, std::string_view name,
                         const absl::Status& status) {
  if (status.ok()) return status;
  return Invalid(node.Origin(), ": ", name, " ", status.message());
}

absl::Status Mismatch(const Node& node, std::string_view expected) {
  return Invalid("is ", Describe(node), ", and must be ", expected);
}

bool Is(const Node& node, std::string_view word) {
  return node.kind == Kind::kScalar && !word.empty() &&
         absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(node.text), word);
}

bool IsNothing(const Node& node) {
  return node.kind == Kind::kNull || (!node.quoted && Is(node, "none")) ||
         (node.kind == Kind::kList && node.children.empty());
}

bool LooksNumeric(const Node& node) {
  return ParseReal(absl::StrReplaceAll(node.text, {{",", ""}})).has_value();
}

absl::StatusOr<absl::int128> ReadInteger(const Node& node, absl::int128 low,
                                         absl::int128 high) {
  absl::int128 value = 0;
  if (!absl::SimpleAtoi(WithoutUnderscores(node.text), &value)) {
    const std::optional<double> real = ParseReal(node.text);
    if (!real || *real != std::floor(*real)) {
      return NotANumber(node, "a whole number");
    }
    // To much of the world, 2.000 is two thousand.
    if (node.text.ends_with(".000")) {
      return Mismatch(node, "a whole number without a point");
    }
    value = absl::int128(std::clamp(*real, -0x1p100, 0x1p100));
  }
  if (value < low) return Mismatch(node, absl::StrFormat("at least %d", low));
  if (value > high) return Mismatch(node, absl::StrFormat("at most %d", high));
  return value;
}

std::optional<size_t> MatchSpelling(const Node& node,
                                    const std::vector<std::string>& spellings) {
  for (size_t i = 0; i < spellings.size(); ++i) {
    for (const std::string_view form : absl::StrSplit(spellings[i], '|')) {
      if (Is(node, form)) return i;
    }
  }
  return std::nullopt;
}

std::string ListSpellings(const std::vector<std::string>& spellings) {
  std::string text;
  for (size_t i = 0; i < spellings.size(); ++i) {
    if (i > 0) text += i + 1 < spellings.size() ? ", " : " or ";
    text += spellings[i].substr(0, spellings[i].find('|'));
  }
  return text;
}

std::string Quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (absl::ascii_iscntrl(c)) {
      absl::StrAppendFormat(&quoted, "\\u%04x", c);
      continue;
    }
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  // The reader refuses a bare no-break space after a colon.
  return absl::StrReplaceAll(quoted, {{"\u00a0", "\\u00a0"}}) + '"';
}

absl::StatusOr<std::string> ToJson(const Node& node) {
  if (node.kind == Kind::kNull) return "null";
  if (node.kind == Kind::kScalar) return ScalarToJson(node);
  const bool map = node.kind == Kind::kMap;
  std::vector<std::string> items;
  for (const Node& child : node.children) {
    SW_ASSIGN_OR_RETURN(const std::string json, ToJson(child));
    items.push_back(map ? absl::StrCat(Quote(child.key), ": ", json) : json);
  }
  return absl::StrCat(map ? "{" : "[", absl::StrJoin(items, ", "),
                      map ? "}" : "]");
}

std::filesystem::path ResolvePath(const std::filesystem::path& folder,
                                  const std::filesystem::path& path) {
  std::filesystem::path result = folder;
  auto part = path.begin();
  if (const char* home = std::getenv("HOME");
      home != nullptr && part != path.end() && *part == "~") {
    result = home;
    ++part;
  } else {
    // Only a leading ".." can be folded, as a later one may follow a link.
    for (; part != path.end() && (*part == "." || *part == ".."); ++part) {
      if (*part == "..") result = result.parent_path();
    }
  }
  for (; part != path.end(); ++part) {
    if (!part->empty()) result /= *part;
  }
  return result;
}

Codec<double> Real() {
  return {[](const Node& node) -> absl::StatusOr<double> {
            if (const auto value = ParseReal(node.text)) return *value;
            return NotANumber(node, "a number");
          },
          FormatReal};
}

Codec<double> PositiveReal() {
  return {[](const Node& node) -> absl::StatusOr<double> {
            if (const auto value = ParseReal(node.text); value > 0)
              return *value;
            return NotANumber(node, "a number above 0");
          },
          FormatReal};
}

Codec<bool> Boolean() {
  return Choice<bool>({{"true|yes|on|1", true}, {"false|no|off|0", false}});
}

Codec<int64_t> Size() { return {ReadSize, Integer<int64_t>().write}; }

Codec<double> Rate() { return {ReadRate, FormatReal}; }

Codec<DeviceKind> DeviceName() {
  return Choice<DeviceKind>(
      {{"cpu", DeviceKind::kCpu}, {"cuda|gpu", DeviceKind::kCuda}});
}

Codec<DType> FloatType() {
  return Choice<DType>(
      {{"fp32|float32|f32|float|torch.float32|torch.float", DType::kF32},
       {"bf16|bfloat16|bfp16|torch.bfloat16", DType::kBF16},
       {"fp16|float16|f16|half|torch.float16|torch.half", DType::kF16}});
}

Codec<std::string> Word() {
  return {[](const Node& node) -> absl::StatusOr<std::string> {
            if (node.text.empty()) return Mismatch(node, "a name");
            return node.text;
          },
          Quote};
}

Codec<std::string> Path() {
  return {[](const Node& node) -> absl::StatusOr<std::string> {
            if (IsNothing(node)) return "";
            // In a relative path, a control character is a slip, such as a
            // backslash in double quotes. An absolute one may be our own
            // spelling of a folder that has one.
            if (node.text.empty() || absl::StrContains(node.text, '\0') ||
                (!node.text.starts_with('/') &&
                 std::ranges::any_of(node.text, absl::ascii_iscntrl))) {
              return Mismatch(node, "a path");
            }
            return ResolvePath(node.source->folder, node.text).string();
          },
          [](const std::string& path) {
            return path.empty() ? "null" : Quote(path);
          }};
}

}  // namespace shardwright::config
