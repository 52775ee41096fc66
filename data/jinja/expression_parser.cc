#include "shardwright/data/jinja/expression_parser.h"

#include <algorithm>
#include <charconv>
#include <system_error>
#include <unordered_set>

#include "shardwright/data/jinja/error.h"

namespace shardwright::jinja {
namespace {

// Jinja2 overflows Python's stack before it reaches either limit.
constexpr int kMaxParseDepth = 200;
constexpr int kMaxHeight = 400;
// Each open call holds its arguments outside the arena.
constexpr size_t kMaxArguments = 1000;

void CheckAssignable(const Expression& target, bool allow_namespace) {
  if (target.type == Expression::kTuple) {
    for (const Expression* item : target.operands)
      CheckAssignable(*item, allow_namespace);
    return;
  }
  const bool is_member =
      allow_namespace && target.type == Expression::kAttribute;
  if ((is_member ? *target.operands[0] : target).type != Expression::kName) {
    FailAt(target.line,
           "only a name, or in 'set' an attribute of a namespace, can be "
           "assigned to");
  }
}

}  // namespace

ExpressionParser::Level::Level(ExpressionParser& parser) : parser_(parser) {
  if (++parser.depth_ > kMaxParseDepth)
    ExceededAt(parser.Peek().line, kMaxParseDepth, "levels of syntax");
}

const Token& ExpressionParser::Peek(size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::Next() {
  const Token& token = Peek();
  ++position_;
  return token;
}

bool ExpressionParser::At(std::string_view text, size_t ahead) const {
  const Token& token = Peek(ahead);
  return (token.type == TokenType::kSymbol || token.type == TokenType::kName) &&
         token.text == text;
}

bool ExpressionParser::Accept(std::string_view text) {
  if (!At(text)) return false;
  Next();
  return true;
}

void ExpressionParser::Expect(std::string_view text) {
  if (!Accept(text)) Unexpected(absl::StrCat("'", text, "'"));
}

const std::string& ExpressionParser::ExpectName() {
  if (Peek().type != TokenType::kName) Unexpected("a name");
  return Next().text;
}

void ExpressionParser::Unexpected(std::string_view expected) const {
  const Token& token = Peek();
  std::string found = absl::StrCat("'", token.text.substr(0, 40), "'");
  if (token.type == TokenType::kString) found = "a string";
  if (token.type == TokenType::kEnd) found = "the end of the template";
  FailAt(token.line, "expected ", expected, ", but found ", found);
}

std::optional<Operator> ExpressionParser::AcceptOneOf(Symbols symbols) {
  for (const auto& [symbol, op] : symbols) {
    if (Accept(symbol)) return op;
  }
  return std::nullopt;
}

Expression* ExpressionParser::Make(Expression::Type type, int line,
                                   const std::vector<Expression*>& operands,
                                   std::string_view text) {
  program_.expressions.push_back(
      {.type = type, .line = line, .text = std::string(text)});
  Expression* node = &program_.expressions.back();
  for (Expression* operand : operands) Append(node, operand);
  return node;
}

void ExpressionParser::Append(Expression* parent, Expression* operand) {
  parent->operands.push_back(operand);
  parent->height = std::max(parent->height, operand->height + 1);
  if (parent->height > kMaxHeight)
    ExceededAt(parent->line, kMaxHeight, "levels in one expression");
}

Expression* ExpressionParser::MakeConstant(int line, Value value) {
  Expression* node = Make(Expression::kConstant, line);
  node->constant = value;
  return node;
}

Expression* ExpressionParser::MakeString(int line, std::string_view text) {
  Expression* node = Make(Expression::kConstant, line, {}, text);
  node->constant = Value::String(node->text);
  return node;
}

Expression* ExpressionParser::ParseTupleOf(Rule item) {
  Expression* first = (this->*item)();
  if (!At(",")) return first;
  Expression* tuple = Make(Expression::kTuple, first->line, {first});
  while (Accept(",") && !At("}}") && !At("%}") && !At(")"))
    Append(tuple, (this->*item)());
  return tuple;
}

Expression* ExpressionParser::ParseTarget(bool allow_namespace) {
  Expression* target = ParseTupleOf(&ExpressionParser::ParsePrimaryOrMember);
  CheckAssignable(*target, allow_namespace);
  return target;
}

Expression* ExpressionParser::ParsePrimaryOrMember() {
  Expression* node = ParsePrimary();
  return Accept(".")
             ? Make(Expression::kAttribute, node->line, {node}, ExpectName())
             : node;
}

Expression* ExpressionParser::ParseExpression() {
  const Level level(*this);
  Expression* node = ParseOr();
  while (Accept("if")) {
    node = Make(Expression::kConditional, node->line, {node, ParseOr()});
    if (Accept("else")) Append(node, ParseExpression());
  }
  return node;
}

Expression* ExpressionParser::ParseChain(std::string_view symbol,
                                         Expression::Type type, Rule operand) {
  Expression* first = (this->*operand)();
  if (!At(symbol)) return first;
  Expression* chain = Make(type, first->line, {first});
  while (Accept(symbol)) Append(chain, (this->*operand)());
  return chain;
}

Expression* ExpressionParser::ParseArithmetic(Symbols symbols, Rule operand) {
  Expression* left = (this->*operand)();
  while (const std::optional<Operator> op = AcceptOneOf(symbols)) {
    const int line = Peek().line;
    Expression* right = (this->*operand)();
    if (op != Operator::kAdd) {
      left = Make(Expression::kArithmetic, line, {left, right});
      left->operators = {*op};
    } else if (left->type == Expression::kSum) {
      Append(left, right);
    } else {
      left = Make(Expression::kSum, line, {left, right});
    }
  }
  return left;
}

Expression* ExpressionParser::ParseOr() {
  return ParseChain("or", Expression::kOr, &ExpressionParser::ParseAnd);
}

Expression* ExpressionParser::ParseAnd() {
  return ParseChain("and", Expression::kAnd, &ExpressionParser::ParseNot);
}

Expression* ExpressionParser::ParseNot() {
  if (!At("not")) return ParseComparison();
  const Level level(*this);
  const int line = Next().line;
  return Make(Expression::kNot, line, {ParseNot()});
}

Expression* ExpressionParser::ParseComparison() {
  const auto accept_operator = [this]() -> std::optional<Operator> {
    if (At("not") && At("in", 1)) {
      position_ += 2;
      return Operator::kNotIn;
    }
    return AcceptOneOf({{"==", Operator::kEqual},
                        {"!=", Operator::kNotEqual},
                        {"<", Operator::kLess},
                        {"<=", Operator::kLessEqual},
                        {">", Operator::kGreater},
                        {">=", Operator::kGreaterEqual},
                        {"in", Operator::kIn}});
  };
  Expression* first = ParseSum();
  std::optional<Operator> op = accept_operator();
  if (!op) return first;
  Expression* chain = Make(Expression::kComparison, first->line, {first});
  for (; op; op = accept_operator()) {
    chain->operators.push_back(*op);
    Append(chain, ParseSum());
  }
  return chain;
}

Expression* ExpressionParser::ParseSum() {
  return ParseArithmetic({{"+", Operator::kAdd}, {"-", Operator::kSubtract}},
                         &ExpressionParser::ParseConcatenation);
}

Expression* ExpressionParser::ParseConcatenation() {
  return ParseChain("~", Expression::kConcatenate,
                    &ExpressionParser::ParseProduct);
}

Expression* ExpressionParser::ParseProduct() {
  return ParseArithmetic({{"*", Operator::kMultiply},
                          {"/", Operator::kDivide},
                          {"//", Operator::kFloorDivide},
                          {"%", Operator::kModulo}},
                         &ExpressionParser::ParsePower);
}

Expression* ExpressionParser::ParsePower() {
  return ParseArithmetic({{"**", Operator::kPower}},
                         &ExpressionParser::ParseFiltered);
}

Expression* ExpressionParser::ParseFiltered() {
  for (Expression* node = ParseUnary();;) {
    if (Accept("|")) {
      node = ParseFilter(node);
    } else if (Accept("is")) {
      node = ParseTest(node);
    } else if (At("(")) {
      node = ParseArguments(Make(Expression::kCall, Peek().line, {node}));
    } else {
      return node;
    }
  }
}

Expression* ExpressionParser::ParseUnary() {
  if (!At("-") && !At("+")) return ParsePostfix(ParsePrimary());
  const Level level(*this);
  const Token& sign = Next();
  return Make(sign.text == "-" ? Expression::kNegative : Expression::kPositive,
              sign.line, {ParseUnary()});
}

Expression* ExpressionParser::ParsePrimary() {
  const int line = Peek().line;
  if (Accept("true") || Accept("True"))
    return MakeConstant(line, Value::Bool(true));
  if (Accept("false") || Accept("False"))
    return MakeConstant(line, Value::Bool(false));
  if (Accept("none") || Accept("None"))
    return MakeConstant(line, Value::None());
  if (Accept("[")) return ParseDisplay(Expression::kList, "]");
  if (Accept("{")) return ParseDisplay(Expression::kDict, "}");
  if (Accept("(")) {
    Expression* node = At(")") ? Make(Expression::kTuple, line) : ParseTuple();
    Expect(")");
    return node;
  }
  switch (Peek().type) {
    case TokenType::kName:
      return Make(Expression::kName, line, {}, Next().text);
    case TokenType::kString: {
      std::string text;
      while (Peek().type == TokenType::kString) text += Next().text;
      return MakeString(line, text);
    }
    case TokenType::kInteger:
    case TokenType::kFloat:
      return ParseNumber();
    default:
      Unexpected("an expression");
  }
}

Expression* ExpressionParser::ParseNumber() {
  const Token& token = Next();
  const char* begin = token.text.data();
  const char* end = begin + token.text.size();
  Value value =
      token.type == TokenType::kFloat ? Value::Float(0) : Value::Int(0);
  const int base = token.text.starts_with("0x")   ? 16
                   : token.text.starts_with("0o") ? 8
                   : token.text.starts_with("0b") ? 2
                                                  : 10;
  const std::from_chars_result result =
      value.is(Kind::kFloat) ? std::from_chars(begin, end, value.real)
                             : std::from_chars(base == 10 ? begin : begin + 2,
                                               end, value.integer, base);
  if (result.ec != std::errc())
    UnsupportedAt(token.line, "a number that does not fit in 64 bits");
  return MakeConstant(token.line, value);
}

Expression* ExpressionParser::ParseDisplay(Expression::Type type,
                                           std::string_view closer) {
  Expression* node = Make(type, Peek().line);
  while (!At(closer)) {
    Append(node, ParseExpression());
    if (type == Expression::kDict) {
      Expect(":");
      Append(node, ParseExpression());
    }
    if (!Accept(",")) break;
  }
  Expect(closer);
  return node;
}

Expression* ExpressionParser::ParsePostfix(Expression* object) {
  while (true) {
    const int line = Peek().line;
    if (Accept(".")) {
      object = Peek().type == TokenType::kInteger
                   ? Make(Expression::kItem, line, {object, ParseNumber()})
                   : Make(Expression::kAttribute, line, {object}, ExpectName());
    } else if (Accept("[")) {
      object = ParseSubscript(object);
      if (At(",")) UnsupportedAt(line, "a comma in a subscript");
      Expect("]");
    } else if (At("(")) {
      object = ParseArguments(Make(Expression::kCall, line, {object}));
    } else {
      return object;
    }
  }
}

Expression* ExpressionParser::ParseSubscript(Expression* object) {
  const int line = Peek().line;
  const auto none = [&] { return MakeConstant(line, Value::None()); };
  const auto bound = [&] {
    return At(":") || At("]") ? none() : ParseExpression();
  };
  Expression* start = At(":") ? none() : ParseExpression();
  if (!Accept(":")) return Make(Expression::kItem, line, {object, start});
  Expression* stop = bound();
  return Make(Expression::kSlice, line,
              {object, start, stop, Accept(":") ? bound() : none()});
}

std::string ExpressionParser::ParseDottedName() {
  std::string name = ExpectName();
  while (Accept(".")) absl::StrAppend(&name, ".", ExpectName());
  return name;
}

Expression* ExpressionParser::ParseFilter(Expression* subject) {
  const int line = Peek().line;
  Expression* filter =
      Make(Expression::kFilter, line, {subject}, ParseDottedName());
  return At("(") ? ParseArguments(filter) : filter;
}

Expression* ExpressionParser::ParseTest(Expression* subject) {
  const int line = Peek().line;
  const bool negated = Accept("not");
  Expression* test =
      Make(Expression::kTest, line, {subject}, ParseDottedName());
  const bool at_operand = Peek().type == TokenType::kSymbol
                              ? At("[") || At("{")
                              : !At("else") && !At("or") && !At("and");
  if (At("(")) {
    ParseArguments(test);
  } else if (at_operand) {
    if (At("is")) FailAt(line, "tests cannot be chained with 'is'");
    Append(test, ParsePostfix(ParsePrimary()));
  }
  return negated ? Make(Expression::kNot, line, {test}) : test;
}

Expression* ExpressionParser::ParseArguments(Expression* call) {
  Expect("(");
  std::unordered_set<std::string_view> keywords;
  bool star = false;
  bool double_star = false;
  while (!At(")")) {
    const int line = Peek().line;
    if (call->operands.size() > kMaxArguments)
      ExceededAt(line, kMaxArguments, "arguments in one call");
    if (double_star) FailAt(line, "no argument may follow **");
    if (Accept("**")) {
      double_star = true;
      Append(call, Make(Expression::kDoubleStar, line, {ParseExpression()}));
    } else if (!star && Accept("*")) {
      star = true;
      Append(call, Make(Expression::kStar, line, {ParseExpression()}));
    } else if (Peek().type == TokenType::kName && At("=", 1)) {
      const std::string& name = Next().text;
      if (!keywords.insert(name).second)
        FailAt(line, "the argument '", name, "' is repeated");
      Next();
      Append(call, Make(Expression::kKeyword, line, {ParseExpression()}, name));
    } else {
      if (star || !keywords.empty())
        FailAt(line, "a positional argument follows a keyword or *");
      Append(call, ParseExpression());
    }
    if (!Accept(",")) break;
  }
  Expect(")");
  return call;
}

}  // namespace shardwright::jinja
