// Splits a template into tokens, and applies Jinja's whitespace control.

#ifndef SHARDWRIGHT_DATA_JINJA_LEXER_H_
#define SHARDWRIGHT_DATA_JINJA_LEXER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace shardwright::jinja {

enum class TokenType : uint8_t {
  kText,    // What lies between tags.
  kSymbol,  // An operator, a bracket, or one of {{ }} {% %}.
  kName,
  kString,
  kInteger,
  kFloat,
  kEnd,
};

struct Token {
  TokenType type;
  int line;
  // A string has its escapes decoded, and a number has no underscores.
  std::string text;
};

// The last token is a kEnd.
std::vector<Token> Tokenize(std::string_view source);

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_LEXER_H_
