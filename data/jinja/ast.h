// A parsed template. The parser builds the tree, and ResolveNames fills in
// where each variable lives and which filters, tests and methods the names
// mean.

#ifndef SHARDWRIGHT_DATA_JINJA_AST_H_
#define SHARDWRIGHT_DATA_JINJA_AST_H_

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "shardwright/data/jinja/operators.h"
#include "shardwright/data/jinja/value.h"

namespace shardwright::jinja {

struct Attribute;
struct Builtin;

// The template and each call of a macro have a frame of slots. `hops` counts
// the macros to leave before reaching the frame that holds a variable.
struct Variable {
  int hops = 0;
  int slot = -1;
};

struct Expression {
  // The comments list the operands.
  enum Type : uint8_t {
    kConstant,
    kName,
    kList,         // items...
    kTuple,        // items...
    kDict,         // key, value, key, value...
    kAttribute,    // object
    kItem,         // object, key
    kSlice,        // object, start, stop, step
    kCall,         // callee, arguments...
    kFilter,       // subject, arguments...
    kTest,         // subject, arguments...
    kKeyword,      // value, for the argument name=value
    kStar,         // value, for the argument *value
    kDoubleStar,   // value, for the argument **value
    kBody,         // Stands for the text of a `set` or `filter` block.
    kNot,          // operand
    kNegative,     // operand
    kPositive,     // operand
    kAnd,          // operands...
    kOr,           // operands...
    kSum,          // operands...
    kConcatenate,  // operands...
    kArithmetic,   // left, right
    kComparison,   // operands..., with an operator between each two
    kConditional,  // value, condition, and perhaps another value
  };

  Type type;
  int line;
  // The parser bounds this, so that walks of the tree may recurse.
  int height = 1;
  // The name of a variable, attribute, filter, test or keyword, or a string
  // constant.
  std::string text;
  Value constant;
  std::vector<Expression*> operands;
  std::vector<Operator> operators;

  Variable variable;
  // Null for a filter or test that Jinja does not have.
  const Builtin* builtin = nullptr;
  // Null unless one of Python's types has an attribute named `text`.
  const Attribute* attribute = nullptr;
};

// How a variable gets its value each time its scope is entered. With neither
// source, it starts undefined.
struct Initializer {
  int slot;
  // An index into Program::globals.
  int global = -1;
  // The variable of the same name in an enclosing scope.
  Variable outer;
};

struct Statement;

struct Block {
  std::vector<Statement*> statements;
  // Empty for the branches of an `if`, which are not scopes.
  std::vector<Initializer> initializers;
};

struct Statement {
  enum Type : uint8_t {
    kOutput,    // {{ value }}, or text
    kIf,        // if values[0]: branches[0], elif values[1]..., else: otherwise
    kFor,       // for targets[0] in value if condition: body, else: otherwise
    kSet,       // set targets[0] = value
    kSetBlock,  // set targets[0] | value: body
    kFilter,    // filter value: body
    kWith,      // with targets = values: body
    kMacro,     // macro value(targets = values): body
    kCall,      // call(targets = values) value: body
    kGeneration,  // generation: body
    kBreak,
    kContinue,
  };

  Type type;
  int line;
  Expression* value = nullptr;
  std::vector<Expression*> targets;
  // Of a macro, these are the defaults of the last parameters.
  std::vector<Expression*> values;
  std::vector<Block> branches;
  Block body;
  Block otherwise;

  // A loop's condition is a scope of its own, with its own copy of the target.
  Expression* condition = nullptr;
  Expression* condition_target = nullptr;
  std::vector<Initializer> condition_initializers;
  int loop_slot = -1;

  // A macro has the slots of these special variables only if it reads them.
  int caller_slot = -1;
  int varargs_slot = -1;
  int kwargs_slot = -1;
  int frame_slots = 0;
};

// A name that the template may look up among the variables given to it.
struct Global {
  std::string name;
  // The function of that name, for when no such variable is given.
  const Builtin* function;
};

struct Program {
  std::string name;
  Block body;
  int frame_slots = 0;
  std::vector<Global> globals;
  bool has_generation_blocks = false;

  // These own the nodes, and never move them.
  std::deque<Expression> expressions;
  std::deque<Statement> statements;
};

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_AST_H_
