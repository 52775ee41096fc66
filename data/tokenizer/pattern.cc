#include "shardwright/data/tokenizer/pattern.h"

#include <cstddef>
#include <initializer_list>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "shardwright/base/status.h"
#include "shardwright/data/tokenizer/fields.h"
#include "shardwright/data/tokenizer/utf8.h"

namespace shardwright::text {
namespace {

constexpr size_t kMaxPatternBytes = 4096;
constexpr int kMaxDepth = 32;

// A part of a pattern. `first`, `last` and `sure` are sets of characters, each
// written as alternatives that open with "|".
struct Part {
  std::string pcre;
  std::string first;  // All that it may begin by taking or looking at.
  std::string last;   // All that it may end by taking.
  std::string sure;   // Some at which it matches whatever follows.
  bool may_be_empty = true;
  bool can_always_be_empty = true;
};

std::string AnyOf(std::string_view alternatives) {
  if (alternatives.empty()) return "(?!)";
  return absl::StrCat("(?:", alternatives.substr(1), ")");
}

// Recursive descent from Oniguruma's Ruby syntax to PCRE2's.
class Translator {
 public:
  explicit Translator(std::string_view source) : rest_(source) {}

  absl::StatusOr<Part> Whole() {
    SW_ASSIGN_OR_RETURN(Part whole, Alternatives());
    if (!rest_.empty()) return Refuse();
    if (whole.may_be_empty) return Invalid("a way to match empty text");
    return whole;
  }

  // Pairs of characters, as alternatives.
  const std::string& joins() const { return joins_; }

 private:
  bool Take(std::string_view text) { return absl::ConsumePrefix(&rest_, text); }

  std::string_view TakeChar() {
    const std::string_view character = CharAt(rest_, 0);
    rest_.remove_prefix(character.size());
    return character;
  }

  bool NextIsOneOf(std::string_view characters) const {
    return !rest_.empty() && absl::StrContains(characters, rest_[0]);
  }

  absl::Status Refuse() const {
    if (rest_.empty()) return Invalid("an early end");
    return Invalid("the syntax at ", Quote(rest_.substr(0, 12)));
  }

  void Join(std::string_view last, std::string_view first) {
    if (last.empty() || first.empty()) return;
    absl::StrAppend(&joins_, "|", AnyOf(last), AnyOf(first));
  }

  absl::StatusOr<Part> Alternatives() {
    SW_ASSIGN_OR_RETURN(Part all, Sequence());
    while (Take("|")) {
      SW_ASSIGN_OR_RETURN(const Part next, Sequence());
      absl::StrAppend(&all.pcre, "|", next.pcre);
      all.first += next.first;
      all.last += next.last;
      all.sure += next.sure;
      all.may_be_empty |= next.may_be_empty;
      all.can_always_be_empty |= next.can_always_be_empty;
    }
    return all;
  }

  absl::StatusOr<Part> Sequence() {
    Part all;
    while (!rest_.empty() && !NextIsOneOf("|)")) {
      SW_ASSIGN_OR_RETURN(Part next, Item());
      SW_RETURN_IF_ERROR(Repeat(next));
      Join(all.last, next.first);
      all.pcre += next.pcre;
      if (all.may_be_empty) all.first += next.first;
      if (!next.may_be_empty) all.last.clear();
      all.last += next.last;
      if (!next.can_always_be_empty) all.sure.clear();
      if (all.can_always_be_empty) all.sure += next.sure;
      all.may_be_empty &= next.may_be_empty;
      all.can_always_be_empty &= next.can_always_be_empty;
    }
    return all;
  }

  // Applies the quantifier that follows `part`, if there is one.
  absl::Status Repeat(Part& part) {
    if (!NextIsOneOf("?*+{")) return absl::OkStatus();
    // The two libraries leave a loop over empty text by different rules.
    if (part.may_be_empty && rest_[0] != '?') return Refuse();
    const std::string_view start = rest_;
    int least = rest_[0] == '+' ? 1 : 0;
    bool possessive = false;
    if (rest_[0] == '{') {
      const size_t end = rest_.find_first_not_of("0123456789,", 1);
      if (end == std::string_view::npos || rest_[end] != '}') return Refuse();
      const std::string_view counts = rest_.substr(1, end - 1);
      const size_t comma = counts.find(',');
      if (!absl::SimpleAtoi(counts.substr(0, comma), &least) ||
          comma != counts.rfind(',')) {
        return Refuse();
      }
      // The libraries disagree about a "+" or "?" after this, so Item refuses.
      rest_.remove_prefix(end + 1);
    } else {
      rest_.remove_prefix(1);
      possessive = Take("+");
      if (!possessive) Take("?");
    }
    part.pcre += start.substr(0, start.size() - rest_.size());
    if (start[0] != '?') Join(part.last, part.first);
    if (least > 1 || (least == 0 && start[0] == '{')) part.sure.clear();
    part.may_be_empty |= least == 0;
    part.can_always_be_empty = least == 0 && !possessive;
    return absl::OkStatus();
  }

  absl::StatusOr<Part> Item() {
    if (NextIsOneOf("(")) return Group();
    if (Take("$")) {
      return Part{.pcre = "(?![^\\n])",
                  .first = "|[^\\n]",
                  .can_always_be_empty = false};
    }
    SW_ASSIGN_OR_RETURN(std::string one, Character());
    if (caseless_) one = absl::StrCat("(?i:", one, ")");
    const std::string set = absl::StrCat("|", one);
    return Part{.pcre = one,
                .first = set,
                .last = set,
                .sure = set,
                .may_be_empty = false,
                .can_always_be_empty = false};
  }

