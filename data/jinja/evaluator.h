// Runs a resolved program. statements.cc, expressions.cc and calls.cc implement
// it.

#ifndef SHARDWRIGHT_DATA_JINJA_EVALUATOR_H_
#define SHARDWRIGHT_DATA_JINJA_EVALUATOR_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "shardwright/data/jinja/ast.h"
#include "shardwright/data/jinja/builtins.h"
#include "shardwright/data/jinja/context.h"
#include "shardwright/data/jinja/template.h"

namespace shardwright::jinja {

// The variables of the template, or of one call of a macro.
struct Frame {
  Value& operator[](Variable variable) const {
    const Frame* frame = this;
    for (int hops = variable.hops; hops > 0; --hops) frame = frame->parent;
    return frame->slots[variable.slot];
  }

  Value* slots;
  // The frame in which the macro was defined.
  const Frame* parent;
};

struct Macro {
  const Statement* definition;
  // Null once the scope of the definition has ended. Only a namespace can keep
  // a macro that long.
  const Frame* frame;
};

class Evaluator {
 public:
  Evaluator(const Program& program, const Json& variables,
            const RenderOptions& options)
      : program_(program),
        variables_(variables),
        context_(variables, options) {}

  Rendering Run() &&;

 private:
  enum class Flow : uint8_t { kNext, kBreak, kContinue };

  using Values = absl::InlinedVector<Value, 8>;

  struct CallArguments {
    Arguments view() const { return {positional, keywords}; }

    absl::InlinedVector<Value, 4> positional;
    absl::InlinedVector<Keyword, 4> keywords;
  };

  // statements.cc
  void Initialize(const std::vector<Initializer>& initializers,
                  const Frame& frame);
  // Runs a scope whose variables are initialized, and ends it.
  Flow RunScope(const Block& block, const Frame& frame);
  Flow Execute(const Block& block, const Frame& frame);
  Flow Execute(const Statement& node, const Frame& frame);
  Flow RunLoop(const Statement& node, const Frame& frame);
  Flow RunCapturingBlock(const Statement& node, const Frame& frame);
  void RunGeneration(const Statement& node, const Frame& frame);
  void Assign(const Expression& target, Value value, const Frame& frame);
  Value Define(const Statement& definition, const Frame& frame);
  void Output(const Expression& node, const Frame& frame);
  void OutputSum(const Expression& node, const Frame& frame);
  void Write(std::string_view text);
  // Removes the output from `begin` on, and returns it.
  Value TakeOutput(size_t begin);

  // expressions.cc
  Value Evaluate(const Expression& node, const Frame& frame);
  Value EvaluateCompound(const Expression& node, const Frame& frame);
  Value EvaluateDisplay(const Expression& node, const Frame& frame);
  Value EvaluateComparison(const Expression& node, const Frame& frame);

  // calls.cc
  void EvaluateArguments(const Expression& call, const Frame& frame,
                         CallArguments& arguments);
  Value ApplyFilterOrTest(const Expression& node, const Frame& frame);
  // With `to_output`, a macro writes its text in place and the result is empty.
  // `caller` is the macro of a call block.
  Value Call(const Expression& node, const Frame& frame, bool to_output,
             Value caller = {});
  void RunMacro(const Macro& macro, const Arguments& arguments);
  void BindParameters(const Statement& definition, const Arguments& arguments,
                      const Frame& frame);

  const Program& program_;
  const Json& variables_;
  Context context_;
  Values globals_;
  // The macros whose scopes are still running, innermost last.
  std::vector<Macro*> macros_;
  // Text that will become a value is also written here, and then taken back.
  Rendering rendering_;
  int open_captures_ = 0;
  bool in_generation_ = false;
  // What Expression::kBody stands for.
  Value captured_body_;
};

}  // namespace shardwright::jinja

#endif  // SHARDWRIGHT_DATA_JINJA_EVALUATOR_H_
