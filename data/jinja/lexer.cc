#include "shardwright/data/jinja/lexer.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "shardwright/data/jinja/error.h"
#include "shardwright/data/jinja/unicode.h"

namespace shardwright::jinja {
namespace {

// Makes each line end in "\n", except the last, as Jinja does.
std::string NormalizeLines(std::string_view source) {
  std::string text =
      absl::StrReplaceAll(source, {{"\r\n", "\n"}, {"\r", "\n"}});
  if (text.ends_with('\n')) text.pop_back();
  int line = 1;
  for (std::string_view rest = text; !rest.empty();) {
    const int32_t code = Decode(PopFirst(rest));
    if (code < 0) FailAt(line, "the template is not valid UTF-8");
    if (code == '\n') ++line;
  }
  return text;
}

// Consumes what follows a backslash in a string, and returns its meaning.
std::string Unescape(std::string_view& rest, int line) {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  const auto at_octal = [&] {
    return !rest.empty() && rest[0] >= '0' && rest[0] <= '7';
  };
  if (at_octal()) {
    int32_t code = 0;
    for (int i = 0; i < 3 && at_octal(); ++i)
      code = code * 8 + (PopFirst(rest)[0] - '0');
    return Encode(code);
  }
  const char letter = PopFirst(rest)[0];
  if (letter == '\n') return "";
  if (const size_t at = kLetters.find(letter); at != std::string_view::npos)
    return {kMeanings[at]};
  if (letter == 'N' || !absl::ascii_isascii(letter)) {
    UnsupportedAt(line,
                  "a backslash before N or before a character outside ASCII");
  }
  if (letter != 'x' && letter != 'u' && letter != 'U') return {'\\', letter};
  const size_t size = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
  const std::string_view digits = rest.substr(0, size);
  uint32_t code = 0;
  if (digits.size() != size ||
      !std::ranges::all_of(digits, absl::ascii_isxdigit) ||
      !absl::SimpleHexAtoi(digits, &code) || code > 0x10FFFF) {
    FailAt(line, "a string has a malformed escape");
  }
  if (code >= 0xD800 && code <= 0xDFFF)
    UnsupportedAt(line, "a surrogate in a string");
  rest.remove_prefix(size);
  return Encode(static_cast<int32_t>(code));
}

// Consumes digits that single underscores may separate, and tells if there were
// any.
bool ConsumeDigits(std::string_view& rest,
                   std::string_view digits = "0123456789",
                   bool may_lead = false) {
  const auto is_digit = [&](size_t at) {
    return at < rest.size() && digits.find(rest[at]) != std::string_view::npos;
  };
  bool any = false;
  while (is_digit(0) ||
         ((any || may_lead) && rest.starts_with('_') && is_digit(1))) {
    rest.remove_prefix(1);
    any = true;
  }
  return any;
}

// Consumes a "-" or "+" that controls whitespace. Returns it, or else a space.
char ConsumeSign(std::string_view& rest) {
  return rest.starts_with('-') || rest.starts_with('+') ? PopFirst(rest)[0]
                                                        : ' ';
}

// Consumes `closer`, such as "%}", with its sign and the space that it trims.
bool ConsumeCloser(std::string_view& rest, std::string_view closer,
                   bool is_block) {
  std::string_view after = rest;
  const char sign = ConsumeSign(after);
  if (!absl::ConsumePrefix(&after, closer) || (sign == '+' && !is_block))
    return false;
  if (sign == '-') after = StripLeadingSpace(after);
  if (sign == ' ' && is_block) absl::ConsumePrefix(&after, "\n");
  rest = after;
  return true;
}

// If `rest` is the inside of a block tag that holds only `word`, returns what
// follows that tag.
std::optional<std::string_view> AfterBareTag(std::string_view rest,
                                             std::string_view word,
                                             bool is_block) {
  rest = StripLeadingSpace(rest);
  if (!absl::ConsumePrefix(&rest, word)) return std::nullopt;
  rest = StripLeadingSpace(rest);
  if (!ConsumeCloser(rest, "%}", is_block)) return std::nullopt;
  return rest;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> Run() && {
    while (!rest_.empty()) {
      const size_t at = FindTag();
      if (at == std::string_view::npos) {
        Emit(TokenType::kText, rest_, {});
        break;
      }
      const char tag = rest_[at + 1];
      std::string_view inside = rest_.substr(at + 2);
      EmitText(at, ConsumeSign(inside), tag != '{');
      if (tag == '#') {
        SkipComment(inside);
      } else if (const auto raw = tag == '%'
                                      ? AfterBareTag(inside, "raw", false)
                                      : std::nullopt) {
        Advance(*raw);
        ReadRaw();
      } else {
        Emit(TokenType::kSymbol, tag == '%' ? "{%" : "{{", inside);
        ReadTag(tag == '%');
      }
    }
    Emit(TokenType::kEnd, "", {});
    return std::move(tokens_);
  }

 private:
  // `rest` is a suffix of `rest_`.
  void Advance(std::string_view rest) {
    line_ += static_cast<int>(
        std::count(rest_.begin(), rest_.end() - rest.size(), '\n'));
    rest_ = rest;
  }

  void Emit(TokenType type, std::string_view text, std::string_view rest) {
    tokens_.push_back({type, line_, std::string(text)});
    Advance(rest);
  }

  char Previous() const {
    return rest_.size() == source_.size()
               ? '\n'
               : source_[source_.size() - rest_.size() - 1];
  }

  size_t FindTag() const {
    for (size_t at = rest_.find('{'); at < rest_.size() - 1;
         at = rest_.find('{', at + 1)) {
      const char next = rest_[at + 1];
      if (next == '{' || next == '%' || next == '#') return at;
    }
    return std::string_view::npos;
  }

  // Emits the `size` bytes before a tag, less the space that the tag strips.
  void EmitText(size_t size, char sign, bool is_block) {
    std::string_view text = rest_.substr(0, size);
    if (sign == '-') {
      text = StripTrailingSpace(text);
    } else if (sign == ' ' && is_block) {
      const size_t last_line = text.rfind('\n') + 1;
      if ((last_line > 0 || Previous() == '\n') &&
          StripLeadingSpace(text.substr(last_line)).empty()) {
        text = text.substr(0, last_line);
      }
    }
    if (!text.empty())
      tokens_.push_back({TokenType::kText, line_, std::string(text)});
    Advance(rest_.substr(size));
  }

  void SkipComment(std::string_view inside) {
    while (!ConsumeCloser(inside, "#}", true)) {
      if (inside.empty()) FailAt(line_, "the comment has no end");
      inside.remove_prefix(1);
    }
    Advance(inside);
  }

  void ReadRaw() {
    for (size_t at = rest_.find("{%"); at != std::string_view::npos;
         at = rest_.find("{%", at + 1)) {
      std::string_view inside = rest_.substr(at + 2);
      const char sign = ConsumeSign(inside);
      if (const auto after = AfterBareTag(inside, "endraw", true)) {
        EmitText(at, sign, true);
        Advance(*after);
        return;
      }
    }
    FailAt(line_, "'raw' has no 'endraw'");
  }

  void ReadTag(bool is_block) {
    const std::string_view closer = is_block ? "%}" : "}}";
    open_brackets_ = 0;
    for (Advance(StripLeadingSpace(rest_)); !rest_.empty();
         Advance(StripLeadingSpace(rest_))) {
      std::string_view after = rest_;
      if (open_brackets_ == 0 && ConsumeCloser(after, closer, is_block)) {
        Emit(TokenType::kSymbol, closer, after);
        return;
      }
      const char first = rest_[0];
      if (absl::ascii_isdigit(first)) {
        ReadNumber();
      } else if (absl::ascii_isalpha(first) || first == '_') {
        size_t size = 1;
        while (size < rest_.size() &&
               (absl::ascii_isalnum(rest_[size]) || rest_[size] == '_'))
          ++size;
        Emit(TokenType::kName, rest_.substr(0, size), rest_.substr(size));
      } else if (first == '"' || first == '\'') {
        ReadString();
      } else {
        ReadSymbol();
      }
    }
  }

  // What follows the float at the start of `rest_`, if one is there.
  std::optional<std::string_view> AfterFloat() const {
    // In `x.0.1`, each number is an index.
    if (Previous() == '.') return std::nullopt;
    std::optional<std::string_view> after;
    std::string_view rest = rest_;
    ConsumeDigits(rest);
    if (std::string_view fraction = rest;
        absl::ConsumePrefix(&fraction, ".") && ConsumeDigits(fraction)) {
      after = rest = fraction;
    }
    if (absl::ConsumePrefix(&rest, "e") || absl::ConsumePrefix(&rest, "E")) {
      ConsumeSign(rest);
      if (ConsumeDigits(rest)) after = rest;
    }
    return after;
  }

  std::string_view AfterInteger() const {
    constexpr std::pair<std::string_view, std::string_view> kBases[] = {
        {"0b", "01"}, {"0o", "01234567"}, {"0x", "0123456789abcdefABCDEF"}};
    for (const auto& [prefix, digits] : kBases) {
      if (!absl::StartsWithIgnoreCase(rest_, prefix)) continue;
      if (std::string_view rest = rest_.substr(2);
          ConsumeDigits(rest, digits, true))
        return rest;
    }
    std::string_view rest = rest_;
    ConsumeDigits(rest, rest[0] == '0' ? "0" : "0123456789");
    return rest;
  }

  void ReadNumber() {
    const std::optional<std::string_view> after_float = AfterFloat();
    const std::string_view after = after_float ? *after_float : AfterInteger();
    std::string text =
        absl::AsciiStrToLower(rest_.substr(0, rest_.size() - after.size()));
    std::erase(text, '_');
    Emit(after_float ? TokenType::kFloat : TokenType::kInteger, text, after);
  }

  void ReadString() {
    std::string text;
    std::string_view rest = rest_.substr(1);
    while (!absl::ConsumePrefix(&rest, rest_.substr(0, 1))) {
      if (rest.size() < 2) FailAt(line_, "the string has no end");
      const std::string_view character = PopFirst(rest);
      text +=
          character == "\\" ? Unescape(rest, line_) : std::string(character);
    }
    Emit(TokenType::kString, text, rest);
  }

  void ReadSymbol() {
    for (const std::string_view symbol : {"//", "**", "==", "!=", ">=", "<="}) {
      if (rest_.starts_with(symbol))
        return Emit(TokenType::kSymbol, symbol, rest_.substr(2));
    }
    if (!absl::ascii_isascii(rest_[0]))
      UnsupportedAt(line_, "a name with a character outside ASCII");
    const std::string_view symbol = rest_.substr(0, 1);
    if (absl::StrContains("([{", symbol)) {
      ++open_brackets_;
    } else if (absl::StrContains(")]}", symbol) && open_brackets_ > 0) {
      --open_brackets_;
    } else if (!absl::StrContains("+-/*%~><=.:|,;", symbol)) {
      FailAt(line_, "unexpected character '", absl::CHexEscape(symbol), "'");
    }
    Emit(TokenType::kSymbol, symbol, rest_.substr(1));
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  // A tag cannot end inside brackets. The parser checks that they match.
  int open_brackets_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> Tokenize(std::string_view source) {
  const std::string text = NormalizeLines(source);
  return Lexer(text).Run();
}

}  // namespace shardwright::jinja
