// Parses expressions, with Jinja's grammar and precedence.

#ifndef SHARDWRIGHT_DATA_JINJA_EXPRESSION_PARSER_H_
#define SHARDWRIGHT_DATA_JINJA_EXPRESSION_PARSER_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "shardwright/data/jinja/ast.h"
#include "shardwright/data/jinja/lexer.h"

namespace shardwright::jinja {

class ExpressionParser {
 public:
  // Counts a level of the parser's recursion.
  class Level {
   public:
    explicit Level(ExpressionParser& parser);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --parser_.depth_; }

   private:
    ExpressionParser& parser_;
  };

  // The nodes go into `program`.
  ExpressionParser(std::vector<Token> tokens, Program& program)
      : tokens_(std::move(tokens)), program_(program) {}

  const Token& Peek(size_t ahead = 0) const;
  const Token& Next();
  // Whether a token is the symbol or the name `text`.
  bool At(std::string_view text, size_t ahead = 0) const;
  bool Accept(std::string_view text);
  void Expect(std::string_view text);
  const std::string& ExpectName();
  [[noreturn]] void Unexpected(std::string_view expected) const;

  Expression* Make(Expression::Type type, int line,
                   const std::vector<Expression*>& operands = {},
                   std::string_view text = {});
  Expression* MakeString(int line, std::string_view text);

  Expression* ParseExpression();
  // These allow a tuple with no parentheses. The second stops before an `if`.
  Expression* ParseTuple() {
    return ParseTupleOf(&ExpressionParser::ParseExpression);
  }
  Expression* ParseTupleBeforeIf() {
    return ParseTupleOf(&ExpressionParser::ParseOr);
  }
  // Parses what is assigned to: a name, `ns.name` if allowed, or a tuple of
  // them.
  Expression* ParseTarget(bool allow_namespace = false);
  // Parses `name(arguments)`, which follows a "|".
  Expression* ParseFilter(Expression* subject);

 private:
  using Rule = Expression* (ExpressionParser::*)();
  using Symbols = absl::Span<const std::pair<std::string_view, Operator>>;

  void Append(Expression* parent, Expression* operand);
  Expression* MakeConstant(int line, Value value);
  std::optional<Operator> AcceptOneOf(Symbols symbols);

  Expression* ParseTupleOf(Rule item);
  Expression* ParseChain(std::string_view symbol, Expression::Type type,
                         Rule operand);
  Expression* ParseArithmetic(Symbols symbols, Rule operand);
  Expression* ParseOr();
  Expression* ParseAnd();
  Expression* ParseNot();
  Expression* ParseComparison();
  Expression* ParseSum();
  Expression* ParseConcatenation();
  Expression* ParseProduct();
  Expression* ParsePower();
  Expression* ParseFiltered();
  Expression* ParseUnary();
  Expression* ParsePrimary();
  Expression* ParsePrimaryOrMember();
  Expression* ParseNumber();
  Expression* ParseDisplay(Expression::Type type, std::string_view closer);
  Expression* ParsePostfix(Expression* object);
  Expression* ParseSubscript(Expression* object);
  Expression* ParseTest(Expression* subject);
  Expression* ParseArguments(Expression* call);
  std::string ParseDottedName();

  std::vector<Token> tokens_;
  size_t position_ = 0;
  int depth_ = 0;
  Program& program_;
};

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_EXPRESSION_PARSER_H_