  absl::StatusOr<Part> Group() {
    if (depth_ == kMaxDepth) return Invalid("groups nested too deep");
    const bool was_caseless = caseless_;
    std::string_view open = "(?:";
    if (Take("(?=")) {
      open = "(?=";
    } else if (Take("(?!")) {
      open = "(?!";
    } else if (Take("(?i:")) {
      caseless_ = true;
    } else if (!Take("(?:")) {
      if (rest_.starts_with("(?")) return Refuse();
      Take("(");
    }
    ++depth_;
    SW_ASSIGN_OR_RETURN(Part part, Alternatives());
    --depth_;
    caseless_ = was_caseless;
    if (!Take(")")) return Refuse();
    part.pcre = absl::StrCat(open, part.pcre, ")");
    if (open == "(?:") return part;
    return Part{
        .pcre = part.pcre, .first = part.first, .can_always_be_empty = false};
  }

  // What matches exactly one character.
  absl::StatusOr<std::string> Character() {
    if (NextIsOneOf("^?*+{")) return Refuse();
    if (Take(".")) return "[^\\n]";
    if (NextIsOneOf("[")) return Class();
    if (caseless_) {
      // Oniguruma would also match these with one ligature.
      for (const std::string_view pair : {"ff", "fi", "fl", "ss", "st"}) {
        if (absl::StartsWithIgnoreCase(rest_, pair)) return Refuse();
      }
    }
    return Single();
  }

  absl::StatusOr<std::string> Class() {
    if (caseless_ && rest_.starts_with("[^")) return Refuse();
    Take("[");
    std::string pcre = Take("^") ? "[^" : "[";
    do {
      if (NextIsOneOf("[]") || rest_.starts_with("&&")) return Refuse();
      SW_ASSIGN_OR_RETURN(const std::string one, Single());
      pcre += one;
      if (!rest_.starts_with("-]") && Take("-")) pcre += '-';
    } while (!Take("]"));
    return pcre + "]";
  }

  // A literal or an escape, in a form that serves inside a class and outside.
  absl::StatusOr<std::string> Single() {
    if (rest_.empty()) return Refuse();
    // The libraries fold the case of ASCII alike, but not of all else.
    if (caseless_ && CharAt(rest_, 0).size() > 1) return Refuse();
    if (rest_[0] != '\\') return EscapePattern(TakeChar());
    if (rest_.size() == 1) return Refuse();
    if (absl::ascii_ispunct(rest_[1]) || rest_[1] == ' ' ||
        absl::StrContains("fnrt", rest_[1])) {
      Take("\\");
      return absl::StrCat("\\", TakeChar());
    }
    // PCRE2's own \s also takes U+180E.
    if (Take("\\s")) return "\\p{White_Space}";
    if (Take("\\d")) return "\\p{Nd}";
    if (caseless_) return Refuse();
    if (Take("\\S")) return "\\P{White_Space}";
    if (Take("\\D")) return "\\P{Nd}";
    if (rest_.starts_with("\\u") && rest_.size() >= 6 &&
        rest_.find_first_not_of("0123456789ABCDEFabcdef", 2) >= 6) {
      const std::string_view digits = rest_.substr(2, 4);
      rest_.remove_prefix(6);
      return absl::StrCat("\\x{", digits, "}");
    }
    return Braced();
  }

  // \x{...}, \p{...} or \P{...}.
  absl::StatusOr<std::string> Braced() {
    const std::string_view open = rest_.substr(0, 3);
    const size_t end = rest_.find('}');
    if ((open != "\\x{" && open != "\\p{" && open != "\\P{") ||
        end == std::string_view::npos || !absl::ascii_isalnum(rest_[3])) {
      return Refuse();
    }
    const std::string_view name = rest_.substr(3, end - 3);
    rest_.remove_prefix(end + 1);
    // A bare script means its extensions too in PCRE2. What is neither a
    // general category nor a script then fails to compile.
    const bool script = open != "\\x{" && (name.size() > 2 || name == "Yi");
    return absl::StrCat(open, script ? "sc:" : "", name, "}");
  }

  std::string_view rest_;
  std::string joins_;
  bool caseless_ = false;
  int depth_ = 0;
};

absl::StatusOr<Regex> CompileTranslated(std::string_view pcre) {
  absl::StatusOr<Regex> regex = Regex::Compile(pcre);
  if (regex.ok()) return regex;
  return Invalid("syntax that PCRE2 refuses (", regex.status().message(), ")");
}

}  // namespace

absl::StatusOr<Pattern> Pattern::Compile(std::string_view source) {
  if (source.size() > kMaxPatternBytes) {
    return Invalid("more than ", kMaxPatternBytes, " bytes");
  }
  Translator translator(source);
  SW_ASSIGN_OR_RETURN(const Part whole, translator.Whole());
  SW_ASSIGN_OR_RETURN(Regex regex, CompileTranslated(whole.pcre));
  SW_ASSIGN_OR_RETURN(Regex joins,
                      CompileTranslated(AnyOf(translator.joins())));
  SW_ASSIGN_OR_RETURN(Regex starts, CompileTranslated(AnyOf(whole.sure)));
  return Pattern{.regex = std::move(regex),
                 .joins = std::move(joins),
                 .starts = std::move(starts)};
}

std::string EscapePattern(std::string_view literal) {
  std::string pattern;
  for (const char byte : literal) {
    if (absl::ascii_ispunct(byte)) pattern += '\\';
    pattern += byte;
  }
  return pattern;
}

}  // namespace shardwright::text
