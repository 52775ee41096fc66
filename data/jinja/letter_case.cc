#include "shardwright/data/jinja/letter_case.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <string_view>

#include "absl/strings/ascii.h"
#include "shardwright/data/jinja/unicode.h"

namespace shardwright::jinja {
namespace {

enum class LetterCase : uint8_t { kLower, kUpper, kTitle };

constexpr int32_t kCapitalSigma = 0x3A3;
constexpr int32_t kCapitalIWithDot = 0x130;

// These include the symbols and modifiers that Unicode counts as having a case.
bool IsLowercase(int32_t code) {
  return utf8proc_category(code) == UTF8PROC_CATEGORY_LL ||
         utf8proc_islower(code) != 0;
}
bool IsUppercase(int32_t code) {
  return utf8proc_category(code) == UTF8PROC_CATEGORY_LU ||
         utf8proc_isupper(code) != 0;
}
bool IsTitlecase(int32_t code) {
  return utf8proc_category(code) == UTF8PROC_CATEGORY_LT;
}

// utf8proc does not know which modifier letters, such as º, Unicode counts as
// lowercase.
bool IsCased(Context& context, int32_t code) {
  const bool modifier = utf8proc_category(code) == UTF8PROC_CATEGORY_LM &&
                        (code < 0x3000 || code > 0x30FF);
  if (code == 0xAA || code == 0xBA || modifier ||
      (code >= 0x1F130 && code <= 0x1F189)) {
    context.Unsupported("asking for the case of '", Encode(code), "'");
  }
  return IsLowercase(code) || IsUppercase(code) || IsTitlecase(code);
}

bool IsCaseIgnorable(int32_t code) {
  constexpr std::u16string_view kInsideWords =
      u"'.:"
      u"\u00B7\u0387\u055F\u05F4\u2018\u2019\u2024\u2027\uFE13\uFE52\uFE55"
      u"\uFF07\uFF0E\uFF1A";
  const utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
         category == UTF8PROC_CATEGORY_SK ||
         std::ranges::count(kInsideWords, code) > 0;
}

// Whether the nearest character that `pop` gives, other than an ignorable one,
// has a case.
bool NeighborIsCased(Context& context, std::string_view text,
                     std::string_view (*pop)(std::string_view&)) {
  while (!text.empty()) {
    context.Step();
    if (const int32_t code = Decode(pop(text)); !IsCaseIgnorable(code))
      return IsCased(context, code);
  }
  return false;
}

void AddRaised(Context& context, int32_t code, LetterCase to,
               StringBuilder& out) {
  // A small letter whose capital is several letters, such as ß, also folds to
  // several.
  int32_t folded[4];
  const utf8proc_ssize_t count = utf8proc_decompose_char(
      code, folded, std::size(folded), UTF8PROC_CASEFOLD, nullptr);
  if (count <= 1 || utf8proc_category(code) == UTF8PROC_CATEGORY_LU) {
    return out.Add(Encode(to == LetterCase::kUpper ? utf8proc_toupper(code)
                                                   : utf8proc_totitle(code)));
  }
  if (to == LetterCase::kTitle)
    context.Unsupported("the title case of '", Encode(code), "'");
  for (utf8proc_ssize_t i = 0; i < count; ++i)
    out.Add(Encode(utf8proc_toupper(folded[i])));
}

// `choose(previous)` gives the case of a character from the one before it,
// which is empty at the start.
template <typename Choose>
Value ChangeCase(Context& context, Value string, Choose choose) {
  StringBuilder out(context);
  std::string_view previous;
  for (std::string_view rest = string.text(); !rest.empty();) {
    const std::string_view before =
        string.text().substr(0, string.size - rest.size());
    const LetterCase to = choose(previous);
    previous = PopFirst(rest);
    const int32_t code = Decode(previous);
    if (code < 0) context.Fail("a string is not valid UTF-8");
    if (code < 0x80) {
      const char letter = to == LetterCase::kLower ? absl::ascii_tolower(code)
                                                   : absl::ascii_toupper(code);
      out.Add({&letter, 1});
    } else if (to != LetterCase::kLower) {
      AddRaised(context, code, to, out);
    } else if (code == kCapitalIWithDot) {
      out.Add("i\u0307");
    } else if (code == kCapitalSigma &&
               NeighborIsCased(context, before, PopLast) &&
               !NeighborIsCased(context, rest, PopFirst)) {
      out.Add("ς");
    } else {
      out.Add(Encode(utf8proc_tolower(code)));
    }
  }
  return out.Finish(string.markup);
}

// Whether `string` has cased characters, and all of them pass `test`.
bool AllCasedAre(Context& context, Value string, bool (*test)(int32_t)) {
  context.Step(string.size);
  bool any = false;
  for (std::string_view rest = string.text(); !rest.empty();) {
    const int32_t code = Decode(PopFirst(rest));
    if (!IsCased(context, code)) continue;
    if (!test(code)) return false;
    any = true;
  }
  return any;
}

}  // namespace

Value Upper(Context& context, Value string) {
  return ChangeCase(context, string,
                    [](std::string_view) { return LetterCase::kUpper; });
}

Value Lower(Context& context, Value string) {
  return ChangeCase(context, string,
                    [](std::string_view) { return LetterCase::kLower; });
}

Value Capitalize(Context& context, Value string) {
  return ChangeCase(context, string, [](std::string_view previous) {
    return previous.empty() ? LetterCase::kTitle : LetterCase::kLower;
  });
}

Value Title(Context& context, Value string) {
  return ChangeCase(context, string, [&](std::string_view previous) {
    return !previous.empty() && IsCased(context, Decode(previous))
               ? LetterCase::kLower
               : LetterCase::kTitle;
  });
}

bool IsUpper(Context& context, Value string) {
  return AllCasedAre(context, string, IsUppercase);
}

bool IsLower(Context& context, Value string) {
  return AllCasedAre(context, string, IsLowercase);
}

}  // namespace shardwright::jinja
