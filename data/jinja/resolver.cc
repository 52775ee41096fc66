#include "shardwright/data/jinja/resolver.h"

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "shardwright/data/jinja/attributes.h"
#include "shardwright/data/jinja/builtins.h"
#include "shardwright/data/jinja/error.h"

namespace shardwright::jinja {
namespace {

struct Scope {
  // Returns a scope inside this one and in the same frame.
  Scope Inner(std::vector<Initializer>& inner_initializers) {
    return {.parent = this,
            .frame_slots = frame_slots,
            .initializers = &inner_initializers,
            .in_loop = in_loop};
  }

  std::optional<Variable> Find(std::string_view name) const {
    int hops = 0;
    for (const Scope* scope = this; scope != nullptr; scope = scope->parent) {
      if (const auto found = scope->slots.find(name);
          found != scope->slots.end())
        return Variable{hops, found->second};
      if (scope->starts_frame) ++hops;
    }
    return std::nullopt;
  }

  int Declare(std::string_view name) {
    const auto [entry, added] = slots.try_emplace(name, *frame_slots);
    if (added) ++*frame_slots;
    return entry->second;
  }

  const Scope* parent = nullptr;
  int* frame_slots;
  std::vector<Initializer>* initializers;
  bool in_loop = false;
  bool starts_frame = false;
  std::unordered_map<std::string_view, int> slots;
};

// How code first mentions a name. A macro has `caller`, `varargs` or `kwargs`
// if that is a read.
enum class Mention : uint8_t { kNone, kRead, kWrite };

Mention FirstMention(const Expression* node, std::string_view name,
                     Mention as) {
  if (node == nullptr) return Mention::kNone;
  if (node->type == Expression::kName && node->text == name) return as;
  for (const Expression* operand : node->operands) {
    if (FirstMention(operand, name, as) != Mention::kNone) return as;
  }
  return Mention::kNone;
}

Mention FirstMention(const Block& block, std::string_view name) {
  Mention first = Mention::kNone;
  const auto note = [&](Mention mention) {
    if (first == Mention::kNone) first = mention;
  };
  for (const Statement* node : block.statements) {
    for (const Expression* target : node->targets)
      note(FirstMention(target, name, Mention::kWrite));
    note(FirstMention(node->value, name, Mention::kRead));
    for (size_t i = 0; i < node->values.size(); ++i) {
      note(FirstMention(node->values[i], name, Mention::kRead));
      if (node->type == Statement::kIf)
        note(FirstMention(node->branches[i], name));
    }
    note(FirstMention(node->body, name));
    note(FirstMention(node->otherwise, name));
    note(FirstMention(node->condition, name, Mention::kRead));
  }
  return first;
}

class Resolver {
 public:
  explicit Resolver(Program& program) : program_(program) {}

  void ResolveScope(Block& block, Scope& scope) {
    Analyze(block, scope, /*in_branch=*/false);
    Link(block, scope, /*in_branch=*/false);
  }

 private:
  // The first pass finds the variables of one scope.

  void Analyze(const Block& block, Scope& scope, bool in_branch) {
    for (const Statement* node : block.statements) {
      switch (node->type) {
        case Statement::kIf:
          for (size_t i = 0; i < node->values.size(); ++i) {
            NoteRead(*node->values[i], scope);
            Analyze(node->branches[i], scope, true);
          }
          Analyze(node->otherwise, scope, true);
          break;
        case Statement::kSet:
          NoteRead(*node->value, scope);
          [[fallthrough]];
        case Statement::kSetBlock:
          NoteWrite(*node->targets[0], scope, in_branch);
          break;
        case Statement::kMacro:
          NoteWrite(*node->value, scope, in_branch);
          break;
        case Statement::kWith:
          for (const Expression* value : node->values) NoteRead(*value, scope);
          break;
        default:
          if (node->value != nullptr) NoteRead(*node->value, scope);
      }
    }
  }

  int GlobalIndex(const Expression& name) {
    if (name.text == "self") UnsupportedAt(name.line, "the variable 'self'");
    const auto [entry, added] =
        globals_.try_emplace(name.text, static_cast<int>(globals_.size()));
    if (added) program_.globals.push_back({name.text, FindFunction(name.text)});
    return entry->second;
  }

  void NoteRead(const Expression& node, Scope& scope) {
    if (node.type == Expression::kName && !scope.Find(node.text)) {
      scope.initializers->push_back(
          {.slot = scope.Declare(node.text), .global = GlobalIndex(node)});
    }
    for (const Expression* operand : node.operands) NoteRead(*operand, scope);
  }

  void NoteWrite(const Expression& target, Scope& scope, bool in_branch) {
    if (target.type == Expression::kAttribute) return NoteRead(target, scope);
    for (const Expression* item : target.operands)
      NoteWrite(*item, scope, in_branch);
    if (target.type != Expression::kName) return;
    CheckNotLoop(target, scope);
    if (scope.slots.contains(target.text)) return;
    const std::optional<Variable> outer = scope.Find(target.text);
    // If the branch is not taken, the name must still mean the given variable.
    scope.initializers->push_back(
        {.slot = scope.Declare(target.text),
         .global = !outer && in_branch ? GlobalIndex(target) : -1,
         .outer = outer.value_or(Variable{})});
  }

