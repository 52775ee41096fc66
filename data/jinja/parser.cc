#include "shardwright/data/jinja/parser.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <unordered_set>
#include <utility>

#include "shardwright/data/jinja/error.h"
#include "shardwright/data/jinja/expression_parser.h"
#include "shardwright/data/jinja/lexer.h"

namespace shardwright::jinja {
namespace {

class StatementParser {
 public:
  StatementParser(std::string_view source, Program& program)
      : in_(Tokenize(source), program), program_(program) {}

  // Stops inside the first tag that has one of the names `ends`, or at the end
  // of the template.
  Block ParseUntil(std::initializer_list<std::string_view> ends) {
    const ExpressionParser::Level level(in_);
    Block block;
    while (in_.Peek().type != TokenType::kEnd) {
      if (in_.Accept("{%")) {
        if (std::ranges::any_of(
                ends, [&](std::string_view end) { return in_.At(end); }))
          break;
        block.statements.push_back(ParseTag());
        in_.Expect("%}");
        continue;
      }
      Statement* output = Make(Statement::kOutput, in_.Peek().line);
      if (in_.Accept("{{")) {
        output->value = in_.ParseTuple();
        in_.Expect("}}");
      } else {
        output->value = in_.MakeString(output->line, in_.Next().text);
      }
      block.statements.push_back(output);
    }
    return block;
  }

 private:
  Statement* Make(Statement::Type type, int line) {
    program_.statements.push_back({.type = type, .line = line});
    return &program_.statements.back();
  }

  // Ends the tag of `owner`, and parses up to one of `ends`. The last of them
  // closes `owner`.
  Block ParseBody(const Statement& owner,
                  std::initializer_list<std::string_view> ends) {
    in_.Accept(":");
    in_.Expect("%}");
    Block block = ParseUntil(ends);
    if (in_.Peek().type == TokenType::kEnd)
      FailAt(owner.line, "the tag has no '", *(ends.end() - 1), "'");
    return block;
  }

  Statement* Close(Statement* owner, std::string_view end) {
    owner->body = ParseBody(*owner, {end});
    in_.Next();
    return owner;
  }

  // Jinja2 makes a function of such a body, so `break` cannot leave it.
  Statement* CloseFunction(Statement* owner, std::string_view end) {
    const bool in_loop = std::exchange(in_loop_, false);
    Close(owner, end);
    in_loop_ = in_loop;
    return owner;
  }

  Statement* ParseTag() {
    const int line = in_.Peek().line;
    const std::string& tag = in_.ExpectName();
    if (tag == "if") return ParseIf(Make(Statement::kIf, line));
    if (tag == "for") return ParseFor(Make(Statement::kFor, line));
    if (tag == "set") return ParseSet(Make(Statement::kSet, line));
    if (tag == "with") return ParseWith(Make(Statement::kWith, line));
    if (tag == "macro") return ParseMacro(Make(Statement::kMacro, line));
    if (tag == "call") return ParseCall(Make(Statement::kCall, line));
    if (tag == "filter") {
      Statement* filter = Make(Statement::kFilter, line);
      filter->value =
          ParseFilters(in_.ParseFilter(in_.Make(Expression::kBody, line)));
      return Close(filter, "endfilter");
    }
    if (tag == "generation") {
      program_.has_generation_blocks = true;
      return CloseFunction(Make(Statement::kGeneration, line), "endgeneration");
    }
    if (tag == "break" || tag == "continue") {
      if (!in_loop_) FailAt(line, "'", tag, "' is not directly in a loop");
      return Make(tag == "break" ? Statement::kBreak : Statement::kContinue,
                  line);
    }
    for (const char* known : {"include", "import", "from", "extends", "block",
                              "autoescape", "print"}) {
      if (tag == known) UnsupportedAt(line, "the tag '", tag, "'");
    }
    FailAt(line, "unexpected tag '", tag, "'");
  }

