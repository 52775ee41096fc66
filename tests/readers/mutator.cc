#include "tests/readers/mutator.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace shardwright::testing {
namespace {

constexpr auto kNumbers = std::to_array<std::string_view>(
    {"0", "-1", "1", "3", "0.5", "2147483647", "2147483648", "4294967297",
     "9223372036854775807", "-9223372036854775808", "18446744073709551616",
     "1e308", "1e-320", "nan", "auto", "null", "true", "[]", "{}"});
constexpr auto kTokens = std::to_array<std::string_view>({"[",
                                                          "]",
                                                          "{",
                                                          "}",
                                                          "\"",
                                                          "'",
                                                          ":",
                                                          ",",
                                                          "\n",
                                                          "\t",
                                                          "\\",
                                                          "#",
                                                          "/*",
                                                          "&a ",
                                                          "*a",
                                                          "<<: ",
                                                          "%",
                                                          "@",
                                                          "\xff\xff\xff\x7f",
                                                          "\xc3"});

}  // namespace

std::string Mutator::Mutate(std::string text) {
  for (size_t edits = 1 + Below(3); edits > 0 && !text.empty(); --edits)
    Edit(text);
  return text;
}

void Mutator::Edit(std::string& text) {
  constexpr std::string_view kDigits = "0123456789";
  const size_t at = Below(text.size());
  const size_t size = 1 + Below(24);
  switch (Below(10)) {
    case 0:
      text[at] = static_cast<char>(Below(256));
      break;
    case 1:
      text.erase(at, Below(8) == 0 ? text.size() : size);
      break;
    case 2:
      text.insert(at, text.substr(Below(text.size()), size));
      break;
    case 3:
      text.insert(at, kTokens[Below(kTokens.size())]);
      break;
    case 4: {
      const std::string_view token = kTokens[Below(kTokens.size())];
      text.replace(at, token.size(), token);
      break;
    }
    default: {
      // These leave the syntax whole, and so reach the checks behind it.
      const size_t first =
          std::min(text.find_first_of(kDigits, at), text.size());
      text.replace(first,
                   text.find_first_not_of("0123456789.e-", first) - first,
                   kNumbers[Below(kNumbers.size())]);
    }
  }
}

}  // namespace shardwright::testing