  static void CheckNotLoop(const Expression& name, const Scope& scope) {
    if (scope.in_loop && name.text == "loop")
      FailAt(name.line, "'loop' cannot be assigned to in a loop");
  }

  static void DeclareParameter(Expression& target, Scope& scope) {
    for (Expression* item : target.operands) DeclareParameter(*item, scope);
    if (target.type != Expression::kName) return;
    CheckNotLoop(target, scope);
    target.variable = {.slot = scope.Declare(target.text)};
  }

  // The second pass writes the meanings into the tree, and enters inner scopes.

  void Link(Block& block, Scope& scope, bool in_branch) {
    for (Statement* node : block.statements) Link(*node, scope, in_branch);
  }

  void Link(Statement& node, Scope& scope, bool in_branch) {
    switch (node.type) {
      case Statement::kIf:
        for (Expression* condition : node.values) Link(*condition, scope, true);
        for (Block& branch : node.branches) Link(branch, scope, true);
        return Link(node.otherwise, scope, true);
      case Statement::kSet:
        Link(*node.targets[0], scope, in_branch);
        [[fallthrough]];
      case Statement::kOutput:
        return Link(*node.value, scope, in_branch);
      case Statement::kFor:
        Link(*node.value, scope, in_branch);
        return LinkLoop(node, scope);
      case Statement::kMacro:
      case Statement::kCall:
        Link(*node.value, scope, in_branch);
        return LinkMacro(node, scope);
      case Statement::kSetBlock:
      case Statement::kFilter:
      case Statement::kWith:
      case Statement::kGeneration:
        return LinkBlock(node, scope, in_branch);
      case Statement::kBreak:
      case Statement::kContinue:
        return;
    }
  }

  void LinkLoop(Statement& node, Scope& scope) {
    if (node.condition != nullptr) {
      Scope condition = scope.Inner(node.condition_initializers);
      DeclareParameter(*node.condition_target, condition);
      NoteRead(*node.condition, condition);
      Link(*node.condition, condition, false);
    }
    Scope body = scope.Inner(node.body.initializers);
    body.in_loop = true;
    node.loop_slot = body.Declare("loop");
    DeclareParameter(*node.targets[0], body);
    ResolveScope(node.body, body);
    Scope otherwise = scope.Inner(node.otherwise.initializers);
    ResolveScope(node.otherwise, otherwise);
  }

  void LinkMacro(Statement& node, Scope& scope) {
    Scope body = scope.Inner(node.body.initializers);
    body.frame_slots = &node.frame_slots;
    body.starts_frame = true;
    for (Expression* parameter : node.targets)
      DeclareParameter(*parameter, body);
    const auto special = [&](std::string_view name) {
      return !body.slots.contains(name) &&
                     FirstMention(node.body, name) == Mention::kRead
                 ? body.Declare(name)
                 : -1;
    };
    node.caller_slot = special("caller");
    node.varargs_slot = special("varargs");
    node.kwargs_slot = special("kwargs");
    for (const Expression* value : node.values) NoteRead(*value, body);
    ResolveScope(node.body, body);
    for (Expression* value : node.values) Link(*value, body, false);
  }

  void LinkBlock(Statement& node, Scope& scope, bool in_branch) {
    Scope body = scope.Inner(node.body.initializers);
    if (node.type == Statement::kSetBlock)
      Link(*node.targets[0], scope, in_branch);
    if (node.type == Statement::kWith) {
      for (Expression* value : node.values) Link(*value, scope, in_branch);
      for (Expression* target : node.targets) DeclareParameter(*target, body);
    }
    if (node.type == Statement::kGeneration) {
      // In transformers the body is a macro, which would have its own.
      for (const char* name : {"caller", "varargs", "kwargs"}) {
        if (FirstMention(node.body, name) == Mention::kRead)
          UnsupportedAt(node.line, "'", name, "' in a generation block");
      }
    }
    Analyze(node.body, body, false);
    if (node.value != nullptr) NoteRead(*node.value, body);
    Link(node.body, body, false);
    if (node.value != nullptr) Link(*node.value, body, false);
  }

  static void Link(Expression& node, const Scope& scope, bool in_branch) {
    if (node.type == Expression::kName) {
      node.variable = *scope.Find(node.text);
    } else if (node.type == Expression::kAttribute ||
               node.constant.is(Kind::kString)) {
      node.attribute = FindAttribute(node.text);
    } else if (node.type == Expression::kFilter ||
               node.type == Expression::kTest) {
      const bool is_filter = node.type == Expression::kFilter;
      node.builtin = is_filter ? FindFilter(node.text) : FindTest(node.text);
      // In a branch, Jinja2 objects to an unknown name only if the branch runs.
      if (node.builtin == nullptr && !in_branch) {
        FailAt(node.line, "there is no ", is_filter ? "filter" : "test",
               " named '", node.text, "'");
      }
    }
    for (Expression* operand : node.operands)
      Link(*operand, scope, in_branch || node.type == Expression::kConditional);
  }

  Program& program_;
  std::unordered_map<std::string_view, int> globals_;
};

}  // namespace

void ResolveNames(Program& program) {
  Scope scope = {.frame_slots = &program.frame_slots,
                 .initializers = &program.body.initializers};
  Resolver(program).ResolveScope(program.body, scope);
}

}  // namespace shardwright::jinja