  Expression* ParseFilters(Expression* subject) {
    while (in_.Accept("|")) subject = in_.ParseFilter(subject);
    return subject;
  }

  Statement* ParseIf(Statement* node) {
    do {
      node->values.push_back(in_.ParseTupleBeforeIf());
      node->branches.push_back(ParseBody(*node, {"elif", "else", "endif"}));
    } while (in_.Accept("elif"));
    if (in_.Accept("else")) node->otherwise = ParseBody(*node, {"endif"});
    in_.Next();
    return node;
  }

  Expression* CopyTarget(const Expression& target) {
    std::vector<Expression*> items;
    items.reserve(target.operands.size());
    for (const Expression* item : target.operands)
      items.push_back(CopyTarget(*item));
    return in_.Make(target.type, target.line, items, target.text);
  }

  Statement* ParseFor(Statement* node) {
    node->targets = {in_.ParseTarget()};
    in_.Expect("in");
    node->value = in_.ParseTupleBeforeIf();
    if (in_.Accept("if")) {
      node->condition = in_.ParseExpression();
      node->condition_target = CopyTarget(*node->targets[0]);
    }
    if (in_.At("recursive")) UnsupportedAt(node->line, "a recursive loop");
    const bool in_loop = std::exchange(in_loop_, true);
    node->body = ParseBody(*node, {"else", "endfor"});
    in_loop_ = in_loop;
    if (in_.Accept("else")) node->otherwise = ParseBody(*node, {"endfor"});
    in_.Next();
    return node;
  }

  Statement* ParseSet(Statement* node) {
    node->targets = {in_.ParseTarget(/*allow_namespace=*/true)};
    if (in_.Accept("=")) {
      node->value = in_.ParseTuple();
      return node;
    }
    node->type = Statement::kSetBlock;
    node->value = ParseFilters(in_.Make(Expression::kBody, node->line));
    return Close(node, "endset");
  }

  Statement* ParseWith(Statement* node) {
    while (!in_.At("%}")) {
      if (!node->targets.empty()) in_.Expect(",");
      node->targets.push_back(in_.ParseTarget());
      in_.Expect("=");
      node->values.push_back(in_.ParseExpression());
    }
    return Close(node, "endwith");
  }

  Expression* ParseName() {
    if (in_.Peek().type != TokenType::kName) in_.Unexpected("a name");
    const Token& token = in_.Next();
    return in_.Make(Expression::kName, token.line, {}, token.text);
  }

  void ParseParameters(Statement& node) {
    std::unordered_set<std::string_view> names;
    in_.Expect("(");
    while (!in_.Accept(")")) {
      if (!node.targets.empty()) in_.Expect(",");
      const std::string& name = node.targets.emplace_back(ParseName())->text;
      if (!names.insert(name).second)
        FailAt(node.line, "the parameter '", name, "' is repeated");
      if (name == "caller")
        UnsupportedAt(node.line, "a parameter named 'caller'");
      if (in_.Accept("=")) {
        node.values.push_back(in_.ParseExpression());
      } else if (!node.values.empty()) {
        FailAt(node.line, "the parameter '", name,
               "' needs a default, as the one before it has one");
      }
    }
  }

  Statement* ParseMacro(Statement* node) {
    node->value = ParseName();
    ParseParameters(*node);
    return CloseFunction(node, "endmacro");
  }

  Statement* ParseCall(Statement* node) {
    if (in_.At("(")) ParseParameters(*node);
    node->value = in_.ParseExpression();
    if (node->value->type != Expression::kCall)
      FailAt(node->line, "'call' needs a call, such as name()");
    return CloseFunction(node, "endcall");
  }

  ExpressionParser in_;
  Program& program_;
  bool in_loop_ = false;
};

}  // namespace

void ParseProgram(std::string_view source, Program& program) {
  program.body = StatementParser(source, program).ParseUntil({});
}

}  // namespace shardwright::jinja
